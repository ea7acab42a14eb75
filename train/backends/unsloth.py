"""Unsloth replaces the model's forward pass and TRL's loss, which leaves no place for the token tree."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from dispatchlab.lm.unsloth_loading import UnslothLoader, reserve_pad_token
from dispatchlab.train.backends.plain import Backend, Methods
from dispatchlab.train.trl_adapter.trainer import RowTrainer


class UnslothBackend(Backend):
    flat_trainer = RowTrainer

    def prepare(self) -> None:
        super().prepare()
        reserve_pad_token(self.base)

    def load(self, adapter: Path | None) -> Any:
        return self.load_for_training(adapter, seed=0)

    def load_for_training(self, adapter: Path | None, seed: int) -> Any:
        return UnslothLoader(self.base, self.profile, self.lora).load(adapter, seed)

    def methods(self, model: Any, say: Callable[[str], None]) -> Methods:
        return Methods("generate", tree_update=False)
