"""One phase of GRPO: our step, in TRL's trainer."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from dispatchlab.lm.calibration import Calibration
from dispatchlab.stage_config import StageConfig
from dispatchlab.train.backends.memory import Work, explaining_memory
from dispatchlab.train.backends.plain import Backend, Methods
from dispatchlab.train.planning.task_supply import Stream
from dispatchlab.train.stages.callbacks import TieCallback
from dispatchlab.train.step import Experience, Step
from dispatchlab.train.step.collect import EpisodeGroups
from dispatchlab.train.step.imitation import Imitation
from dispatchlab.train.step.reply_groups import ReplyGroups
from dispatchlab.train.trl_adapter.arguments import phase_arguments
from dispatchlab.train.trl_adapter.tree_trainer import TreeTrainer, tree_obstacle


def phase_trainer(
    model: Any,
    backend: Backend,
    methods: Methods,
    config: StageConfig,
    stream: Stream,
    calibration: Calibration,
    folder: Path,
) -> Any:
    phase, profile = config.phase, config.profile
    arguments = partial(
        phase_arguments, config, folder, calibration.budget.episode, backend.phase_arguments()
    )
    on_tree = methods.tree_update and tree_obstacle(arguments(whole_batch=True)) is None
    settings = arguments(whole_batch=on_tree)
    teacher = config.curriculum.warmstart.teacher
    imitation = Imitation(backend.base.chat, teacher, phase.imitate_choices) if phase.imitation else None
    collector = ReplyGroups if phase.credit == "reply" else EpisodeGroups
    step = Step(
        collector(stream, phase, profile.rollout_batch, imitation), settings.scale_rewards, phase.imitation
    )

    def sample(indices: Sequence[int], trainer: Any) -> Experience:
        with explaining_memory(
            Work.SAMPLING, profile, len(indices) // phase.groups_a_task * phase.group_size
        ):
            return step(indices, partial(backend.training_policy, trainer, calibration, methods.sampler))

    trainer = partial(TreeTrainer, tree_tokens=profile.tree_tokens) if on_tree else backend.flat_trainer
    return trainer(
        sample,
        phase.rewards,
        model=model,
        args=settings,
        processing_class=backend.base.chat.tokenizer,
        callbacks=[TieCallback(phase)],
    )
