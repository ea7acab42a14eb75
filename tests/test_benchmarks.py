import json

from tests.test_install import ROOT, python


def test_both_sides_of_the_step_benchmark_play_the_same_episodes(tiny_dir):
    flags = ["--set", f"model={tiny_dir}", "--set", "precision=fp32", "--set", "warmstart_step_factor=0.01"]
    out = python(ROOT / "benchmarks/step.py", "--json", "--steps", 1, "--workloads", "shipment_easy", *flags)
    stock, ours = json.loads(out)["figures"]["shipment_easy"].values()
    assert stock["sampled_tokens"] == ours["sampled_tokens"]
    assert stock["update_tokens"] > ours["update_tokens"] > 0
