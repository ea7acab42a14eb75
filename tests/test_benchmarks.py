import json
import os

import pytest

from benchmarks import agreement, gpu_check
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
def test_the_gpu_check_runs_what_a_cpu_can_and_says_why_it_skips_the_rest(tmp_path):
    missing = dict.fromkeys(["ortools", "pyvrp", "wandb", "wandb_workspaces"])  # as on an offline node
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update({missing})")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    offline = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": path}
    table = python(ROOT / "benchmarks/gpu_check.py", "--toy", "--minutes", "60", env=offline)
    rows = {name: rest for name, *rest in (line.strip("| ").split(" | ") for line in table.splitlines())}
    for name in ("tree against flat, bf16", "training: transformers", "training: transformers, 4-bit"):
        assert rows[name][0] == "pass"
    for name in ("sampling passes: tree, fixed and compiled", "two ranks", "reward rises"):
        assert rows[name][0] == "pass"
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


def test_the_gpu_check_fails_a_tree_that_is_slower_than_stock_and_a_reward_that_only_wanders():
    def speed(ours):
        sides = {"stock": {"step_s": 2.0, "peak_gb": 1}, "ours": {"step_s": ours, "peak_gb": 1}}
        return gpu_check.judge_speed(sides)[0]

    assert (speed(1.9), speed(2.1)) == ("pass", "FAIL")
    wandering = [0.20, 0.22, 0.19, 0.21, 0.20, 0.23, 0.21, 0.22, 0.23]
    assert gpu_check.judge_rewards(wandering)[0] == "FAIL"
    assert gpu_check.judge_rewards([each + step / 50 for step, each in enumerate(wandering)])[0] == "pass"
