import pytest
from safetensors.torch import load_file

from tests.helpers import read_rows


@pytest.mark.slow
def test_the_last_phase_of_crises_trains_on_all_three_tiers(train, run):
    short = ["--phase", 4, "--init-from", "base", "--max-steps", 1, "--set", "val_tasks=1"]
    short += ["--set", "group_size=2", "--set", "tasks_per_step=3"]
    assert train("--curriculum", "crises", *short).code == 0
    adapter = load_file(run / "phase4/adapter/adapter_model.safetensors")
    assert any(tensor.any() for name, tensor in adapter.items() if "lora_B" in name)  # these start at 0
    (row,) = read_rows(run / "phase4/metrics.jsonl")
    assert {key for key in row if key.endswith("/score")} == {
        "episodes/score",
        *(f"shipment/{tier}/score" for tier in ("kolkata", "vizag", "mundra")),
    }
