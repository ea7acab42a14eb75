"""The contract between an environment and all that plays it.

task ──► episode ◄──► policy ──► transcript
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from random import Random
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, Self, TypeVar, runtime_checkable

from pydantic import Field

from dispatchlab.envs.formats import FileFormat, JsonLines, Split
from dispatchlab.envs.transcript import ActionResult, Facts, Message, Transcript, present_state, replies_in
from dispatchlab.errors import InputError, unknown
from dispatchlab.files import Record, validate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Task(Record):
    """One instance of an environment's problem, as immutable data. Each environment subclasses it.

    A task may hold an answer key, which its episode must never show.

    Attributes:
        id: Names the task in answer files and transcripts.
    """

    id: str = Field(min_length=1)

    @property
    def family(self) -> str:
        """Tasks cut from the same material share this, and are never split between train and val."""
        return self.id


TaskT = TypeVar("TaskT", bound=Task)
ViewT = TypeVar("ViewT", covariant=True)


class Episode(Protocol[ViewT]):
    """One play of one task. Whatever a policy writes, an episode never raises and always ends."""

    def opening(self) -> Sequence[Message]:
        """Return the prompt: usually a system message with the rules, and a user message with the task."""

    def view(self) -> ViewT:
        """What the messages so far have shown, as typed data, so that scripts parse no prompts."""

    def step(self, reply: str) -> str | None:
        """Carry out a reply. Return the next observation, or `None` at the end."""

    def finish(self) -> Facts:
        """Play whatever is left as if the policy did nothing, and return the facts of the episode."""


@runtime_checkable
class ListsActions(Protocol):
    """An episode that tells its transcript what each reply did."""

    def last_actions(self) -> Sequence[ActionResult]:
        """Return the actions of the latest `step` with their results, in the order written."""


@runtime_checkable
class OffersReplies(Protocol):
    """An episode of one decision a reply. Each observation tells the whole state, and lists the menu."""

    def menu(self) -> Sequence[str]:
        """The replies that are legal now. A local model draws only from these."""


@runtime_checkable
class FullPrompt(Protocol):
    """An episode with a second prompt, for a model that was not trained on the first."""

    def full_opening(self) -> Sequence[Message]:
        """The goal, every rule that is scored, and one whole example reply."""


@runtime_checkable
class OwnFaults(Protocol):
    """An environment whose episodes report faults other than those in `Fault`."""

    faults: tuple[str, ...]
    """Their names, which a curriculum may then use as penalties."""


@runtime_checkable
class DoubtsTasks(Protocol):
    """An environment that can spot likely mistakes in a task that was read from a file."""

    def doubts(self, task: Any) -> list[str]:
        """Return a warning for each thing in the task that is valid, but was probably not meant."""


def own_faults(environment: object) -> tuple[str, ...]:
    """Return the names of the faults that an environment adds to those in `Fault`."""
    return tuple(environment.faults) if isinstance(environment, OwnFaults) else ()


PromptStyle = Literal["terse", "full"]
_RULES = "{rules}"


class Prompt(Record):
    """How an episode opens. A model should be played with the prompt that it was trained on.

    Attributes:
        style: `terse` lists little but the actions. `full` states every rule, and gives an example.
    """

    style: PromptStyle = "terse"
    system: str | None = None
    """In place of the environment's system message, which `{rules}` stands for."""
    thinking: bool = False
    """The model is asked to think. An episode then gets each reply without its thought, at any length."""

    def opening(self, episode: Episode[Any]) -> list[Message]:
        """Return the episode's first messages in this style, with any system message of the user's."""
        if self.style == "full" and isinstance(episode, FullPrompt):
            messages = list(episode.full_opening())
        else:
            messages = list(episode.opening())
        if self.system is None:
            return messages
        rules = messages.pop(0)["content"] if messages[0]["role"] == "system" else ""
        return [Message(role="system", content=self.system.replace(_RULES, rules)), *messages]


@dataclass(frozen=True)
class Situation(Generic[ViewT]):
    """All that a policy may know of an episode that waits for its reply.

    Attributes:
        task_id: The id of the task being played.
        messages: The whole conversation so far.
        view: The facts that those messages have shown, as data of the environment's own type.
    """

    slot: int
    """The episode's place in its batch, the same from its first reply to its last."""
    task_id: str
    messages: tuple[Message, ...]
    view: ViewT
    menu: tuple[str, ...] = ()
    """The legal replies, where the episode `OffersReplies`."""
    draw: int = 0
    """Tells apart the times that a policy is asked about one state, so that its chance differs."""

    @property
    def prompt(self) -> tuple[Message, ...]:
        """What a model is shown."""
        return present_state(self.messages) if self.menu else self.messages

    @property
    def replies_given(self) -> int:
        """The number of replies that the policy has given in this episode."""
        return len(replies_in(self.messages))

    def random(self) -> Random:
        """Return a random generator that is seeded by this situation, whatever else is in the batch."""
        return Random(f"{self.task_id}/{self.replies_given}" + f"/{self.draw}" * bool(self.draw))


class Policy(Protocol):
    """Whatever writes the replies: a model, a solver or a script. It answers a batch at a time."""

    def reply(self, situations: Sequence[Situation[Any]]) -> Sequence[str | None]:
        """One reply for each situation. `None` gives up, and the rest of that episode is played idle."""


@dataclass(frozen=True)
class Script:
    """A policy made from a function that answers one situation at a time.

    Attributes:
        answer: Returns the reply to a situation, or `None` to give up.
    """

    answer: Callable[[Situation[Any]], str | None]

    def reply(self, situations: Sequence[Situation[Any]]) -> list[str | None]:
        """Call `answer` on each situation."""
        return [self.answer(situation) for situation in situations]


@dataclass(frozen=True)
class Exploit:
    """A way to cheat. The audit checks that it earns less reward than honest play.

    Attributes:
        policy: Plays the cheat.
    """

    policy: Policy
    blind: bool = False
    """It reads nothing of the task."""
    below_learner: bool = False
    """It must earn less than the environment's `learner` too, and not only than the reference."""
    most_score: float = 1.0
    """The mean score that it may not exceed."""


class Environment(ABC, Generic[TaskT]):
    """A kind of task, with its generator, its simulator and its scripted policies.

    A subclass sets `name`, `task_type`, `modes` and `policies`, and writes `start`. To generate tasks, it
    also sets `tiers` and writes `generate`. The rest is optional. docs/new-environment.md has an example.
    """

    name: str
    task_type: type[TaskT]
    modes: tuple[str, ...]
    """The ways to play, the default first."""
    policies: Mapping[str, Policy]
    """`idle` and `random`; also `reference` and baselines where there are any."""
    tiers: tuple[str, ...] = ()
    """The levels that `generate` knows."""
    generator_libraries: tuple[str, ...] = ()
    """The solvers that `generate` runs. If there are any, training keeps its tasks on disk."""
    exploits: Mapping[str, Exploit] = MappingProxyType({})
    learner: Policy | None = None
    """Honest play with mistakes. It must earn more than idling, or the penalties would teach silence."""
    file_format: FileFormat = JsonLines()
    """For the files that aren't named `.jsonl`."""
    rules: Record | None = None
    """The values that a user may change, at their defaults."""

    @abstractmethod
    def start(self, task: TaskT, mode: str) -> Episode[Any]:
        """Return a new episode of the task, in one of `modes`."""

    def generate(self, tier: str, task_id: str, random: Random) -> TaskT:
        """Return a task of one of `tiers` with this id, using `random` for every random choice."""
        raise NotImplementedError

    def named(self, tier: str) -> TaskT:
        """The tier's one fixed scenario, which training never draws."""
        raise InputError(f"{self.name} has no named scenarios")

    def teacher(self, task: TaskT) -> Policy | None:
        """The policy that a warm start imitates on this task."""
        return self.policies.get("reference")

    def reference_within(self, seconds: float) -> Policy:
        """The reference with a time limit for each task. One that is exact and quick has no use for it."""
        return self.policies["reference"]

    def describe(self, task: TaskT, replies: Sequence[str], mode: str) -> list[str]:
        """Lines that show an answer to a person."""
        return []

    def draw(self, figure: "Figure", task: TaskT, replies: Sequence[str], mode: str) -> None:
        """Draw the outcome of these replies on a Matplotlib figure."""
        raise InputError(f"{self.name} has no drawing")

    def tier_of(self, task: TaskT) -> str | None:
        """Return the tier of a task from a file, or `None` if the task doesn't show it."""
        return None

    def to_answer(self, replies: Sequence[str], mode: str) -> dict[str, Any]:
        """The fields that hold these replies in an answers file."""
        return {"replies": list(replies)}

    def from_answer(self, fields: Mapping[str, Any], mode: str) -> list[str] | None:
        """The replies for an answer in this environment's own form, or `None` if it is in no such form."""
        return None

    def notice(self, task: TaskT) -> str | None:
        """Terms of use to tell whoever loads this task."""
        return None

    def points(self, transcripts: Sequence[Transcript]) -> dict[str, tuple[float, float]]:
        """Where a set of answers is marked in parts: each part's points, and the most it can get."""
        return {}

    def with_rules(self, changes: Mapping[str, Any], place: str = "rules") -> Self:
        """The same environment with some of its `rules` changed. A message names `place`."""
        if not changes:
            return self
        if self.rules is None:
            raise InputError(f"{place}: {self.name} has no rules to change")
        changed = copy(self)
        changed.rules = validate(type(self.rules), {**dict(self.rules), **changes}, place)
        return changed

    def task(self, tier: str, split: Split, index: int, seed: int = 0) -> TaskT:
        """Generate a task. The same arguments always give the same task.

        Args:
            tier: One of `tiers`.
            split: `train`, `val` or `test`. Each has a stream of tasks of its own.
            index: The task's position in that stream.
            seed: Chooses another stream.

        Raises:
            InputError: if the tier is unknown, or the environment has no generator.
        """
        tier = self.resolve_tier(tier)
        task_id = f"{self.name}-{tier}-{split}-s{seed}-{index}"
        # Random hashes a string with SHA-512, so neighbouring seeds and the splits share nothing.
        return self.generate(tier, task_id, Random(task_id))

    def resolve_tier(self, name: str) -> str:
        """Return the tier that a user means by `Easy` or `TASK-EASY`, or raise an `InputError`."""
        if not self.tiers:
            raise InputError(f"{self.name} has no task generator; name a file of tasks with --tasks")
        tier = name.lower().removeprefix("task-")
        if tier not in self.tiers:
            raise InputError(unknown(f"{self.name} tier", name, self.tiers))
        return tier

    def resolve_mode(self, name: str | None) -> str:
        """Return the mode that a user means, or the default for `None`, or raise an `InputError`."""
        mode = self.modes[0] if name is None else name.lower().replace("-", "_")
        if mode not in self.modes:
            raise InputError(unknown(f"{self.name} mode", mode, self.modes))
        return mode


@dataclass(frozen=True)
class Problem:
    """All that it takes to start an episode. A batch may mix environments and modes.

    Attributes:
        environment: The environment that simulates the task.
        task: An instance of the environment's `task_type`.
        mode: One of the environment's `modes`.
        prompt: How the episode opens. The default is the terse prompt.
    """

    environment: Environment[Any]
    task: Task
    mode: str
    prompt: Prompt = field(default_factory=Prompt)
