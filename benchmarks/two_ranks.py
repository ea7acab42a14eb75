"""Trains each of some models in two processes, within one launch, and keeps each process's last weights.

python -m torch.distributed.run --nproc-per-node 2 two_ranks.py --models FOLDER... FLAGS_OF_TRAIN...
"""

import argparse
import gc
import os
from pathlib import Path
from typing import Any

RUN = "two_ranks"
"""The run's folder, inside the model's."""


def launch_arguments(models: list[Path], flags: list[str]) -> list[str]:
    """For Python."""
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    return [*launcher, __file__, "--models", *map(str, models), *flags]


def ranks_agree(stage: Path) -> bool:
    """Whether both processes ended the stage with the weights of its adapter."""
    import torch
    from safetensors.torch import load_file

    adapter = load_file(stage / "adapter/adapter_model.safetensors")
    ranks = [torch.load(stage / f"rank{rank}.pt", map_location="cpu") for rank in (0, 1)]
    return all(torch.equal(weights[name], adapter[name]) for weights in ranks for name in adapter)


def main() -> None:
    import torch
    from peft import get_peft_model_state_dict

    import dispatchlab.train.stages.curriculum_run  # noqa: F401
    from dispatchlab.cli import app
    from dispatchlab.train.stages.callbacks import CheckpointCallback

    def keep_weights(self: Any, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        torch.save(get_peft_model_state_dict(model), Path(args.output_dir) / f"rank{os.environ['RANK']}.pt")

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", type=Path, required=True)
    options, flags = parser.parse_known_args()
    CheckpointCallback.on_train_end = keep_weights
    gc.freeze()  # each stage collects garbage several times, and would search all the libraries' objects
    for model in options.models:
        app(["train", *flags, "--model", str(model), "--output-dir", str(model / RUN)], standalone_mode=False)


if __name__ == "__main__":
    main()
