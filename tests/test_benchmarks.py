import json
import os

import pytest

from benchmarks import agreement
from benchmarks.random_models import TOY, save_random_model
from tests.test_install import ROOT, python


@pytest.mark.slow
@pytest.mark.parametrize("workload", ["shipment_easy", "courier"])
def test_both_sides_of_the_step_benchmark_play_the_same_episodes(tiny_dir, workload):
    flags = ["--set", f"model={tiny_dir}", "--set", "precision=fp32", "--set", "warmstart_step_factor=0.01"]
    out = python(ROOT / "benchmarks/step.py", "--json", "--steps", 1, "--workloads", workload, *flags)
    stock, ours = json.loads(out)["figures"][workload].values()
    assert stock["sampled_tokens"] == ours["sampled_tokens"]
    assert stock["update_tokens"] > ours["update_tokens"] > 0
    assert 0 < ours["update_share"] < 1


@pytest.mark.slow
def test_the_learning_benchmark_stops_each_side_at_the_target(tiny_dir):
    flags = ["--set", f"model={tiny_dir}", "--set", "precision=fp32", "--set", "warmstart_step_factor=0.01"]
    report = json.loads(
        python(ROOT / "benchmarks/learning.py", "--target", 0, "--every", 1, "--tasks", 1, *flags)
    )
    for side in ("ours", "stock"):
        (point,) = report["curves"][side]
        assert (point["step"], point["seconds"]) == (1, report["seconds_to_target"][side])


@pytest.mark.slow
def test_the_gpu_check_runs_what_a_cpu_can_and_says_why_it_skips_the_rest():
    table = python(ROOT / "benchmarks/gpu_check.py", "--toy", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    rows = {name: rest for name, *rest in (line.strip("| ").split(" | ") for line in table.splitlines())}
    for name in ("tree against flat, bf16", "training: transformers", "training: transformers, 4-bit"):
        assert rows[name][0] == "pass"
    assert rows["sampling passes: tree, fixed and compiled"][0] == "pass"
    for name in ("tree against flat, fp16", "training: vLLM", "training: Unsloth, 4-bit"):
        assert rows[name][0] == "skipped" and "GPU" in rows[name][2]


@pytest.mark.slow
def test_the_gpu_check_fails_a_tree_whose_nodes_see_all_the_others(tmp_path, monkeypatch):
    from dispatchlab.lm.tree.attention import TreePass, attend_grouped

    def unmasked(self, query, key, value, scale):
        return attend_grouped(query, key, value, None, scale)

    monkeypatch.setattr(TreePass, "_attend_path", unmasked)
    found = agreement.compare(save_random_model(tmp_path, "qwen2", TOY | {"num_hidden_layers": 2}), "bf16")
    assert [errors.agree for errors in found.values()] == [False, False], found
