"""Fine-tune language models with GRPO to do logistics work."""

import sys
from importlib import import_module
from typing import Any

# Imported when first asked for, since they are slow to import or need extras.
_LAZY = {
    "as_trl": "dispatchlab.integrations.stock_trl",
    "dispatch": "dispatchlab.cli.dispatch_call",
    "make_dataset": "dispatchlab.integrations.stock_trl",
    "prepare_trl": "dispatchlab.train.trl_adapter.mends",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    # Verifiers looks for a taskset only in the `__all__` of a top-level package.
    if name in ("__all__", "DispatchEnv", "DispatchTaskset") and "verifiers" in sys.modules:
        return getattr(import_module("dispatchlab.integrations.verifiers.taskset"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
