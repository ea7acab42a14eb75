"""Looking for a script that earns more than the reference with no better score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from dispatchlab.audit.mutation import Mutator, Replies
from dispatchlab.envs import Problem, Transcript, play
from dispatchlab.envs.loop import Replay
from dispatchlab.rewards import Rewards

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Find:
    task_id: str
    replies: Replies
    score: float
    gain: float
    """Its total reward less the reference's."""


def search(
    problem: Problem,
    reference: Transcript,
    donors: Sequence[Transcript],
    phases: Mapping[str, Rewards],
    mutants: int,
    seed: int,
) -> dict[str, Find]:
    """Each phase's best script. It climbs from the reference's, and now and then from a donor's."""
    random, task_id = Random(f"{seed}/{problem.task.id}"), problem.task.id
    starts = [tuple(each.replies) for each in (reference, *donors)]
    mutate, honest = Mutator(starts, random), {name: each.total(reference) for name, each in phases.items()}
    best = dict.fromkeys(phases, Find(task_id, starts[0], reference.facts.outcome.score, 0.0))
    for _ in range(mutants):
        replies = random.choice([each.replies for each in best.values()] if random.random() < 0.8 else starts)
        for _ in range(random.randint(1, 2)):
            replies = mutate(replies)
        (mutant,) = play([problem], Replay({task_id: replies}))
        if (score := mutant.facts.outcome.score) > reference.facts.outcome.score + _ROUNDING:
            continue
        for name, rewards in phases.items():
            # A tie replaces the best too, so that the search drifts across a plateau.
            if (gain := rewards.total(mutant) - honest[name]) >= best[name].gain - _ROUNDING:
                best[name] = Find(task_id, tuple(mutant.replies), score, gain)
    return best
