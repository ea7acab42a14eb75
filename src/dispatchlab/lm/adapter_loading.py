"""Loading an adapter, whole or not at all. PEFT only warns of weights that find no place."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peft import PeftModel

from dispatchlab.errors import InputError

_STRICTLY: dict[str, Any] = {"strict_adapter_check": "error", "torch_device": "cpu"}
_MISFITS = {
    r"unexpected adapter keys: \['([^']+)": "the model has no place for {}",
    r"missing adapter keys: \['([^']+)": "it has no weights for {}",
    r"size mismatch for ([^:]+)": "{} has another shape",
    r"Target modules? (.+?) not found": "the model has no layer {}",
}


def with_adapter(model: Any, folder: Path, trainable: bool = False) -> Any:
    """A model with no weights will do, to find out whether the adapter fits."""
    options = {"is_trainable": trainable, "low_cpu_mem_usage": model.device.type == "meta"}
    with _refusing_misfits(model, folder):
        adapted: Any = PeftModel.from_pretrained(model, str(folder), **options, **_STRICTLY)
    adapted.active_peft_config.base_model_name_or_path = model.name_or_path  # the model may have moved
    return adapted


def load_adapter_weights(model: Any, folder: Path) -> None:
    """Into the adapter that the model already has, to train on."""
    with _refusing_misfits(model, folder):
        model.load_adapter(str(folder), "default", is_trainable=True, **_STRICTLY)


@contextmanager
def _refusing_misfits(model: Any, folder: Path) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        for pattern, cause in _MISFITS.items():
            if found := re.search(pattern, str(error)):
                raise InputError(
                    f"{folder}: the adapter doesn't fit {model.name_or_path}: {cause.format(found[1])}"
                ) from error
        raise
