"""Checks this machine's GPU paths on random weights, and prints a table for a bug report.

Each check does its work in a process of its own, with a time limit, so that the others go on if it crashes.
None needs a network, the routing solvers or Weights & Biases.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from time import monotonic

from scipy.stats import linregress

from dispatchlab.adapters import ADAPTER_FILES
from dispatchlab.cli.doctor import machine, versions
from dispatchlab.config import load_curriculum, load_profile
from dispatchlab.envs import Transcript
from dispatchlab.errors import InputError
from dispatchlab.files import read_jsonl
from dispatchlab.runs import RunFolder
from dispatchlab.stage import WARM_START, Stage
from dispatchlab.train.backends.startup import check_backend, require_training_stack

SHARE_A_CHECK = 0.42
"""Of the time for all, so that one check that hangs leaves some for the others."""
KINDS = ("qwen2", "llama", "qwen3")
BACKENDS = {
    "transformers": [],
    "transformers, 4-bit": ["load_in_4bit=true"],
    "Unsloth, 4-bit": ["backend=unsloth", "load_in_4bit=true"],
    "vLLM": ["sampler=vllm"],
}
BRIEF = ["warmstart.steps=2", "steps=2", "step_factor=1", "tasks_per_step=1", "val_tasks=2"]
CURRICULUM = Path(__file__).with_name("gpu_check.yaml")

Row = tuple[str, str]
"""A verdict, and its details."""


class Unavailable(Exception):
    """The hardware or the install doesn't allow a check."""


class Checks:
    def __init__(self, folder: Path, toy: bool, seconds: float) -> None:
        self._folder, self._toy = folder, toy
        self._deadline, self._seconds_a_check = monotonic() + seconds, SHARE_A_CHECK * seconds

    def __iter__(self) -> Iterator[tuple[str, Callable[[], Row]]]:
        yield "random models", self._make_models
        for precision in ("bf16", "fp16"):
            yield f"tree against flat, {precision}", partial(self._agreement, precision)
        yield f"step against stock TRL, {'toy' if self._toy else 'Qwen2.5-1.5B'} size", self._benchmark
        yield "sampling passes: tree, fixed and compiled", self._samplers
        for name, settings in BACKENDS.items():
            yield f"training: {name}", partial(self._train, name, settings)
        yield "two ranks", self._two_ranks
        yield "reward rises", self._reward_rises

    def _make_models(self) -> Row:
        import torch
        from random_models import QWEN_1_5B, SMALL, TOY, save_random_model

        for kind in KINDS:
            save_random_model(self._folder / kind, kind, TOY if self._toy else SMALL)
        save_random_model(self._folder / "large", "qwen2", TOY if self._toy else QWEN_1_5B)
        torch.cuda.empty_cache()
        return "pass", ", ".join(KINDS)

    def _agreement(self, precision: str) -> Row:
        _require([f"precision={precision}"])
        models = [self._folder / kind for kind in KINDS[: 1 if self._toy else None]]
        found = json.loads(self._python(Path(__file__).with_name("agreement.py"), precision, *models))
        details = "; ".join(f"{name} {tree:.1e} (flat {flat:.1e})" for name, tree, flat, _ in found)
        return "pass" if all(agree for *_, agree in found) else "FAIL", f"errors from fp32: {details}"

    def _benchmark(self) -> Row:
        flags = ["--json", "--workloads", "gpu_check", "--steps", "1"]
        model = json.dumps(str(self._folder / "large"))
        flags += _as_flags(["tasks_per_step=1", f"model={model}", "micro_batch=2"])
        report = json.loads(self._python(Path(__file__).with_name("step.py"), *flags))
        verdict, details = judge_speed(report["figures"]["gpu_check"])
        return "not judged" if self._toy else verdict, details  # at toy size, only overheads are timed

    def _samplers(self) -> Row:
        found = json.loads(self._python(Path(__file__).with_name("passes.py"), self._folder / "large"))
        details = "; ".join(
            f"{name} {ms:.1f} ms a pass, error {error:.1e}" for name, (ms, error) in found.items()
        )
        agree = all(error <= 3 * found["tree"][1] + 1e-4 for _, error in found.values())
        return "pass" if agree else "FAIL", details

    def _train(self, name: str, settings: list[str]) -> Row:
        from dispatchlab.lm.loading import PretrainedModel

        _require(settings)
        run, model = RunFolder(self._folder / "runs" / name), self._folder / "qwen2"
        flags = _as_flags([*BRIEF, *settings])
        # Two phases, since the second takes over the first one's adapter, and its vLLM engine.
        flags += ["--profile", "gpu", "--phase", "2", "--model", str(model), "--output-dir", str(run.path)]
        self._python("-m", "dispatchlab", "train", *flags)
        stages = [run.stage(each) for each in (WARM_START, Stage.phase(1), Stage.phase(2))]
        if len({(stage.adapter / ADAPTER_FILES[1]).read_bytes() for stage in stages}) < len(stages):
            return "FAIL", "a phase left the adapter unchanged"
        PretrainedModel.open(str(model)).load("auto", stages[-1].adapter)
        return "pass", "a warm start and two phases changed the adapter, and it loads in plain PEFT"

    def _two_ranks(self) -> Row:
        import two_ranks

        from dispatchlab.lm.hardware import gpus

        on_gpus, model = len(gpus()) > 1, self._folder / "qwen2"
        flags = ["--profile", "gpu", "--phase", "1", *_as_flags([*BRIEF, "prompt=terse"])]
        on_cpu = {} if on_gpus else {"CUDA_VISIBLE_DEVICES": "", "ACCELERATE_USE_CPU": "1"}
        self._python(*two_ranks.launch_arguments([model], flags), **on_cpu)
        where = "on two GPUs" if on_gpus else "on the CPU, for want of two GPUs"
        if two_ranks.ranks_agree(model / two_ranks.RUN / "phase1"):
            return "pass", f"equal weights after a warm start and a phase, {where}"
        return "FAIL", f"the weights differ, {where}"

    def _reward_rises(self) -> Row:
        """With a large group of single, short replies. Long random ones would bury the signal in noise."""
        from transformers import AutoConfig, GenerationConfig

        run, model = RunFolder(self._folder / "runs" / "reward"), self._folder / "brief"
        shutil.copytree(self._folder / "qwen2", model)
        every_second_token = range(0, AutoConfig.from_pretrained(model).vocab_size, 2)
        GenerationConfig(eos_token_id=list(every_second_token)).save_pretrained(model)
        flags = ["--curriculum", CURRICULUM, "--profile", "gpu", "--model", model]
        tasks = "[{env: shipment, tier: easy, mode: one_shot}]"
        changes = [f"tasks={tasks}", f"val={tasks}", "group_size=128", "tasks_per_step=1", "val_tasks=1"]
        rate_factor = 3 if self._toy else 1  # a narrower model needs a higher rate
        settings = _as_flags([*changes, f"rate_factor={rate_factor}", "prompt=terse"])
        self._python("-m", "dispatchlab", "train", *flags, *settings, "--output-dir", run.path)
        return judge_rewards([row["reward"] for _, row in read_jsonl(run.stage(Stage.phase(1)).metrics)])

    def _python(self, *arguments: object, **variables: str) -> str:
        command = [sys.executable, *map(str, arguments)]
        environment = os.environ | {"WANDB_MODE": "disabled", "HF_HUB_OFFLINE": "1"} | variables
        left = min(self._seconds_a_check, self._deadline - monotonic())
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=left, env=environment
        ).stdout


def share_of_digits(transcript: Transcript) -> float:
    text = "".join(transcript.replies)
    return sum(map(str.isdigit, text)) / max(1, len(text))


def judge_speed(sides: Mapping[str, Mapping[str, float]]) -> Row:
    speedup = sides["stock"]["step_s"] / sides["ours"]["step_s"]
    costs = "; ".join(
        f"{side} {each['step_s']:.1f} s, {each['peak_gb']:.1f} GB" for side, each in sides.items()
    )
    details = f"{speedup:.2f}x ({costs}). The worst case: random replies share nothing"
    return "pass" if speedup >= 1 else "FAIL", details


def judge_rewards(by_step: Sequence[float]) -> Row:
    rises = linregress(range(len(by_step)), by_step, alternative="greater").pvalue < 0.005
    first, last = fmean(by_step[:3]), fmean(by_step[-3:])
    details = f"the share of digits in a reply went from {first:.2f} to {last:.2f} in {len(by_step)} steps"
    return "pass" if rises else "FAIL", details


def _as_flags(settings: Sequence[str]) -> list[str]:
    return [word for setting in settings for word in ("--set", setting)]


def _require(settings: list[str]) -> None:
    try:
        check_backend(load_profile("gpu", settings), load_curriculum("shipment"))
    except InputError as error:
        raise Unavailable(error) from error


def outcome(check: Callable[[], Row]) -> Row:
    try:
        return check()
    except Unavailable as error:
        return "skipped", str(error).partition(". ")[0]
    except subprocess.TimeoutExpired:
        return "FAIL", "out of time"
    except subprocess.CalledProcessError as error:
        print(error.stderr, file=sys.stderr)
        return "FAIL", error.stderr.strip().rpartition("\n")[2][:300] or f"exit code {error.returncode}"
    except Exception as error:  # the table is wanted most when something breaks
        return "FAIL", repr(error)[:300]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toy", action="store_true", help="at toy size, for which a CPU will do")
    parser.add_argument("--minutes", type=float, default=9.5, help="the time that all the checks get")
    options = parser.parse_args()
    toy = options.toy
    require_training_stack()
    from dispatchlab.lm.hardware import has_gpu

    if not (toy or has_gpu()):
        parser.error(
            "no GPU was found; `dispatchlab doctor` shows what torch sees, and --toy runs without one"
        )
    rows = [(topic, "", "", line) for topic, line in (*machine(), *versions())]
    with TemporaryDirectory() as folder:
        for name, check in Checks(Path(folder), toy, 60 * options.minutes):
            print(f"{name} ...", file=sys.stderr)
            began = monotonic()
            verdict, details = outcome(check)
            rows.append((name, verdict, f"{monotonic() - began:.0f}", details))
    for row in (("Check", "Result", "Seconds", "Details"), ("---",) * 4, *rows):
        print(f"| {' | '.join(cell.replace('|', '/') for cell in row)} |")
    sys.exit(any(verdict == "FAIL" for _, verdict, *_ in rows))


if __name__ == "__main__":
    main()
