"""The curriculum: a warm start, then phases of GRPO."""

from dispatchlab.train.grpo import TrainResult, train

__all__ = ["TrainResult", "train"]
