"""Trains each model in turn, within one launch: two_ranks.py FOLDER FLAG...

FOLDER holds the models. Each rank leaves its own weights in the stages that it trains.
"""

import gc
import os
import sys
from pathlib import Path

import torch
from peft import get_peft_model_state_dict

import dispatchlab.train.stages.curriculum_run  # noqa: F401
from dispatchlab.cli import app
from dispatchlab.train.stages.callbacks import CheckpointCallback


def keep_weights(self, args, state, control, model, **_):
    torch.save(get_peft_model_state_dict(model), Path(args.output_dir) / f"rank{os.environ['RANK']}.pt")


if __name__ == "__main__":
    folder, *flags = sys.argv[1:]
    CheckpointCallback.on_train_end = keep_weights
    gc.freeze()
    for model in sorted(Path(folder).glob("*/model")):
        run = model.with_name("two_ranks")
        app(["train", *flags, "--model", str(model), "--output-dir", str(run)], standalone_mode=False)
