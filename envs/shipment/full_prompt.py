"""The rules in full, for a model that was not trained on the terse prompt."""

from collections.abc import Iterable
from itertools import count

from dispatchlab.envs.clock import ETA_TOLERANCE, format_hours
from dispatchlab.envs.shipment.actions import Communicate, EndTurn, GetStatus, Reroute, write_reply
from dispatchlab.envs.shipment.rules import raw_score
from dispatchlab.envs.shipment.rules.chains import JOINT, MAX_LEGS
from dispatchlab.envs.shipment.rules.network import HANDOVER, MAX_PRIORITY, OVERTAKE, QUEUE, STOPPED_CARRIER
from dispatchlab.envs.shipment.task import ShipmentTask

_GOAL = (
    "You dispatch freight during a disruption. Get the late shipments to their customers as early as you "
    "can, and tell each affected customer the truth."
)
_SCORE = f"""\
Score
- {raw_score.DELAY_WEIGHT:.0%} is for delay saved, {raw_score.SLA_WEIGHT:.0%} for deadlines kept, \
{raw_score.COMMUNICATION_WEIGHT:.0%} for messages and {raw_score.RESTRAINT_WEIGHT:.0%} for not escalating. \
Doing nothing scores 0.
- A shipment counts for more if it is valuable, perishable or already past its deadline.
- Trial and error lowers the score: a move to a heavy, closed, full or unknown route, a move or priority \
that gains nothing, and a message with no news."""
_READING = """\
- Shipments and routes are listed under their lane. eta is the arrival time, sla is the time to spare before \
the deadline (negative if it is missed), and "due to" gives the cause of a delay."""
_ROUTES = f"""\
- A shipment can only take a route of its own lane. A route is open if it is clear, light or moderate and \
has room. Each shipment moved to it takes 1 of its room.
- On a heavy, closed or full route a shipment queues for {format_hours(QUEUE)}. The time shown for a route \
includes that.
- A stopped carrier adds {format_hours(STOPPED_CARRIER)}. Changing carrier avoids that, and adds \
{HANDOVER} min. To change only the carrier, give the present route as new_route."""
_MESSAGES = f"""\
Messages
- Write to the customer of every shipment that shows "due to", even one that you have rescued.
- In one or two polite sentences of over 80 characters, apologise, name the cause, and give one arrival \
time, with its day if the eta shows one.
- A customer is judged by what they know at the end: the last time that you gave must be within \
{ETA_TOLERANCE} min of the final eta. An apology and the true cause count once given.
- A wrong time or cause is worse than none, and abuse earns nothing."""
_UPDATES = "- Write again whenever a shipment's eta changes, and only then."

_TURNS = """\
Turns
- Begin each turn with a reply that holds only get_network_status, once. After the first look it lists only \
what has changed, and the lanes where a shipment is held. A move made without reading it lowers the score.
- Then make your moves. The answer gives each new eta. Then write to customers, and finish with one end_turn.
- Traffic changes between turns, so room may open later. A shipment that queues, or whose carrier has \
stopped, loses {minutes} min a turn.
- A turn ends by itself after {actions} actions."""
_ONE_SHOT = """\
You have one reply, of at most {actions} actions: your moves, then your messages, then one end_turn. Each \
route's eta is for a shipment that is moved to it with a working carrier."""
_ONE_SHOT_WITH_LEGS = """\
You have one reply, of at most {actions} actions: your moves, then your messages, then one end_turn. Work \
out each new eta from the legs' times."""

_REGIONS = (
    '- get_network_status takes "region", and shows one region a turn. Reroute only in regions that you '
    "have read. Each region has its own priority list."
)
_FORECAST = (
    '- The status forecasts {turns} turns, as in "turn 3: closed", and is always right. A shipment loses '
    "each turn that its route is heavy or closed, so waiting for a route to open may beat a detour."
)
_LEGS = (
    f"- Routes are legs, by road unless marked. new_route may join up to {MAX_LEGS} of them with {JOINT}, "
    "from the shipment's origin to its destination. A chain changes legs only at hubs, passes no place "
    "twice, needs room on every leg, and is as congested as its worst leg.\n"
    "- Changing legs takes the hub's transfer time, except from road to road. A leg that lists departures "
    "leaves only then, every day."
)
_STATED = (
    "- These etas are the company's own. Priority doesn't change them; only a move that ends a hold-up does."
)
_ONCE = "- A shipment can be rerouted once a turn."
_ONE_WAY = "- A shipment that is moving as a turn ends has set off, and can't be rerouted."

_ACTIONS = f"""\
- reroute_shipment, with shipment_id, new_route and optionally new_carrier.
- set_priority, with priority_ids, a list of up to {MAX_PRIORITY}. In a queue, each gains {OVERTAKE} min for \
every shipment that it passes, and those lose as much.
- communicate_eta, with shipment_id and message.
- escalate, with shipment_id and reason. The shipment can't be moved again. This keeps its deadline only \
if it has no usable route at the end.
- end_turn. Nothing after it is run."""
_FORM = 'Reply with a JSON array of actions and nothing else. They run in order. Each has an "action_type":'
_EXAMPLE_MESSAGE = (
    "We are sorry that your shipment was delayed by fog. We have moved it, and it will now arrive at 4:15pm."
)


def full_rules(task: ShipmentTask, one_shot: bool, action_cap: int, other_names: Iterable[str] = ()) -> str:
    """`other_names` are those that a reply may use besides the task's."""
    network = "\n".join(["Rules", _READING, _ROUTES, *_optional_rules(task, one_shot)])
    example = f"A whole reply, from another crisis:\n{_example(task, other_names)}"
    if one_shot:
        play = (_ONE_SHOT_WITH_LEGS if task.has_legs else _ONE_SHOT).format(actions=action_cap)
        sections = [_MESSAGES, play, f"{_FORM}\n{_ACTIONS}", example]
    else:
        look = write_reply([GetStatus(region=next(iter(task.regions), None))])
        sections = [
            f"{_MESSAGES}\n{_UPDATES}",
            _TURNS.format(minutes=task.turn_minutes, actions=action_cap),
            f"{_FORM}\n- get_network_status, which shows the routes.\n{_ACTIONS}",
            example,
            f"Your first reply of each turn:\n{look}",
        ]
    return "\n\n".join([_GOAL, _SCORE, network, *sections])


def _optional_rules(task: ShipmentTask, one_shot: bool) -> list[str]:
    rules = []
    if any(shipment.eta_h is not None for shipment in task.shipments):
        rules.append(_STATED)
    if task.regions:
        rules.append(_REGIONS)
    if task.forecast_turns:
        rules.append(_FORECAST.format(turns=task.forecast_turns))
    if task.has_legs:
        rules.append(_LEGS)
    if task.one_reroute_a_turn:
        rules.append(_ONCE)
    if (task.forecast_turns or task.has_legs) and not one_shot:
        rules.append(_ONE_WAY)
    return rules


def _example(task: ShipmentTask, other_names: Iterable[str]) -> str:
    """In ids that the task lacks, so that copying it can never be the answer."""
    taken = {each.id for each in task.shipments} | {each.id for each in task.routes} | {*other_names}
    shipment = next(name for number in count(90) if (name := f"SHIP-{number:03}") not in taken)
    legs = (name for number in count(90) if (name := f"R{number}") not in taken)
    route = JOINT.join([next(legs), next(legs)]) if task.has_legs else next(legs)
    message = Communicate(shipment_id=shipment, message=_EXAMPLE_MESSAGE)
    return write_reply([Reroute(shipment_id=shipment, new_route=route), message, EndTurn()])
