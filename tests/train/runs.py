import torch
from safetensors.torch import load_file

from tests.helpers import read_rows


def weights(run, stage):
    tensors = load_file(run / stage / "adapter/adapter_model.safetensors")
    return torch.cat([tensor.flatten() for _, tensor in sorted(tensors.items())])


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def steps_logged(run, stage):
    return [row["step"] for row in read_rows(run / stage / "metrics.jsonl")]
