"""Refusing a recipe that can't teach anything, before any model loads."""

from typing import Any

from dispatchlab.config import Curriculum
from dispatchlab.envs import Policy, Problem, Situation, play
from dispatchlab.envs.loop import Conversation, has_menus
from dispatchlab.errors import InputError
from dispatchlab.stage_config import StageConfig
from dispatchlab.train.planning.task_supply import TaskSupply
from dispatchlab.train.planning.teacher import FileTeacher


def check_rewards(config: StageConfig, supply: TaskSupply) -> None:
    rewards = config.phase.rewards
    # Whether a user's own applies can't be told from idle play, which may give it nothing to judge.
    if any(each.weight for each in rewards.own.values()):
        return
    paid = [each for each in rewards.by_name().values() if each.weight]
    kinds = {(each.environment.name, each.mode): each for each in supply.stream(config.stage).sample()}
    for problem in kinds.values():
        (idle,) = play([problem], problem.environment.policies["idle"])
        if all(reward(idle) is None for reward in paid):
            raise InputError(
                f"curriculum {config.curriculum.name}: {config.stage}.rewards: "
                f"none with a weight above 0 applies to {problem.environment.name}"
            )


def check_menus(config: StageConfig, supply: TaskSupply) -> None:
    """A mode with menus needs a sampler and a loss that mask, and a critic that can go on from any state."""
    phase, profile = config.phase, config.profile
    place = f"curriculum {config.curriculum.name}: {config.stage}"
    for kind, problem in _with_menus(config, supply).items():
        if profile.backend == "unsloth" or profile.sampler == "vllm":
            raise InputError(
                f"{place}: {kind} draws replies from a menu, and "
                f"{'Unsloth' if profile.backend == 'unsloth' else 'vLLM'} can't mask; "
                "use backend=transformers and sampler=tree"
            )
        if phase.credit != "reply":
            raise InputError(
                f"{place}.credit: must be reply, since each decision of {kind} has its own prompt"
            )
        _check_chooser(f"{place}.critic", phase.critic, kind, problem)
    if phase.imitation:
        check_teacher(config, supply)


def check_teacher(config: StageConfig, supply: TaskSupply) -> None:
    """What a teacher writes off the menu, a model could never write."""
    if teacher := config.curriculum.warmstart.teacher:
        for kind, problem in _with_menus(config, supply).items():
            _check_chooser(f"curriculum {config.curriculum.name}: warmstart.teacher", teacher, kind, problem)


def _with_menus(config: StageConfig, supply: TaskSupply) -> dict[str, Problem]:
    problems = supply.stream(config.stage).sample()
    kinds = {f"{each.environment.name}'s mode {each.mode}": each for each in problems}
    return {kind: problem for kind, problem in kinds.items() if has_menus(problem)}


def _check_chooser(place: str, name: str, kind: str, problem: Problem) -> None:
    policies, situation = problem.environment.policies, Conversation(problem).situation(0)
    if not _chooses(policies[name], situation):
        able = ", ".join(key for key, policy in policies.items() if _chooses(policy, situation))
        raise InputError(
            f"{place}: {name} doesn't choose from the menu of {kind}; these do: {able or 'none'}"
        )


def _chooses(policy: Policy, situation: Situation[Any]) -> bool:
    return policy.reply([situation])[0] in situation.menu


def check_transcripts(teacher: FileTeacher, supply: TaskSupply, curriculum: Curriculum) -> list[str]:
    """Refuse a teacher's file that holds val tasks, and return what else its user should know."""
    file, notes = curriculum.warmstart.teacher_file, []
    for problem in (each for problems in supply.val().values() for each in problems):
        if problem.task.id in teacher.task_ids:
            raise InputError(f"{file}: holds the val task {problem.task.id}, which would then not be unseen")
    if any("-test-" in each for each in teacher.task_ids):
        notes.append(
            f"{file} holds tasks of the test split, so `eval` would score the model on tasks it has seen."
        )
    if teacher.failed_requests:
        notes.append(f"{file}: {teacher.failed_requests} rows are failed requests, and are left out.")
    problems = supply.stream(min(curriculum.phases)).sample()
    ours = [each.prompt.opening(each.environment.start(each.task, each.mode))[0] for each in problems]
    shown = {each.messages[0]["content"] for each in teacher.sample()}
    if ours[0]["role"] == "system" and not any(each["content"] in shown for each in ours):
        notes.append(
            f"No transcript in {file} opens with phase 1's system message, so the warm start won't show it. "
            "Check the mode, `prompt` and `system_prompt`."
        )
    return notes
