"""The memory of `dispatchlab serve` while 64 clients at once play 1,000 episodes, each of a new task."""

import argparse
import asyncio
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import psutil
from openenv.core import GenericEnvClient

from dispatchlab.envs import Problem, Prompt, get_environment, play

CLIENTS = 64
READINGS = 4
TIME_LIMIT_S = 1800


async def play_served(url, seed, expected):
    """Every observation and the score must be those of the same replies played here."""
    async with GenericEnvClient(url, message_timeout_s=TIME_LIMIT_S) as client:
        result = await client.reset(seed=seed)
        messages = result.observation["messages"]
        for reply in expected.replies:
            result = await client.step({"reply": reply})
            messages += [{"role": "assistant", "content": reply}, *result.observation["messages"]]
    if (tuple(messages), result.reward) != (expected.messages, expected.facts.outcome.score):
        raise SystemExit(f"The episode with seed {seed} differs from the one played here")


async def measure(url, server, transcripts):
    gate = asyncio.Semaphore(CLIENTS)

    async def one(seed):
        async with gate:
            await play_served(url, seed, transcripts[seed])

    print("episodes  MiB  threads  seconds")
    began, share = perf_counter(), len(transcripts) // READINGS
    async with asyncio.timeout(TIME_LIMIT_S):
        for played in range(share, len(transcripts) + 1, share):
            await asyncio.gather(*map(one, range(played - share, played)))
            mebibytes = server.memory_info().rss / 2**20
            print(
                f"{played:8} {mebibytes:4.0f} {server.num_threads():8} {perf_counter() - began:8.1f}",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env", nargs="?", default="shipment")
    parser.add_argument("--episodes", type=int, default=1000)
    arguments = parser.parse_args()
    if not READINGS * CLIENTS <= arguments.episodes <= 10_000:
        parser.error(f"--episodes must be from {READINGS * CLIENTS} to 10000")
    environment = get_environment(arguments.env)
    tasks = [environment.task(environment.tiers[0], "train", 0, seed) for seed in range(arguments.episodes)]
    problems = [Problem(environment, task, environment.modes[0], Prompt(style="full")) for task in tasks]
    transcripts = play(problems, environment.policies["random"])
    command = [Path(sys.executable).with_name("dispatchlab"), "serve", arguments.env, "--port", "0"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            asyncio.run(measure(server.stderr.readline().split()[-1], server, transcripts))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
