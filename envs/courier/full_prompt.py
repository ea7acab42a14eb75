"""The rules in full, for a model that was not trained on the terse prompt."""

from dispatchlab.envs.courier.actions import DOWN, DROP, HEADINGS, LEFT, PICK, RIGHT, UP, Actions
from dispatchlab.envs.courier.simulation import expect
from dispatchlab.envs.courier.task import CHARGER, ICE, WIND
from dispatchlab.envs.courier.world import ENERGY_A_CHARGE, World

_GOAL = (
    "You steer a robot on a grid. Write one sequence of actions that delivers every parcel on time, in as "
    "few steps as you can."
)
_STEPS_GOAL = (
    "You steer a robot on a grid, an action at a time, to deliver every parcel in as few steps as you can. "
    "You are shown its cell and its next goal. A move is marked nearer or farther as if there were no walls, "
    "or again if the robot has been on that cell since its last PICK or DROP."
)
_RULES = """\
Rules
- A cell is row,column, counted from 0,0 at the top left. UP lowers the row by 1 and DOWN raises it. LEFT \
lowers the column by 1 and RIGHT raises it. WAIT stays.
- Every action takes one step, and the first is step {first_step}. A move or WAIT uses 1 energy.
- A move into a wall or off the map is invalid, and the robot stays.
- PICK takes a parcel on its first cell, and DROP delivers it on its second. The robot holds one parcel at \
a time. Anywhere else these actions are invalid.
- The run ends at the last delivery, when the energy is 0, or when the steps are used up. If your actions \
end sooner, the robot WAITs until then."""
_SHARED_SOURCE = "- Where several parcels wait on one cell, PICK takes the one listed first."
_CHARGER = f"- CHARGE on a charger adds {ENERGY_A_CHARGE} energy, up to the cap. Elsewhere it is invalid."
_ICE = "- A move onto ice may slide one cell further, if that cell can be entered."
_WIND = "- A move onto wind may be pushed one cell to either side, if that cell can be entered."
_CHANCE = "- Your actions can't react to that. The score is the mean over all outcomes, so a detour may pay."
_LIGHT = "- A light can be entered only in a step when it is open. Otherwise the move is invalid."
_SCORE = """\
Score
- A parcel pays its reward if it is dropped by its step, and {late_percent:g}% less for each step after that.
- A move or WAIT costs 1, PICK {pick_cost:g}, DROP {drop_cost:g} and CHARGE {charge_cost:g}. An invalid \
action costs {invalid_cost:g} more, and a parcel that is not delivered costs {undelivered_cost:g}.
- Once all are delivered, each unit of energy left pays {energy_bonus:g}."""
_FORMS = {
    "traced": (
        "Reply with upper-case actions joined by ; on one line. To keep your place, you may follow a move "
        "with the cell that it reaches, as in DOWN 3,2."
    ),
    "contest": "Reply with upper-case actions joined by ; and nothing else, not even a space.",
}
_EXAMPLE_START = (2, 2)
_EXAMPLE_WAYS = ((DOWN, RIGHT), (UP, LEFT), (RIGHT, UP), (LEFT, DOWN))


def full_rules(world: World, mode: str) -> str:
    return "\n\n".join([_GOAL, _rules_and_score(world), f"{_FORMS[mode]} {_example(world)}"])


def step_rules(world: World) -> str:
    return "\n\n".join([_STEPS_GOAL, _rules_and_score(world)])


def _rules_and_score(world: World) -> str:
    values = world.rules.model_dump() | {"late_percent": 100 * world.rules.late_decay}
    rules = "\n".join([_RULES.format(**values), *_rules_of_this_map(world)])
    return "\n\n".join([rules, _SCORE.format(**values)])


def _rules_of_this_map(world: World) -> list[str]:
    applies = {
        _SHARED_SOURCE: len(set(world.sources)) < len(world.sources),
        _CHARGER: CHARGER in world.cells,
        _ICE: ICE in world.cells,
        _WIND: WIND in world.cells,
        _CHANCE: world.has_chance,
        _LIGHT: world.period > 1,
    }
    return [rule for rule in applies if applies[rule]]


def _example(world: World) -> str:
    """Turned to face a way in which copying it gains nothing on this map."""
    idle = world.rest(world.start, 0)
    fetch, carry = min(_EXAMPLE_WAYS, key=lambda ways: max(idle, expect(world, _errand(*ways)).raw))
    start, source, destination = _after(), _after(fetch), _after(fetch, carry, carry)
    return (
        f"A whole reply, for another map with the start {start} and a parcel {source} to {destination}:\n"
        f"{';'.join(_errand(fetch, carry))}"
    )


def _errand(fetch: str, carry: str) -> Actions:
    return (fetch, PICK, carry, carry, DROP)


def _after(*moves: str) -> str:
    row, column = map(sum, zip(_EXAMPLE_START, *(HEADINGS[move] for move in moves), strict=True))
    return f"{row},{column}"
