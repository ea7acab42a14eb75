"""One trial of a Weights & Biases sweep, as `wandb agent` starts it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Trial:
    sweep_id: str
    run_id: str

    @classmethod
    def from_environment(cls) -> "Trial | None":
        sweep_id, run_id = os.environ.get("WANDB_SWEEP_ID"), os.environ.get("WANDB_RUN_ID")
        return cls(sweep_id, run_id) if sweep_id and run_id else None

    def folder(self, usual: Path) -> Path:
        """Inside the folder that the command would use, so that no trial goes on from another's."""
        sweep, run = (re.sub(r"[^\w-]+", "-", each) for each in (self.sweep_id, self.run_id))
        return usual / f"sweep-{sweep}" / run
