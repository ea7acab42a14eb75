"""The stages of a run, in their order: the base model, the warm start, then any number of phases."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Stage:
    position: int

    @classmethod
    def phase(cls, number: int) -> "Stage":
        return cls(number + 1)

    @classmethod
    def named(cls, name: str) -> "Stage | None":
        if match := re.fullmatch(r"phase([1-9][0-9]{0,8})", name):
            return cls.phase(int(match[1]))
        return {BASE.name: BASE, WARM_START.name: WARM_START}.get(name)

    @property
    def is_phase(self) -> bool:
        return self > WARM_START

    @property
    def name(self) -> str:
        """Its folder in a run, and its key in a curriculum."""
        return f"phase{self.position - 1}" if self.is_phase else ("base", "warmstart")[self.position]

    def __str__(self) -> str:
        return self.name


BASE = Stage(0)
"""It trains nothing, and holds the score that the others are compared with."""
WARM_START = Stage(1)
