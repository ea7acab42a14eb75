"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

MOST_TASKS = 1_000_000

Env = Annotated[str, Argument(metavar="ENV", help="shipment or pack_route.")]
Tasks = Annotated[str, Argument(metavar="TASKS", help="A JSONL file, or HUB_ID[:CONFIG[:SPLIT]].")]
Output = Annotated[Path, Option("--output", "-o", dir_okay=False, readable=False, help="The file to write.")]
Mode = Annotated[str | None, Option(help="One of the environment's ways to play.")]
PolicyName = Annotated[
    str, Option("--policy", help="reference, idle, random, a baseline's name, or model:HUB_ID|PATH|RUN_DIR.")
]
Named = Annotated[bool, Option("--named", help="The tier's one fixed scenario.")]
Seed = Annotated[int, Option(help="Another seed generates other tasks.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object, with every episode.")]
ReplyTokens = Annotated[
    int | None, Option(min=1, help="A model's longest reply. By default, twice the reference's longest.")
]
