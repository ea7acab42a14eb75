"""Supervised training on the teacher's transcripts: a model that can't act gives GRPO no signal."""

from pathlib import Path
from typing import Any

from datasets import Dataset
from trl import SFTTrainer

from dispatchlab.lm.chat import ChatFormat, Tokens
from dispatchlab.stage_config import StageConfig
from dispatchlab.train.planning.teacher import Teacher
from dispatchlab.train.trl_adapter.arguments import episodes_a_step, warm_start_arguments

_IGNORED = -100


def warm_start_trainer(
    model: Any, chat: ChatFormat, config: StageConfig, teacher: Teacher, folder: Path
) -> Any:
    def examples(rows: dict[str, list[int]]) -> dict[str, list[list[int]]]:
        episodes = [example(chat, config, teacher, index) for index in rows["index"]]
        labels = [
            [token if written else _IGNORED for token, written in zip(each.ids, each.written, strict=True)]
            for each in episodes
        ]
        return {"input_ids": [each.ids for each in episodes], "labels": labels}

    # One long epoch, because a resume in a second epoch changes the order. Examples are made when due.
    dataset = Dataset.from_dict({"index": range(config.steps * episodes_a_step(config))}).with_transform(
        examples
    )
    return SFTTrainer(
        model=model,
        args=warm_start_arguments(config, folder),
        train_dataset=dataset,
        processing_class=chat.tokenizer,
    )


def example(chat: ChatFormat, config: StageConfig, teacher: Teacher, index: int) -> Tokens:
    messages = teacher[index].messages
    ends = [place + 1 for place, each in enumerate(messages) if each["role"] == "assistant"]
    return chat.episode(messages[: max(ends[: config.curriculum.warmstart.replies], default=None)])
