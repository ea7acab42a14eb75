"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dispatchlab.envs import Environment, get_environment
from dispatchlab.envs.base import PromptStyle
from dispatchlab.errors import InputError
from dispatchlab.files import parse_yaml_mapping, read_text, validate
from dispatchlab.rewards import ALL_REWARDS, Communication, Rewards
from dispatchlab.rewards.model_judge import ModelJudge

MOST_TASKS = 1_000_000

Env = Annotated[str, Argument(metavar="ENV", help="shipment, pack_route or courier.")]
Tasks = Annotated[str, Argument(metavar="TASKS", help="A file of tasks, or HUB_ID[:CONFIG[:SPLIT]].")]
Output = Annotated[Path, Option("--output", "-o", dir_okay=False, readable=False, help="The file to write.")]
Mode = Annotated[str | None, Option(help="One of the environment's ways to play.")]
POLICY_HELP = "reference, idle, random, a baseline's name, model:HUB_ID|PATH|RUN_DIR, or openai:MODEL."
NOT_IN_ALL = "For pack_route, all leaves out windows, fleet, full_day and news."
BaseUrl = Annotated[
    str | None, Option(metavar="URL", help="For openai:MODEL. Its key is read from OPENAI_API_KEY.")
]
Concurrency = Annotated[int, Option(min=1, max=256, help="Requests to the server at a time.")]
Retries = Annotated[int, Option(min=0, max=20, help="Further tries of a request that failed.")]
Timeout = Annotated[int, Option(min=1, max=86_400, metavar="SECONDS", help="For each try.")]
Style = Annotated[
    PromptStyle | None,
    Option("--prompt", help="By default the one that a model was trained on, and else the full one."),
]
JudgeModel = Annotated[
    str | None,
    Option(
        metavar="MODEL", help="A model to judge messages for the communication reward. Needs --judge-url."
    ),
]
JudgeUrl = Annotated[
    str | None,
    Option(metavar="URL", help="Its server. The key is DISPATCHLAB_JUDGE_API_KEY, or else OPENAI_API_KEY."),
]
CurriculumName = Annotated[str, Option(metavar="NAME|FILE", help="What to learn.")]
ProfileName = Annotated[
    str | None,
    Option(metavar="NAME|FILE", help="What to learn on: cpu, colab or gpu. The hardware picks one."),
]
ModelName = Annotated[str | None, Option(metavar="HUB_ID|PATH", help="In place of the profile's model.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key of the curriculum or profile.")
]
Named = Annotated[bool, Option("--named", help="The tier's one fixed scenario.")]
Seed = Annotated[int, Option(help="Another seed generates other tasks.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object, with every episode.")]
ReplyTokens = Annotated[
    int | None, Option(min=1, help="A model's longest reply. By default, twice the teacher's longest.")
]
RulesFile = Annotated[
    Path | None, Option("--rules", metavar="FILE", help="courier: YAML or JSON that changes its rules.")
]
Seeds = Annotated[
    int | None, Option(metavar="N", help="courier: score by the mean of N seeded runs, not the exact one.")
]


def open_environment(name: str, rules: Path | None, seeds: int | None = None) -> Environment[Any]:
    environment = get_environment(name)
    if rules is not None:
        changes = parse_yaml_mapping(read_text(rules), str(rules), "the rules")
        environment = environment.with_rules(changes, str(rules))
    return environment if seeds is None else environment.with_rules({"seeds": seeds}, "--seeds")


def rewards_with_judge(model: str | None, url: str | None, retries: int, timeout: int) -> Rewards:
    if model is None and url is None:
        return ALL_REWARDS
    if not model or not url:
        raise InputError("--judge-model and --judge-url go together")
    settings = {"model": model, "base_url": url, "retries": retries, "timeout": timeout}
    judge = validate(ModelJudge, settings, "--judge-url")
    return ALL_REWARDS.model_copy(update={"communication": Communication(judge=judge)})
