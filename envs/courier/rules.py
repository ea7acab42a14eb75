"""The values that the contest leaves open. They are our own choice, and a user may change them."""

from typing import Annotated, Literal

from pydantic import Field

from dispatchlab.files import Record

Points = Annotated[float, Field(ge=0, le=10**6)]


class Rules(Record):
    first_step: Literal[0, 1] = 0
    """The first action's t, for lights and deadlines."""
    pick_cost: Points = 0
    drop_cost: Points = 0
    charge_cost: Points = 1
    """Were it free, parking on a charger would pay."""
    invalid_cost: Points = 5
    undelivered_cost: Points = 50
    late_decay: float = Field(default=0.05, ge=0, le=1)
    """The share of a parcel's reward that each late step loses."""
    energy_bonus: Points = 0.1
    """For each unit left once all is delivered."""
    seeds: int | None = Field(default=None, ge=1, le=100_000)
    """Take the mean of this many seeded runs, as the contest does, and not the exact one."""
