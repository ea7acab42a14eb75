"""The rules in full, for a model that was not trained on the terse prompt."""

from itertools import count, islice

from dispatchlab.envs.pack_route import rule_prompts
from dispatchlab.envs.pack_route.actions import GetOrders, GetTravelTimes, SubmitPlan, action_to_json
from dispatchlab.envs.pack_route.aliases import DayAliases
from dispatchlab.envs.pack_route.plans import plan_to_json
from dispatchlab.envs.pack_route.prompts import FULL_MATRIX_STOPS, NEIGHBOURS
from dispatchlab.envs.pack_route.solvers.tours import entry_for
from dispatchlab.envs.pack_route.task import DEPOT, Instance, Plan
from dispatchlab.envs.replies import to_json

_RULES = """\
You dispatch the vans of a parcel station. Decide which stops each van serves, and in what order, so that \
every parcel is delivered with the least total driving time.

Rules
- A plan is a JSON array with one {"route":[its stops in order]} for each van that you use, and no more \
entries than there are vans.
- Each van leaves the depot and returns to it. Both legs count, and neither is written in the route.
- Every stop must be on a route. A van that alone visits a stop carries all of that stop's parcels.
- A van's load must not exceed its capacity.
- Vans may share a stop that has several parcels. Each then adds "parcels":[the ids that it drops there], \
and every parcel of that stop must be listed exactly once.
- A van must not visit a stop twice, or a stop where it drops nothing."""
_SCORE = """\
Score
- A plan that breaks a rule scores at most 0.2. A valid plan scores from 0.2 up to 1, the nearer its total \
time is to the best known. So make the loads fit first, and then keep near stops in one van."""

_STEP_RULES = """\
You dispatch the vans of a parcel station, one after another and a stop at a time, so that every parcel is \
delivered with the least total driving time.

Rules
- An option gives the seconds from where the van is to a stop, and that stop's name. The van delivers all of \
the stop's parcels.
- An option marked part delivers only the parcels that fit, so another van must call there too.
- With depot, the van drives home and the next sets out. Both legs count, and they are mostly the longest.
- Only the nearest stops are offered, and only if the other parcels still fit in the vans."""
_TIMED_STEP_RULES = """
- Stops have windows and vans have shifts. Only options that let every one of them be kept are offered.
- An option marked wait gives the minutes until the stop's window opens. Waiting is not counted as driving, \
but it leaves the van less time for other stops."""
_STEP_SCORE = """\
Score
- The plan scores from 0.2 up to 1, the nearer its total time is to the best known."""

_VOLUMES = "each stop with its total volume in {unit}, and after = the parcels of a stop that has several"
MATRIX = (
    f"The task lists {_VOLUMES.format(unit='dl')}. Then comes a table of seconds, from each row's place to "
    "each column's. The way back may take a different time."
)
NEAREST = (
    f"The task lists {_VOLUMES.format(unit='dl')}. Then each stop has its seconds from/to the depot, and the "
    f"seconds to its {NEIGHBOURS} nearest stops. Any other stop is further, and may still come next."
)
COARSE = (
    f"The task lists {_VOLUMES.format(unit='percent of a van')}. A van holds 100. Then each place has up to "
    f"{FULL_MATRIX_STOPS} of its nearest stops, the nearest first."
)
COARSE_RULED = (
    f"The task lists the vans, and {_VOLUMES.format(unit='percent of the largest van')}. Last come "
    "the places that are nearest to each, or the minutes from one place to another."
)


def step_rules(instance: Instance) -> str:
    return f"{_STEP_RULES}{_TIMED_STEP_RULES if instance.timed else ''}\n\n{_STEP_SCORE}"


def one_shot_rules(aliases: DayAliases, reading: str, unit: str) -> str:
    """`reading` says how the task is laid out: `MATRIX`, `NEAREST`, `COARSE` or `COARSE_RULED`."""
    example = to_json(plan_to_json(_example(aliases)))
    form = f"Reply with the plan and nothing else. A whole reply, for a day with other stops:\n{example}"
    return "\n\n".join([_RULES + rule_prompts.full_rules(aliases.instance, unit), _SCORE, reading, form])


def tool_rules(aliases: DayAliases, replies: int, calls_a_reply: int, checks: int) -> str:
    more = "" if aliases.instance.plain else " It gives any weights, windows and service times too."
    tools = f"""\
Tools
- get_orders() lists {_VOLUMES.format(unit="litres")}.{more}
- get_fleet() gives the number of vans and their capacity.
- get_travel_times(locations) gives the seconds from each row's place to each column's. locations is a list \
of stops and {DEPOT}; leave it out for all.
- check_plan(vans) gives a plan's errors, and each van's load and time. You can use it {checks} times.
- submit_plan(vans) hands in the plan and ends the task. Without it you score 0."""
    form = f"""\
You have {replies} replies. Each is a call, or a JSON array of up to {calls_a_reply} calls, and nothing \
else. A whole last reply, for a day with other stops:
{to_json(action_to_json(SubmitPlan(_example(aliases))))}

Your first reply:
{to_json([action_to_json(GetOrders()), action_to_json(GetTravelTimes())])}"""
    return "\n\n".join([_RULES + rule_prompts.full_rules(aliases.instance), _SCORE, tools, form])


def _example(aliases: DayAliases) -> Plan:
    """With stops that the day lacks, so that copying it can never be the answer."""
    unused = (name for number in count(91) if (name := f"S{number}") not in aliases.names)
    a, b, c, d, e = islice(unused, 5)
    instance, routes = aliases.instance, [(c, a, e), (b, d)]
    vans = range(min(2, instance.vans) if instance.fleet else 2)
    return tuple(entry_for(instance, van, routes[van], ()) for van in vans)
