"""Greedy play on val tasks: after each stage, and every few steps of a phase."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from accelerate import PartialState
from accelerate.utils import gather_object

from dispatchlab.config import Profile
from dispatchlab.envs import Problem
from dispatchlab.envs.task_files import save_tasks
from dispatchlab.errors import InputError
from dispatchlab.evaluation import Evaluation, evaluate
from dispatchlab.lm.calibration import Calibration
from dispatchlab.lm.chat import ChatFormat
from dispatchlab.lm.policy import SamplerKind, model_policy
from dispatchlab.rewards import Rewards
from dispatchlab.runs import RunFolder, ValScore
from dispatchlab.train.backends.memory import Work, explaining_memory


@dataclass(frozen=True)
class ValSet:
    problems: Sequence[Problem]
    calibration: Calibration

    def play(
        self,
        model: Any,
        chat: ChatFormat,
        sampler: SamplerKind,
        profile: Profile,
        on_progress: Callable[[int], None] = lambda played: None,
    ) -> Evaluation:
        """The processes share the problems, and each gets all the episodes."""
        policy = model_policy(model, chat, self.calibration, sampler)
        with (
            PartialState().split_between_processes(list(self.problems)) as problems,
            explaining_memory(Work.VAL, profile),
        ):
            mine = evaluate(problems, policy, profile.val_batch, on_progress)
        return Evaluation(
            gather_object(list(mine.transcripts)), cut_off=set(gather_object(list(mine.cut_off)))
        )


@dataclass(frozen=True)
class ValResult:
    """An evaluation, with the user's own rewards beside the four at their defaults."""

    problems: Sequence[Problem]
    evaluation: Evaluation
    own: Sequence[Mapping[str, float]]
    """For each episode."""

    @classmethod
    def of(cls, val: ValSet, evaluation: Evaluation, own_rewards: Rewards) -> "ValResult":
        return cls(val.problems, evaluation, list(map(own_rewards, evaluation.transcripts)))

    def score(self, with_baselines: bool = False) -> ValScore:
        evaluation = self.evaluation
        names = dict.fromkeys(name for each in self.own for name in each)
        own = {name: fmean(each[name] for each in self.own if name in each) for name in names}
        policies, baselines = self.problems[0].environment.policies if with_baselines else {}, {}
        for name, policy in policies.items():
            with suppress(InputError):  # the tasks are past this baseline's limits
                baselines[name] = evaluate(self.problems, policy).score
        return ValScore(
            score=evaluation.score,
            ci95=evaluation.ci95,
            episodes=len(self.problems),
            rewards=evaluation.rewards | own,
            baselines=baselines,
            cut_off=len(evaluation.cut_off),
        )

    def rows(self, label: str) -> Iterator[dict[str, Any]]:
        for row, own in zip(self.evaluation.transcript_rows(), self.own, strict=True):
            yield row | {
                "rewards": row["rewards"] | own,
                "env": self.problems[0].environment.name,
                "val": label,
            }


def val_metrics(scores: Mapping[str, ValScore]) -> dict[str, float]:
    """The score and each reward: over all val tasks, and by their kind."""
    figures = {label: {"score": each.score, **each.rewards} for label, each in scores.items()}
    metrics = {}
    for name in dict.fromkeys(name for each in figures.values() for name in each):
        labels = [label for label in figures if name in figures[label]]
        values = [figures[label][name] for label in labels]
        metrics[f"val/{name}"] = fmean(values, [scores[label].episodes for label in labels])
        metrics |= {f"val/{label}/{name}": value for label, value in zip(labels, values, strict=True)}
    return metrics


def save_val_tasks(run: RunFolder, val: Mapping[str, ValSet]) -> None:
    problems = [problem for each in val.values() for problem in each.problems]
    for name, environment in {each.environment.name: each.environment for each in problems}.items():
        tasks = {each.task.id: each.task for each in problems if each.environment.name == name}
        save_tasks(run.val_tasks(name), environment, list(tasks.values()), "val")
