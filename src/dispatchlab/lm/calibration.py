"""What the teacher's transcripts say about a set of tasks: how many tokens they take, and which."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from dispatchlab.envs import Message, Problem, play
from dispatchlab.envs.loop import chats_of, demonstrate
from dispatchlab.envs.transcript import replies_in
from dispatchlab.errors import InputError
from dispatchlab.lm.chat import Tokens
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.tree.drafting import Drafter

_REPLY_HEADROOM = 2.0
_EPISODE_HEADROOM = 1.25
_THOUGHT_TOKENS = 1024
"""With thinking on, each reply has this many more."""
_MOST_REFERENCES = 100


@dataclass(frozen=True)
class TokenBudget:
    reply: int
    episode: int
    """The prompt and the observations count too."""


@dataclass(frozen=True)
class Calibration:
    budget: TokenBudget
    drafter: Drafter


def _example(problem: Problem) -> list[Sequence[Message]]:
    transcript = demonstrate(problem) or play([problem], problem.environment.policies["random"])[0]
    return chats_of(problem, transcript.messages)


def example_tokens(problem: Problem, base: PretrainedModel) -> list[Tokens]:
    """Of each chat of one episode."""
    return list(map(base.chat.episode, _example(problem)))


def calibrate(
    problems: Sequence[Problem],
    base: PretrainedModel,
    max_reply: int | None = None,
    max_episode: int | None = None,
    more_examples: Sequence[tuple[str, Sequence[Message]]] = (),
) -> Calibration:
    """Refuse limits that would cut off the teacher, and size those that are left out by its transcripts.

    `more_examples` are another teacher's episodes, each after its name for a message.
    """
    longest_reply = longest_episode = most_replies = 0
    references: list[Tokens] = []
    examples = ((f"task {each.task.id}", chat) for each in problems for chat in _example(each))
    for name, messages in chain(more_examples, examples):
        tokens = base.chat.episode(messages)
        reply = max((len(base.chat.reply(text)) for text in replies_in(messages)), default=1)
        for needed, what, limit, limit_name in (
            (len(tokens.ids), "in all", base.context, f"the context of {base.name}"),
            (len(tokens.ids), "in all", max_episode, "max_episode_tokens"),
            (reply, "for one reply", max_reply, "max_reply_tokens"),
        ):
            if limit is not None and needed > limit:
                raise InputError(
                    f"{name} is too long: it needs {needed} tokens {what}, but {limit_name} is {limit}"
                )
        longest_reply, longest_episode = max(longest_reply, reply), max(longest_episode, len(tokens.ids))
        most_replies = max(most_replies, len(tokens.reply_starts))
        if len(references) < _MOST_REFERENCES:
            references.append(tokens)
    reply = max_reply or round(_REPLY_HEADROOM * longest_reply) + (
        _THOUGHT_TOKENS if base.chat.thinking else 0
    )
    episode = max(round(_EPISODE_HEADROOM * longest_episode), longest_episode + reply)
    if base.chat.thinking:  # every thought stays in the context
        episode += (reply - longest_reply) * (most_replies - 1)
    return Calibration(TokenBudget(reply, min(max_episode or episode, base.context)), Drafter(references))
