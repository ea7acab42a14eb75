"""A scenario, with the contest's own column names."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from dispatchlab.envs.base import Task
from dispatchlab.envs.courier.actions import parse_answer
from dispatchlab.files import Record

MAX_SIDE = 30
MAX_STEPS = 500
MAX_PARCELS = 10
FREE, WALL, CHARGER, ICE, WIND, LIGHT = CELLS = tuple(".#CSWT")
POINTS = {1: 20, 2: 25, 3: 25, 4: 30}
"""What each subtask adds to the contest's total."""

Probability = Annotated[float, Field(ge=0, le=1)]


class Parcel(Record):
    id: int
    sr: int
    sc: int
    dr: int
    dc: int
    reward: float = Field(ge=0, le=10**6)
    deadline: int = Field(ge=0, le=10**6)


class Scenario(Record):
    """All that a policy may know."""

    rows: int = Field(ge=1, le=MAX_SIDE)
    cols: int = Field(ge=1, le=MAX_SIDE)
    grid: str
    start_r: int
    start_c: int
    energy: int = Field(ge=0, le=10**6)
    energy_cap: int = Field(ge=0, le=10**6)
    max_steps: int = Field(ge=1, le=MAX_STEPS)
    packages: tuple[Parcel, ...] = Field(min_length=1, max_length=MAX_PARCELS)
    p_slide: Probability = 0
    p_wind: Probability = 0
    traffic_period: int = Field(default=0, ge=0, le=10**6)

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        lines = self.grid.split("/")
        self._check_grid(lines)
        places = {"the start": (self.start_r, self.start_c)}
        for parcel in self.packages:
            places[f"parcel {parcel.id}'s source"] = (parcel.sr, parcel.sc)
            places[f"parcel {parcel.id}'s destination"] = (parcel.dr, parcel.dc)
        if len(places) <= 2 * len(self.packages):
            raise ValueError("packages: two parcels have the same id")
        for name, (row, column) in places.items():
            if not (0 <= row < self.rows and 0 <= column < self.cols):
                raise ValueError(f"{name} ({row}, {column}) is off the {self.rows} x {self.cols} map")
            if lines[row][column] == WALL:
                raise ValueError(f"{name} ({row}, {column}) is in a wall")
        if self.energy > self.energy_cap:
            raise ValueError(f"energy is {self.energy}, which is above energy_cap")
        return self

    def _check_grid(self, lines: list[str]) -> None:
        if unknown := [cell for cell in self.grid if cell not in (*CELLS, "/")]:
            hint = " (a spreadsheet's autocorrect makes it of three dots)" if unknown[0] == "…" else ""
            raise ValueError(f"grid: unknown cell {unknown[0]!r}{hint}; the cells are {' '.join(CELLS)}")
        if len(lines) != self.rows:
            raise ValueError(f"grid: has {len(lines)} rows, but rows is {self.rows}")
        for number, line in enumerate(lines):
            if len(line) != self.cols:
                raise ValueError(f"grid: is ragged: row {number} has {len(line)} cells, not {self.cols}")


def _stays_text(task_id: str) -> str:
    if not task_id.isprintable() or task_id != task_id.strip() or task_id.startswith(tuple("=+-@")):
        raise ValueError("must be plain text that doesn't start with = + - or @, as a formula does")
    return task_id


class CourierTask(Scenario, Task):
    id: Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_stays_text)]
    subtask: int = Field(ge=min(POINTS), le=max(POINTS))
    target_actions: str | None = None
    oracle_score: float | None = None
    """Never used in a score, since it may come from other rules."""

    @field_validator("target_actions")
    @classmethod
    def _is_an_answer(cls, answer: str | None) -> str | None:
        parse_answer(answer or "")
        return answer

    @property
    def scenario(self) -> Scenario:
        return Scenario.model_construct(**{name: getattr(self, name) for name in Scenario.model_fields})
