"""Unsloth replaces the model's forward pass and TRL's loss, which leaves no place for the token tree."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from dispatchlab.lm.hardware import lacks_flash_attention
from dispatchlab.lm.unsloth_loading import (
    UnslothLoader,
    repeat_shared_heads,
    reserve_pad_token,
    takes_a_cache,
)
from dispatchlab.train.backends.plain import Backend, Methods
from dispatchlab.train.trl_adapter.trainer import RowTrainer


class UnslothBackend(Backend):
    flat_trainer = RowTrainer

    def prepare(self) -> None:
        super().prepare()
        reserve_pad_token(self.base)
        if lacks_flash_attention():
            repeat_shared_heads()

    def load(self, adapter: Path | None) -> Any:
        return self.load_for_training(adapter, seed=0)

    def load_for_training(self, adapter: Path | None, seed: int) -> Any:
        return UnslothLoader(self.base, self.profile, self.lora).load(adapter, seed)

    def methods(self, model: Any, say: Callable[[str], None]) -> Methods:
        return Methods("caching_generate" if takes_a_cache(model) else "generate", tree_update=False)
