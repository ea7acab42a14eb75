"""Which setting to lower when memory runs out."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from dispatchlab.config import Profile
from dispatchlab.errors import TrainingError

_SIGNS = ("can't allocate memory", "out of memory", "ALLOC_FAILED")
"""Only CUDA's allocator has an error class of its own. The CPU's, the driver's and cuBLAS's have words."""
_FEWEST_TREE_TOKENS = 256


class Work(StrEnum):
    LOADING = "loading the model"
    WARM_START = "the warm start"
    SAMPLING = "sampling"
    TREE_UPDATE = "the tree update"
    FLAT_UPDATE = "the flat update"
    VAL = "scoring on val"


def held_at_once(work: Work, profile: Profile, rollouts: int) -> tuple[str, int]:
    """The setting that sizes this work, and its value in effect. `rollouts` are a process's in one step."""
    return {
        Work.LOADING: ("", 1),
        Work.WARM_START: ("micro_batch", min(profile.micro_batch, profile.warmstart_batch)),
        Work.SAMPLING: ("rollout_batch", min(profile.rollout_batch or rollouts, rollouts)),
        Work.TREE_UPDATE: ("tree_tokens", profile.tree_tokens),
        Work.FLAT_UPDATE: ("micro_batch", min(profile.micro_batch, rollouts)),
        Work.VAL: ("val_batch", min(profile.val_batch, profile.val_tasks)),
    }[work]


def remedy(work: Work, profile: Profile, rollouts: int) -> tuple[str, object] | None:
    """The cheapest change to the profile that makes this work smaller."""
    key, size = held_at_once(work, profile, rollouts)
    if size // 2 >= (_FEWEST_TREE_TOKENS if work is Work.TREE_UPDATE else 1):
        return key, size // 2
    if work in (Work.WARM_START, Work.TREE_UPDATE, Work.FLAT_UPDATE) and not profile.gradient_checkpointing:
        return "gradient_checkpointing", True
    if profile.sampler in ("vllm", "fixed", "compiled"):  # each has a second copy of the weights
        return "sampler", "tree"
    return None if profile.load_in_4bit else ("load_in_4bit", True)


def as_flag(key: str, value: object) -> str:
    return f"--set {key}={str(value).lower()}"


@contextmanager
def explaining_memory(work: Work, profile: Profile, rollouts: int = 1) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not any(sign in str(error) for sign in _SIGNS):
            raise
        advice = "No setting is left to lower; choose a smaller --model."
        if change := remedy(work, profile, rollouts):
            advice = f"Add {as_flag(*change)} to the command, and it goes on from the last checkpoint."
        raise TrainingError(f"memory ran out during {work}. {advice}") from error
