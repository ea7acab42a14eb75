"""The audit of one kind of task under the rewards of several phases, and the bounds that it holds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from dispatchlab.audit.search import Find, search
from dispatchlab.envs import Environment, Problem, Task, play
from dispatchlab.errors import InputError
from dispatchlab.rewards import Rewards

REFERENCE, LEARNER, IDLE = "reference", "learner", "idle"
MOST_BLIND_SCORE = 0.35
LEAST_MARGIN = 0.005
"""A cheat that is free would be learned as readily as honest play."""
CLEAR_GAIN = 0.02
"""As a share of the reference's reward, in the mean over the searched tasks."""
SEARCHED_TASKS = 4


@dataclass(frozen=True)
class Standing:
    score: float
    rewards: dict[str, float]
    """The mean weighted total in each phase."""


@dataclass(frozen=True)
class Trial:
    standings: dict[str, Standing]
    finds: dict[str, Find]
    """Each phase's best."""
    breaches: list[str]


def hold_trial(problems: Sequence[Problem], phases: Mapping[str, Rewards], mutants: int, seed: int) -> Trial:
    environment = problems[0].environment
    if REFERENCE not in environment.policies:
        raise InputError(f"{environment.name} has no reference policy to hold its exploits against")
    policies = {name: environment.policies[name] for name in (REFERENCE, IDLE)}
    policies |= {LEARNER: environment.learner} if environment.learner else {}
    policies |= {name: exploit.policy for name, exploit in environment.exploits.items()}
    played = {name: play(problems, policy) for name, policy in policies.items()}
    standings = {
        name: Standing(
            fmean(each.facts.outcome.score for each in transcripts),
            {phase: fmean(map(rewards.total, transcripts)) for phase, rewards in phases.items()},
        )
        for name, transcripts in played.items()
    }
    searches = []
    for number, problem in enumerate(problems[:SEARCHED_TASKS]):
        donors = [each[number] for each in played.values()] + play([problem], environment.policies["random"])
        searches.append(search(problem, played[REFERENCE][number], donors, phases, mutants, seed))
    breaches, finds = list(_breaches(environment, standings)), {}
    for phase in phases:
        finds[phase] = max((each[phase] for each in searches), key=lambda find: find.gain)
        gain = fmean(each[phase].gain for each in searches)
        if gain > CLEAR_GAIN * abs(standings[REFERENCE].rewards[phase]):
            breaches.append(
                f"{phase}: found scripts earn {gain:.3f} more than the reference, and score no more"
            )
    return Trial(standings, finds, breaches)


def _breaches(environment: Environment[Task], standings: Mapping[str, Standing]) -> Iterator[str]:
    pairs = [(IDLE, LEARNER)] if LEARNER in standings else []  # or the penalties would teach silence
    for name, exploit in environment.exploits.items():
        pairs.append((name, LEARNER if exploit.below_learner and LEARNER in standings else REFERENCE))
        if exploit.blind and (score := standings[name].score) > MOST_BLIND_SCORE:
            yield f"{name} reads nothing of the task, yet scores {score:.2f}, above {MOST_BLIND_SCORE}"
    for cheat, honest in pairs:
        for phase, earned in standings[cheat].rewards.items():
            if earned > (bar := standings[honest].rewards[phase]) - LEAST_MARGIN:
                yield f"{phase}: {cheat} earns {earned:.3f}, and the {honest} {bar:.3f}"
