"""Supervised training on the teacher's transcripts: a model that can't act gives GRPO no signal."""

from pathlib import Path
from typing import Any

from accelerate import PartialState
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from dispatchlab.envs.loop import demonstrate
from dispatchlab.errors import InputError
from dispatchlab.lm.chat import ChatFormat
from dispatchlab.runs import StageConfig
from dispatchlab.train.arguments import common_arguments, derive_batch
from dispatchlab.train.task_supply import Stream
from dispatchlab.train.trl_compat import on_one_device

_IGNORED = -100
_WARMUP_SHARE = 0.04


def warm_start_trainer(
    model: Any, chat: ChatFormat, config: StageConfig, stream: Stream, folder: Path
) -> Any:
    profile = config.profile
    batch = derive_batch(profile.warmstart_batch, 1, PartialState().num_processes, profile.micro_batch)

    def examples(rows: dict[str, list[int]]) -> dict[str, list[list[int]]]:
        pairs = [_example(chat, stream, index) for index in rows["index"]]
        return {"input_ids": [ids for ids, _ in pairs], "labels": [labels for _, labels in pairs]}

    # One long epoch, because a resume in a second epoch changes the order. Examples are made when due.
    dataset = Dataset.from_dict({"index": range(config.steps * batch.tasks)}).with_transform(examples)
    arguments = SFTConfig(
        **common_arguments(config, batch, folder),
        lr_scheduler_type="linear",
        warmup_steps=int(_WARMUP_SHARE * config.steps),
        train_sampling_strategy="sequential",
        max_length=None,
        padding_free=False,
        remove_unused_columns=False,
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    return SFTTrainer(
        model=model, args=on_one_device(arguments), train_dataset=dataset, processing_class=chat.tokenizer
    )


def _example(chat: ChatFormat, stream: Stream, index: int) -> tuple[list[int], list[int]]:
    problem = stream[index]
    transcript = demonstrate(problem)
    if transcript is None:
        raise InputError(
            f"warmstart.tasks: {problem.environment.name} has no plan to imitate for {problem.task.id}"
        )
    tokens = chat.episode(transcript.messages)
    return tokens.ids, [
        token if written else _IGNORED for token, written in zip(tokens.ids, tokens.written, strict=True)
    ]
