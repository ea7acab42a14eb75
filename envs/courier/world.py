"""What one action does. The scorer and the solvers all go by this."""

from functools import lru_cache
from heapq import heappop, heappush
from typing import NamedTuple

from dispatchlab.envs.courier.actions import CHARGE, DROP, HEADINGS, PICK, WAIT
from dispatchlab.envs.courier.rules import Rules
from dispatchlab.envs.courier.task import CHARGER, ICE, LIGHT, WALL, WIND, Scenario

EMPTY_HANDS = -1
ENERGY_A_CHARGE = 5
UNREACHABLE = 10**6
OPEN_STEPS = 2
"""A light is open for this many steps of each period."""

State = tuple[int, int, int, int]
"""The cell's index, the energy, the held parcel's index, and a bit for each parcel that waits.
A plain tuple, since scoring one answer makes thousands."""
Landings = tuple[tuple[int, float], ...]


class Step(NamedTuple):
    gain: float
    invalid: bool
    outcomes: list[tuple[State, float]]


class World:
    def __init__(self, scenario: Scenario, rules: Rules) -> None:
        self.scenario, self.rules = scenario, rules
        self.cells = scenario.grid.replace("/", "")
        self.parcels = sorted(scenario.packages, key=lambda parcel: parcel.id)
        self.sources = [each.sr * scenario.cols + each.sc for each in self.parcels]
        self.destinations = [each.dr * scenario.cols + each.dc for each in self.parcels]
        self.chargers = [cell for cell, kind in enumerate(self.cells) if kind == CHARGER]
        self.period = scenario.traffic_period if LIGHT in self.cells else 0
        if self.period <= OPEN_STEPS:
            self.period = 1
        origin = scenario.start_r * scenario.cols + scenario.start_c
        self.start: State = (origin, scenario.energy, EMPTY_HANDS, 2 ** len(self.parcels) - 1)
        self._landings: dict[tuple[int, str, bool], Landings] = {}
        self._distances: dict[tuple[int, float], list[float]] = {}

    def hazard(self, cell: int) -> float:
        """The odds of being thrown on by a move onto this cell."""
        return {ICE: self.scenario.p_slide, WIND: self.scenario.p_wind}.get(self.cells[cell], 0.0)

    @property
    def has_chance(self) -> bool:
        return any(map(self.hazard, range(len(self.cells))))

    def without_chance(self) -> "World":
        return world_of(self.scenario.model_copy(update={"p_slide": 0.0, "p_wind": 0.0}), self.rules)

    def step(self, state: State, action: str, t: int) -> Step:
        """`t` counts the actions before this one."""
        cell, energy, held, waiting = state
        if action in HEADINGS:
            key = (cell, action, self.period == 1 or self.steps_to_green(t) == 0)
            if (landings := self._landings.get(key)) is None:
                landings = self._landings[key] = self._land(*key)
            if not landings:
                return Step(-1 - self.rules.invalid_cost, True, [((cell, energy - 1, held, waiting), 1.0)])
            return Step(-1, False, [((there, energy - 1, held, waiting), odds) for there, odds in landings])
        gain, after = self._act_in_place(state, action, t)
        if after is None:
            return Step(gain - self.rules.invalid_cost, True, [(state, 1.0)])
        return Step(gain, False, [(after, 1.0)])

    def _act_in_place(self, state: State, action: str, t: int) -> tuple[float, State | None]:
        cell, energy, held, waiting = state
        rules = self.rules
        if action == WAIT:
            return -1, (cell, energy - 1, held, waiting)
        if action == CHARGE:
            charged = (cell, min(energy + ENERGY_A_CHARGE, self.scenario.energy_cap), held, waiting)
            return -rules.charge_cost, charged if self.cells[cell] == CHARGER else None
        if action == PICK and held == EMPTY_HANDS:
            for parcel, source in enumerate(self.sources):
                if source == cell and waiting >> parcel & 1:
                    return -rules.pick_cost, (cell, energy, parcel, waiting ^ 1 << parcel)
        if action == DROP and held != EMPTY_HANDS and self.destinations[held] == cell:
            return self.payout(held, t) - rules.drop_cost, (cell, energy, EMPTY_HANDS, waiting)
        return -(rules.pick_cost if action == PICK else rules.drop_cost), None

    def payout(self, parcel: int, t: float) -> float:
        late = max(0, t + self.rules.first_step - self.parcels[parcel].deadline)
        return self.parcels[parcel].reward * max(0.0, 1 - self.rules.late_decay * late)

    def is_over(self, state: State, t: int) -> bool:
        return not state[1] or t >= self.scenario.max_steps or (state[2] == EMPTY_HANDS and not state[3])

    def rest(self, state: State, t: int) -> float:
        """All that is still to be paid if the answer stops here, and is padded with `WAIT`."""
        _, energy, held, waiting = state
        if undelivered := waiting.bit_count() + (held != EMPTY_HANDS):
            return -min(energy, self.scenario.max_steps - t) - self.rules.undelivered_cost * undelivered
        return self.rules.energy_bonus * energy

    def steps_to_green(self, t: int) -> int:
        phase = (t + self.rules.first_step) % self.period
        return 0 if phase < OPEN_STEPS else self.period - phase

    def beside(self, cell: int, heading: tuple[int, int], green: bool = True) -> int | None:
        """The next cell that way, if it can be entered."""
        rows, cols = self.scenario.rows, self.scenario.cols
        row, column = cell // cols + heading[0], cell % cols + heading[1]
        if not (0 <= row < rows and 0 <= column < cols):
            return None
        kind = self.cells[row * cols + column]
        return None if kind == WALL or (kind == LIGHT and not green) else row * cols + column

    def _land(self, cell: int, action: str, green: bool) -> Landings:
        down, right = heading = HEADINGS[action]
        if (target := self.beside(cell, heading, green)) is None:
            return ()
        throws = [heading] if self.cells[target] == ICE else [(right, down), (-right, -down)]
        odds = self.hazard(target) / len(throws)
        thrown = [(there, odds) for each in throws if (there := self.beside(target, each, green)) is not None]
        return tuple(each for each in [(target, 1 - odds * len(thrown)), *thrown] if each[1] > 0)

    def distances(self, goal: int, toll: float = 0.0) -> list[float]:
        """Moves from each cell, with lights open and no chance. A hazard adds `toll` times its odds."""
        if (goal, toll) not in self._distances:
            found = self._distances[goal, toll] = [UNREACHABLE] * len(self.cells)
            queue = [(0.0, goal)]
            while queue:
                distance, cell = heappop(queue)
                if found[cell] == UNREACHABLE:
                    found[cell] = distance
                    for heading in HEADINGS.values():
                        if (before := self.beside(cell, heading)) is not None:
                            heappush(queue, (distance + 1 + toll * self.hazard(cell), before))
        return self._distances[goal, toll]


@lru_cache(maxsize=256)
def world_of(scenario: Scenario, rules: Rules) -> World:
    """One object for equal scenarios, so that a group's episodes share its tables and its solution."""
    return World(scenario, rules)
