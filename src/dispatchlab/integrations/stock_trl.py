"""Our tasks and rewards, for a `trl.GRPOTrainer` of one's own."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, get_args

from dispatchlab.envs import Environment, Message, Problem, Prompt, Transcript, get_environment
from dispatchlab.envs.base import PromptStyle
from dispatchlab.envs.formats import Split
from dispatchlab.envs.loop import resume
from dispatchlab.errors import InputError, unknown
from dispatchlab.extras import require_extra
from dispatchlab.rewards import ALL_REWARDS
from dispatchlab.train.planning.task_cache import cached_task

if TYPE_CHECKING:
    from datasets import Dataset

_KEPT_TRANSCRIPTS = 4096
"""So that a step's episodes are played once, and not once for each reward."""


def make_dataset(
    env: str,
    tier: str | int,
    split: Split = "train",
    count: int = 1000,
    seed: int = 0,
    prompt: PromptStyle = "terse",
) -> "Dataset":
    """Generate one-shot tasks as a data set for `trl.GRPOTrainer`.

    Args:
        env: The environment's name.
        tier: One of its tiers.
        split: `train`, `val` or `test`.
        count: The number of tasks.
        seed: Chooses another stream of tasks.
        prompt: `terse`, or `full` for a model that was not trained on the terse prompt.

    Returns:
        The chat prompts in the column `prompt`, with `id`, and with `env` and `task` for the rewards of
        `as_trl`. `task` may hold an answer key, so keep it out of prompts.

    Raises:
        InputError: for an unknown name, or a count below 1.
    """
    require_extra("train", "make_dataset")
    from datasets import Dataset

    if split not in get_args(Split):
        raise InputError(unknown("split", str(split), get_args(Split)))
    if prompt not in get_args(PromptStyle):
        raise InputError(unknown("prompt", str(prompt), get_args(PromptStyle)))
    if count < 1:
        raise InputError(f"count must be at least 1, not {count}")
    environment = get_environment(env)
    tasks = [cached_task(environment, str(tier), split, index, seed) for index in range(count)]
    episodes = (environment.start(task, _one_shot(environment)) for task in tasks)
    return Dataset.from_dict(
        {
            "id": [task.id for task in tasks],
            "prompt": list(map(Prompt(style=prompt).opening, episodes)),
            "env": [env] * count,
            "task": [task.model_dump_json() for task in tasks],
        }
    )


def as_trl(reward: str | Callable[[Transcript], float | None]) -> Callable[..., list[float | None]]:
    """Make a TRL reward function for a data set from `make_dataset`.

    Args:
        reward: A built-in reward's name, a reward such as `Routing()`, or any function of a transcript.

    Returns:
        A function that plays each completion and rewards its transcript. The values are unweighted, so
        give TRL the weights as `reward_weights`.

    Raises:
        InputError: for an unknown name, or a reward's class in place of an instance.
    """
    known = ALL_REWARDS.by_name()
    if isinstance(reward, str) and reward not in known:
        raise InputError(unknown("reward", reward, known))
    if isinstance(reward, type):
        raise InputError(f"as_trl needs a reward and not its class: write {reward.__name__}()")
    judge = known[reward] if isinstance(reward, str) else reward

    def score(
        completions: Sequence[str | Sequence[Message]],
        env: Sequence[str] = (),
        task: Sequence[str] = (),
        **_: Any,
    ) -> list[float | None]:
        if not len(completions) == len(env) == len(task):
            raise InputError("this reward needs the columns `env` and `task` that make_dataset gives")
        replies = (each if isinstance(each, str) else each[-1]["content"] for each in completions)
        return [judge(transcript) for transcript in map(_played, env, task, replies)]

    # TRL names the metric after the function.
    ours = (name for name, each in known.items() if type(each) is type(judge))
    score.__name__ = next(ours, getattr(judge, "__name__", type(judge).__name__))
    return score


def _one_shot(environment: Environment[Any]) -> str:
    return "one_shot" if "one_shot" in environment.modes else environment.modes[0]


@lru_cache(_KEPT_TRANSCRIPTS)
def _played(env: str, task_json: str, reply: str) -> Transcript:
    environment = get_environment(env)
    task = environment.task_type.model_validate_json(task_json)
    return resume(Problem(environment, task, _one_shot(environment)), [reply]).finish()
