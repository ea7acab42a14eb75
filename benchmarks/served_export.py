"""An export must score on real servers as its adapter does here.

It exports the adapter, and plays the same tasks locally, and through Ollama and llama-server on loopback.
It exits 1 if a server's mean score lies further than 0.05 from the local one.
`ollama`, `llama-server` and llama.cpp's `convert_hf_to_gguf.py` must be on the path.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx

from dispatchlab.adapters import recorded_prompt

TOLERANCE = 0.05
_PROGRAMS = ("ollama", "llama-server", "convert_hf_to_gguf.py")
_SHIPPED = Path(__file__).parents[1] / "results/shipment/adapter"
_DISPATCHLAB = (sys.executable, "-m", "dispatchlab")
_START_SECONDS = 300
_AT_ONCE, _CONTEXT = 20, 4096
"""Each episode keeps a place in the server's cache, so that no turn reads its chat again."""
_REPLY_TOKENS = 512
"""The same for all three, and an end to a broken model's babble."""


def run(*command: object, env: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace", env=env)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def server(
    command: list[object], health: str, log: Path, env: Mapping[str, str] | None = None
) -> Iterator[None]:
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, env=env)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not answers(health):
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{command[0]} did not start:\n{log.read_text(errors='replace')[-2000:]}")
            time.sleep(0.3)
        yield
    finally:
        process.terminate()
        process.wait()


def answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False


@contextmanager
def ollama(export: Path, scratch: Path, threads: int | None) -> Iterator[str]:
    """With a store of its own, so that nothing of the user's Ollama is touched."""
    host = f"127.0.0.1:{free_port()}"
    own = {"HOME": str(scratch), "OLLAMA_MODELS": str(scratch / "store")}
    env = (
        os.environ | own | {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "OLLAMA_NUM_PARALLEL": str(_AT_ONCE)}
    )
    if threads:
        with (export / "Modelfile").open("a") as file:
            file.write(f"PARAMETER num_thread {threads}\n")
    with server(["ollama", "serve"], f"http://{host}/api/version", scratch / "ollama.log", env):
        run("ollama", "create", "dispatcher", "-f", export / "Modelfile", env=env)
        yield f"http://{host}/v1"


@contextmanager
def llama_server(export: Path, scratch: Path, threads: int | None) -> Iterator[str]:
    gguf, port = scratch / "model.gguf", free_port()
    # Some builds for the CPU are several times slower in f16.
    run("convert_hf_to_gguf.py", export, "--outfile", gguf, "--outtype", "f32")
    command: list[object] = ["llama-server", "--model", gguf, "--host", "127.0.0.1", "--port", port]
    command += ["--parallel", _AT_ONCE, "--ctx-size", _AT_ONCE * _CONTEXT, "--threads", threads or -1]
    with server(command, f"http://127.0.0.1:{port}/health", scratch / "llama-server.log"):
        yield f"http://127.0.0.1:{port}/v1"


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("adapter", nargs="?", type=Path, default=_SHIPPED)
    parser.add_argument("--env", default="shipment")
    parser.add_argument("--tier", default="easy")
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--threads", type=int, help="for each server; by default its own choice")
    flags = parser.parse_args()
    if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
        sys.exit(f"Not on the path: {', '.join(missing)}. docs/serving.md says where to get them.")

    def play(*policy: object) -> Any:
        tasks = (flags.env, "--tier", flags.tier, "--episodes", flags.episodes)
        limits = ("--max-reply-tokens", _REPLY_TOKENS, "--concurrency", _AT_ONCE, "--timeout", 3600)
        return json.loads(run(*_DISPATCHLAB, "eval", *tasks, *limits, "--json", "--policy", *policy))

    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        export = scratch / "export"
        run(*_DISPATCHLAB, "export", flags.adapter, "-o", export)
        local = play(f"model:{flags.adapter}")
        print("| Played by | Score | Tasks scored as locally | Verdict |\n|---|---|---|---|")
        print(f"| the adapter, locally | {local['score']:.3f} | | |", flush=True)
        prompt, failed = recorded_prompt(export), False
        thinking = "--thinking" if prompt.thinking else "--no-thinking"
        for name, serve in (("Ollama", ollama), ("llama-server", llama_server)):
            with serve(export, scratch, flags.threads) as url:
                served = play("openai:dispatcher", "--base-url", url, "--prompt", prompt.style, thinking)
            pairs = zip(local["episodes"], served["episodes"], strict=True)
            alike = sum(here["score"] == there["score"] for here, there in pairs)
            near = abs(served["score"] - local["score"]) <= TOLERANCE
            failed |= not near
            verdict = "pass" if near else "FAIL"
            print(f"| {name} | {served['score']:.3f} | {alike} of {flags.episodes} | {verdict} |", flush=True)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
