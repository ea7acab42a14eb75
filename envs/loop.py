"""The one episode loop, for training, evaluation, grading and serving alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dispatchlab.envs.aliases import ShowsAliases
from dispatchlab.envs.base import ListsActions, OffersReplies, Policy, Problem, Situation
from dispatchlab.envs.thoughts import split_thought
from dispatchlab.envs.transcript import ActionResult, Message, Transcript, decisions_in, replies_in


class Conversation:
    """An episode together with its messages, to be played one reply at a time.

    Attributes:
        open: Whether the episode is waiting for a reply.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._episode = problem.environment.start(problem.task, problem.mode)
        self._messages = problem.prompt.opening(self._episode)
        self._actions: list[tuple[ActionResult, ...]] = []
        # Looked up once: a critic replays episodes by the thousand, and a protocol is slow to check.
        self._lists_actions = self._episode if isinstance(self._episode, ListsActions) else None
        self._offers_replies = self._episode if isinstance(self._episode, OffersReplies) else None
        self.open = True

    @property
    def messages(self) -> tuple[Message, ...]:
        """The prompt, and every reply and observation so far."""
        return tuple(self._messages)

    @property
    def replies(self) -> list[str]:
        """The text of the policy's replies so far."""
        return replies_in(self._messages)

    @property
    def aliases(self) -> dict[str, str]:
        """The task's own name for each alias that the messages show."""
        return dict(self._episode.aliases()) if isinstance(self._episode, ShowsAliases) else {}

    def situation(self, slot: int) -> Situation[Any]:
        """Return what a policy may see now. `slot` is the episode's position in its batch."""
        menu = tuple(self._offers_replies.menu()) if self._offers_replies else ()
        return Situation(slot, self._problem.task.id, self.messages, self._episode.view(), menu)

    def advance(self, reply: str | None) -> None:
        """Play a reply, and append the observation if there is one. `None` gives up the episode."""
        if reply is not None:
            self._messages.append(Message(role="assistant", content=reply))
            answer = split_thought(reply).text.lstrip() if self._problem.prompt.thinking else reply
            observation = self._episode.step(answer)
            self._actions.append(tuple(self._lists_actions.last_actions()) if self._lists_actions else ())
            if observation is not None:
                self._messages.append(Message(role="user", content=observation))
                return
        self.open = False

    def finish(self) -> Transcript:
        """Score the episode and return its transcript. Whatever is left is played idle."""
        problem, facts = self._problem, self._episode.finish()
        actions, thinking = tuple(self._actions), problem.prompt.thinking
        return Transcript(
            problem.task.id, problem.mode, self.messages, facts, actions, self.aliases, thinking
        )


def resume(problem: Problem, replies: Iterable[str]) -> Conversation:
    """Replay these replies and return the conversation, which may still be open.

    Replies that come after the episode's end are ignored.
    """
    conversation = Conversation(problem)
    for reply in replies:
        if conversation.open:
            conversation.advance(reply)
    return conversation


def converse(problems: Sequence[Problem], policy: Policy) -> list[Conversation]:
    """Play the problems side by side, asking the policy once a round for all that are still open."""
    conversations = [Conversation(problem) for problem in problems]
    while situations := [each.situation(slot) for slot, each in enumerate(conversations) if each.open]:
        for situation, reply in zip(situations, policy.reply(situations), strict=True):
            conversations[situation.slot].advance(reply)
    return conversations


def play(problems: Sequence[Problem], policy: Policy) -> list[Transcript]:
    """Play the problems to their end as one batch, and score them.

    Args:
        problems: The episodes to start. They may be of different environments.
        policy: It is asked once a round, for all the episodes that are still open.

    Returns:
        A transcript for each problem, in the same order.
    """
    return [conversation.finish() for conversation in converse(problems, policy)]


def play_on(problem: Problem, replies: Iterable[str], policy: Policy | None) -> Transcript:
    """Give these replies, and leave the rest to `policy`. Without one, it is played idle."""
    conversation = resume(problem, replies)
    while policy and conversation.open:
        conversation.advance(*policy.reply([conversation.situation(0)]))
    return conversation.finish()


def has_menus(problem: Problem) -> bool:
    """Return whether the problem's episode lists its legal replies, as in the mode `steps`."""
    return isinstance(problem.environment.start(problem.task, problem.mode), OffersReplies)


def chats_of(problem: Problem, messages: Sequence[Message]) -> list[Sequence[Message]]:
    """An episode as a model reads it: one chat, or with menus a short one for each decision."""
    return (decisions_in(messages) if has_menus(problem) else []) or [messages]


@dataclass(frozen=True)
class Replay:
    """A policy that gives saved replies, by task id, until they run out."""

    replies: Mapping[str, Sequence[str]]

    def reply(self, situations: Sequence[Situation[Any]]) -> list[str | None]:
        return [next(iter(self.replies[each.task_id][each.replies_given :]), None) for each in situations]


def demonstrate(problem: Problem) -> Transcript | None:
    """The teacher's play of a problem, if it has a teacher."""
    teacher = problem.environment.teacher(problem.task)
    return None if teacher is None else play([problem], teacher)[0]
