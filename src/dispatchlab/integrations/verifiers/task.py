"""A task in Verifiers' terms: the replies of a rollout, and their score."""

from asyncio import to_thread
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import verifiers.v1 as vf
from pydantic import Field

from dispatchlab.envs import Transcript
from dispatchlab.envs.loop import Conversation, resume
from dispatchlab.envs.pack_route.task import Instance, PackRouteTask
from dispatchlab.envs.pack_route.tools import MAX_REPLIES
from dispatchlab.integrations.verifiers.source import Source, problem_at
from dispatchlab.rewards import ALL_REWARDS

# Verifiers knows a hook by the bare class in its annotation.
if TYPE_CHECKING:
    Trace = vf.Trace[Any, Any]
else:
    Trace = vf.Trace


class DispatchData(vf.TaskData):
    source: Source


class Progress(vf.State):
    """What a rollout shares with the tool server, which runs in another process."""

    replies: list[str] = Field(default_factory=list)
    messages_read: int = 0
    instance: Instance | None = None
    """For pack_route's tools, which have no need of the answer key."""


class DispatchTask(vf.Task[DispatchData, Progress, vf.TaskConfig]):
    """Generating and grading can run a solver, so they stay off the event loop."""

    async def setup(self, trace: Trace, runtime: vf.Runtime) -> None:
        problem = await to_thread(problem_at, self.data.source)
        if isinstance(problem.task, PackRouteTask) and problem.mode == "tools":
            trace.state.instance = problem.task.instance

    async def catch_up(self, trace: Trace) -> Conversation:
        """The episode after all that the model has written. The tool server records the calls itself."""
        progress: Progress = trace.state
        unread = trace.assistant_messages[progress.messages_read :]
        progress.messages_read += len(unread)
        progress.replies += [message.content or "" for message in unread if not message.tool_calls]
        return await self._after(progress.replies)

    @vf.stop
    async def episode_over(self, trace: Trace) -> bool:
        """A harness goes on for as long as the model calls tools, even ones that don't exist."""
        if trace.state.instance is None:
            return False
        return trace.num_turns >= MAX_REPLIES or not (await self._after(trace.state.replies)).open

    async def finalize(self, trace: Trace, runtime: vf.Runtime) -> None:
        # Unlike the state, `info` is saved, so that `dispatchlab grade` can score a run again.
        conversation = await self.catch_up(trace)
        answer: dict[str, Any] = {
            "id": self.data.id,
            "mode": self.data.source.mode,
            "replies": conversation.replies,
        }
        if conversation.aliases:
            answer["aliases"] = conversation.aliases
        trace.info["answer"] = answer

    @vf.reward
    async def outcome(self, trace: Trace) -> dict[str, float]:
        return {"score": (await self._transcript(trace)).facts.outcome.score}

    @vf.reward(weight=0.0)
    async def shaping(self, trace: Trace) -> dict[str, float]:
        return ALL_REWARDS(await self._transcript(trace))

    @vf.metric
    async def measures(self, trace: Trace) -> dict[str, float]:
        metrics = (await self._transcript(trace)).facts.outcome.metrics
        return {name: value for name, value in metrics.items() if value is not None}

    async def _transcript(self, trace: Trace) -> Transcript:
        return await to_thread((await self._after(trace.info["answer"]["replies"])).finish)

    async def _after(self, replies: Sequence[str]) -> Conversation:
        return await to_thread(lambda: resume(problem_at(self.data.source), replies))
