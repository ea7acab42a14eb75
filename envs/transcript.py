"""What an episode leaves behind: its messages, and the typed facts that the rewards read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, TypedDict


class Message(TypedDict):
    """A chat message. The policy writes as `assistant`, and the simulator answers as `user`."""

    role: Literal["system", "user", "assistant"]
    content: str


def replies_in(messages: Iterable[Message]) -> list[str]:
    """Return the text of the assistant's messages, in order."""
    return [message["content"] for message in messages if message["role"] == "assistant"]


def present_state(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Any system message, and the last observation."""
    return (*(each for each in messages[:1] if each["role"] == "system"), messages[-1])


def decisions_in(messages: Sequence[Message]) -> list[Sequence[Message]]:
    """Each reply, after the present state that it answered."""
    replies = (place for place, each in enumerate(messages) if each["role"] == "assistant")
    return [(*present_state(messages[:place]), messages[place]) for place in replies]


class Fault(StrEnum):
    """A mistake that a reward may charge for. Each value is the name of its penalty in a curriculum."""

    DUPLICATE_END_TURN = "duplicate_end_turn"
    REPEATED_STATUS = "repeated_status"
    CONGESTED_ROUTE = "congested_route"
    INVALID_ROUTE = "invalid_route"
    INVALID_ACTION = "invalid_action"
    NO_EFFECT = "no_effect"
    SPAM_MESSAGE = "spam_message"


@dataclass(frozen=True)
class TurnForm:
    """How well one turn kept to the format. `None` marks a rule that the environment doesn't have.

    Attributes:
        concise: Whether the replies held little besides their answers.
        opened: Whether the turn began as it should, which in shipment is by reading the status.
        closed: Whether it ended as it should, which in shipment is with `end_turn`.
    """

    syntax: float
    """1 if every reply was well formed, else the partial credit of the worst."""
    concise: bool
    opened: bool | None = None
    closed: bool | None = None


@dataclass(frozen=True)
class Truth:
    """What a customer could rightly be told. Times are minutes since a Monday's midnight."""

    now: int
    eta: int
    causes: frozenset[str]


@dataclass(frozen=True)
class CustomerMessage:
    """A message to a customer, with what is needed to judge it.

    Attributes:
        text: The message as the customer gets it.
        eta_when_sent: The shipment's ETA at the time of sending, in the minutes of `Truth`.
    """

    text: str
    truth: Truth
    """`now` is when it was sent. `eta` and `causes` are as they stood at the end of the episode."""
    earlier: tuple["CustomerMessage", ...] = ()
    """What the same customer was told before, oldest first."""
    eta_when_sent: int | None = None
    names: frozenset[str] = frozenset()
    """The task's names for things, which say nothing of a cause or a time, whatever words they hold."""


@dataclass(frozen=True)
class Outcome:
    """How good an episode's result was.

    Attributes:
        metrics: The environment's own measurements, such as a plan's cost.
    """

    score: float
    """From 0 to 1, where 1 is as good as the best known plan."""
    flaw: str | None = None
    """Why the plan can't be carried out, whatever partial score it has."""
    metrics: Mapping[str, float | bool | None] = field(default_factory=dict)

    @property
    def valid(self) -> bool:
        """Whether the plan can be carried out, which is so if it has no `flaw`."""
        return self.flaw is None


@dataclass(frozen=True)
class Facts:
    """What happened in an episode, in the terms that all environments share and the rewards read."""

    outcome: Outcome
    forms: tuple[TurnForm, ...] = ()
    """One for each turn that the policy wrote in."""
    faults: tuple[str, ...] = ()
    """Each is a `Fault`, or one that the environment names in `OwnFaults.faults`."""
    progress: float | None = None
    """The share of the possible routing work that was done. Down to -1 where moves can do harm."""
    customers: Mapping[str, CustomerMessage | None] | None = None
    """The last message to each customer who is owed one; `None` where there are no customers."""
    turns: int = 1
    items: int = 1
    """`turns` and `items` size the task. Penalties are divided by them, since no policy can change them."""


@dataclass(frozen=True)
class ActionResult:
    """One action of a reply, and what came of it."""

    action: Any
    """Of the environment's own type, or `None` if what stood in its place could not be read."""
    result: str = ""
    """What the environment answered to it, if anything."""
    error: str | None = None
    """Why it was not carried out."""


@dataclass(frozen=True)
class Transcript:
    """The record of one finished episode. Every reward is a function of it.

    Attributes:
        task_id: The id of the task that was played.
        mode: The mode that it was played in.
        messages: The whole conversation, from the prompt on.
        facts: The outcome with its score, and all else that the built-in rewards read.
    """

    task_id: str
    mode: str
    messages: tuple[Message, ...]
    facts: Facts
    actions: tuple[tuple[ActionResult, ...], ...] = ()
    """The actions of each reply. A reply has none where the episode is no `ListsActions`."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The task's own name for each alias in `messages`. The facts and the actions hold none."""
    thinking: bool = False
    """The episode got each reply without its thought."""

    @property
    def replies(self) -> list[str]:
        """The text of the policy's replies, in order."""
        return replies_in(self.messages)
