"""The `serve` command."""

from typing import Annotated

from typer import Option

from dispatchlab.cli.options import Env, RulesFile, open_environment
from dispatchlab.cli.output import note
from dispatchlab.cli.task_sources import load
from dispatchlab.envs.base import PromptStyle
from dispatchlab.errors import InputError
from dispatchlab.extras import require_extra


def serve(
    env: Env,
    port: Annotated[int, Option(min=0, max=65_535, help="0 picks a free one.")] = 8000,
    host: Annotated[str, Option(help="Anyone who can reach this address can play.")] = "127.0.0.1",
    max_clients: Annotated[int, Option(min=1, max=4096, help="Further ones are refused.")] = 128,
    tasks: Annotated[
        str | None, Option(help="Serve this file, or HUB_ID[:CONFIG[:SPLIT]], and generate nothing.")
    ] = None,
    prompt: Annotated[PromptStyle, Option(help="For a reset that names none.")] = "full",
    rules: RulesFile = None,
) -> None:
    """Serve an environment to OpenEnv clients."""
    environment = open_environment(env, rules)
    require_extra("openenv", "Serving")
    if tasks is None and not environment.tiers:
        raise InputError(f"{env} has no task generator; name a file of tasks with --tasks")
    fixed_tasks = [] if tasks is None else load(environment, tasks, "train")

    from dispatchlab.integrations.openenv.server import build_server, listen

    with listen(host, port) as listener:
        server = build_server(environment, fixed_tasks, max_clients, prompt)
        address = f"[{host}]" if ":" in host else host
        note(f"Serving {env} at http://{address}:{listener.getsockname()[1]}")
        server.run([listener])
