"""What Verifiers loads under the id `dispatchlab`: the tasks, and the way that one is played."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, Self

import verifiers.v1 as vf
from pydantic import Field, model_validator
from verifiers.v1.harnesses.null import NullHarnessConfig

from dispatchlab.envs import Prompt, get_environment
from dispatchlab.envs.base import PromptStyle
from dispatchlab.envs.formats import Split
from dispatchlab.envs.loop import Conversation
from dispatchlab.errors import InputError
from dispatchlab.integrations.verifiers.source import Generated, Source, Stored, problem_at, stored_tasks
from dispatchlab.integrations.verifiers.task import DispatchData, DispatchTask
from dispatchlab.integrations.verifiers.tools import PackRouteTools

__all__ = ["DispatchEnv", "DispatchTaskset"]

_GENERATED_TASKS = 100


class DispatchConfig(vf.TasksetConfig):
    environment: str = "shipment"
    """shipment, pack_route, courier, or one that another package registers."""
    mode: str | None = None
    """One of the environment's ways to play."""
    prompt: PromptStyle = "full"
    """Or terse, for a model that was trained on that."""
    tier: str | None = Field(default=None, coerce_numbers_to_str=True)
    """By default the first."""
    tasks: str | None = None
    """A file, or HUB_ID[:CONFIG[:SPLIT]], in place of generated tasks."""
    split: Split = "train"
    seed: int = 0
    count: int | None = Field(default=None, ge=1)
    """By default 100 generated tasks, or all of `tasks`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Here, since Verifiers shows a mistake in its config without a traceback."""
        environment = get_environment(self.environment)
        mode = environment.resolve_mode(self.mode)
        if self.tasks is None:
            task = environment.task(self.resolve_tier(), self.split, 0, self.seed)
        elif self.tier is None:
            task = next(iter(stored_tasks(self.environment, self.tasks, self.split).values()))
        else:
            raise InputError("give either `tier` or `tasks`")
        environment.start(task, mode)  # not every task can be played in every mode
        return self

    def resolve_tier(self) -> str:
        environment = get_environment(self.environment)
        return environment.resolve_tier(self.tier or next(iter(environment.tiers), ""))

    def resolve_mode(self) -> str:
        return get_environment(self.environment).resolve_mode(self.mode)


# Verifiers' annotations allow no task with a state of its own.
class DispatchTaskset(vf.Taskset[DispatchTask, DispatchConfig]):  # type: ignore[type-var]
    @classmethod
    def toolsets(cls, config: DispatchConfig) -> list[vf.Toolset[Any, Any]]:
        has_tools = (config.environment, config.resolve_mode()) == ("pack_route", "tools")
        return [PackRouteTools(vf.SharedToolsetConfig())] if has_tools else []

    def load(self) -> Iterator[DispatchTask]:
        told = set()
        for origin in self._origins():
            source = Source(
                environment=self.config.environment, mode=self.config.resolve_mode(), origin=origin
            )
            problem = problem_at(source)
            if (notice := problem.environment.notice(problem.task)) and notice not in told:
                told.add(notice)
                print(notice, file=sys.stderr)  # Verifiers' dashboard would hide a log line
            opening = Conversation(replace(problem, prompt=Prompt(style=self.config.prompt))).messages
            rules = [message["content"] for message in opening if message["role"] == "system"]
            prompt = [message for message in opening if message["role"] != "system"]
            data = {"id": problem.task.id, "system_prompt": "\n".join(rules) or None, "prompt": prompt}
            yield DispatchTask(DispatchData(source=source, **data), self.config.task)

    def _origins(self) -> Iterator[Generated | Stored]:
        config = self.config
        if config.tasks is None:
            for index in range(config.count or _GENERATED_TASKS):
                yield Generated(tier=config.resolve_tier(), split=config.split, index=index, seed=config.seed)
        else:
            for task_id in islice(stored_tasks(config.environment, config.tasks, config.split), config.count):
                yield Stored(tasks=config.tasks, split=config.split, id=task_id)


class DispatchEnvConfig(vf.EnvConfig):
    agent: vf.AgentConfig = vf.AgentConfig(
        harness=NullHarnessConfig(id="null"), runtime=vf.SubprocessConfig()
    )
    """Verifiers' own default gives the model a shell in a cloud sandbox."""


class DispatchEnv(vf.Env[DispatchEnvConfig]):
    async def run(self, task: Any, agents: vf.Agents) -> None:
        async with agents.agent.interaction(task) as interaction:
            segment = await interaction.turn()
            while not segment.terminated and (conversation := await task.catch_up(interaction.trace)).open:
                segment = await interaction.turn(conversation.messages[-1]["content"])
