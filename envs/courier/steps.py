"""Steps: each reply is one action. The robot is shown where it would be if chance never struck."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from dispatchlab.envs.courier.actions import (
    CHARGE,
    DROP,
    HEADINGS,
    PICK,
    WAIT,
    Action,
    Reading,
    read_answer,
)
from dispatchlab.envs.courier.episode import View, results_of
from dispatchlab.envs.courier.full_prompt import step_rules
from dispatchlab.envs.courier.grading import facts_of
from dispatchlab.envs.courier.simulation import simulate
from dispatchlab.envs.courier.world import EMPTY_HANDS, State, World
from dispatchlab.envs.menus import STEPS, MenuEpisode
from dispatchlab.envs.transcript import ActionResult, Facts, TurnForm

RULES = (
    "Deliver the parcels, one at a time, in few steps. Reply with one option. "
    "A move goes nearer to the goal or farther from it, walls aside, or again to a cell already tried."
)


def as_whole_answer(answer: str) -> str:
    """The contest allows a last `;`, which tells an answer of one action from a decision."""
    return f"{answer.removesuffix(';')};"


@dataclass(frozen=True)
class StepView(View):
    state: State
    t: int
    options: Mapping[str, str]


class StepEpisode(MenuEpisode[str]):
    """The actions are scored together at the end, as one fixed answer, so the score is the contest's."""

    def __init__(self, task_id: str, world: World, subtask: int) -> None:
        super().__init__(task_id, RULES)
        self._world, self._calm, self._subtask = world, world.without_chance(), subtask
        self._state = world.start
        self._visits = Counter([world.start[0]])
        """Since the goal last changed."""
        self._whole: Reading | None = None
        self._actions: list[str] = []

    def reading(self, form: TurnForm | None = None) -> Reading:
        return self._whole or Reading(tuple(self._actions), form or TurnForm(1.0, concise=True))

    def whole_answer(self) -> str:
        return as_whole_answer(";".join(self._actions))

    def options(self) -> dict[str, str]:
        calm, state, t = self._calm, self._state, len(self._actions)
        if calm.is_over(state, t):
            return {}
        options, waits_for_green = {}, False
        for action, heading in HEADINGS.items():
            if (there := calm.beside(state[0], heading, green=calm.steps_to_green(t) == 0)) is not None:
                options[f"{self._bearing(there)} {action}"] = action
            elif calm.beside(state[0], heading) is not None:
                waits_for_green = True
        for action in (PICK, DROP, CHARGE):
            step = calm.step(state, action, t)
            if not step.invalid and step.outcomes[0][0] != state:
                options[action] = action
        return options | ({WAIT: WAIT} if waits_for_green or not options else {})

    def view(self) -> StepView:
        return StepView(self._world, STEPS, self._state, len(self._actions), self.options())

    def _goal(self) -> int:
        cell, _, held, waiting = self._state
        if held != EMPTY_HANDS:
            return self._world.destinations[held]
        sources = (source for parcel, source in enumerate(self._world.sources) if waiting >> parcel & 1)
        return min(sources, key=lambda source: self._blocks(cell, source), default=cell)

    def _bearing(self, there: int) -> str:
        """What decides comes first. It takes no search: a wall further on is for the player to find."""
        if self._visits[there]:
            return "again"
        goal = self._goal()
        return "nearer" if self._blocks(there, goal) < self._blocks(self._state[0], goal) else "farther"

    def _blocks(self, here: int, there: int) -> int:
        (row, column), (to_row, to_column) = self._place(here), self._place(there)
        return abs(row - to_row) + abs(column - to_column)

    def _place(self, cell: int) -> tuple[int, int]:
        return divmod(cell, self._world.scenario.cols)

    def _full_rules(self) -> str:
        return step_rules(self._world)

    def _describe(self) -> str:
        cell, energy, held, _ = self._state
        errand = "fetch" if held == EMPTY_HANDS else "deliver"
        here, goal = ("{},{}".format(*self._place(each)) for each in (cell, self._goal()))
        return f"At {here}, to {errand} at {goal}. Energy {energy}"

    def _take(self, action: str) -> ActionResult:
        ((self._state, _),) = self._calm.step(self._state, action, len(self._actions)).outcomes
        self._actions.append(action)
        if action in (PICK, DROP):
            self._visits.clear()
        self._visits[self._state[0]] += 1
        return ActionResult(Action(action))

    def _take_whole(self, reply: str) -> list[ActionResult] | None:
        if ";" not in reply or (reading := read_answer(reply)).flaw:  # one word is a decision
            return None
        self._whole = reading
        return results_of(reading, simulate(self._world, reading.actions))

    def _facts(self, form: TurnForm | None) -> Facts:
        reading = self.reading(form) if form or self._whole else None
        result = simulate(self._world, reading.actions if reading else ())
        return facts_of(self._world, self._subtask, reading, result)
