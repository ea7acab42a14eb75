"""The card of an exported model."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import ModelCardData
from pydantic import ValidationError

from dispatchlab.config import Source
from dispatchlab.files import parse_yaml_mapping, read_text
from dispatchlab.integrations.export_source import ExportSource, Training
from dispatchlab.integrations.model_usage import Contents, code, usage
from dispatchlab.runs import RunFolder
from dispatchlab.stage import BASE, Stage
from dispatchlab.stage_config import StageConfig

CARD_FILE = "README.md"
_TASKS_KEY = "dispatchlab_tasks"
_SCORES, _TERMS = "## Scores", "## Data and licences"
_OUR_CARD = re.compile(
    r"\s*---\s+(?P<header>.*?)\n---\s+#\s(?P<title>[^\n]+)"
    r".*\n##\sScores\s(?P<scores>.*)\n##\sData\sand\slicences\s(?P<terms>.*)",
    re.DOTALL,
)
_UNKNOWN_START = "It began from an earlier adapter, whose training data is unknown; its terms apply too."
_BASE_TERMS = "The base model's licence applies."


@dataclass(frozen=True)
class _History:
    title: str = "A fine-tuned model"
    tasks: Source | None = None
    """One kind that it was trained on."""
    scores: str = "None came with the adapter. `dispatchlab eval ENV --policy model:FOLDER` measures them."
    terms: str = f"The adapter's training data is unknown; its terms apply.\n{_BASE_TERMS}"


def model_card(source: ExportSource, contents: Contents, note: Callable[[str], None]) -> str:
    history = _history_in_run(source.training) if source.training else _history_in_card(source.adapter, note)
    header = ModelCardData(
        base_model=contents.model if contents.on_hub else None,
        library_name="transformers" if contents.merged else "peft",
        pipeline_tag="text-generation",
        tags=["dispatchlab", "grpo", "logistics"],
    )
    if history.tasks:
        header[_TASKS_KEY] = history.tasks.model_dump(mode="json", exclude={"share"}, exclude_defaults=True)
    summary = f"{code(contents.public_name)}, fine-tuned."
    if source.training:
        config = source.training.config
        summary = (
            f"{code(contents.public_name)}, trained with dispatchlab on the curriculum "
            f"{code(config.curriculum.name)}, with LoRA of rank {config.profile.lora_rank}. "
            "It has seen only dispatchlab's prompts for these tasks."
        )
    paragraphs = [
        f"---\n{header.to_yaml()}\n---",
        f"# {history.title}",
        f"{summary} The adapter {'is merged in' if contents.merged else 'is not merged in'}.",
        *usage(contents, source.prompt, history.tasks),
        *(_SCORES, history.scores, _TERMS, history.terms),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _history_in_card(adapter: Path, note: Callable[[str], None]) -> _History:
    """An adapter that was exported before passes on its scores, and above all its data's licence."""
    path = adapter / CARD_FILE
    if not path.is_file():
        return _History()
    if not (card := _OUR_CARD.match(read_text(path))):
        note(f"{path} is not laid out as `export` writes a card. Copy any licence in it to the new card.")
        return _History()
    tasks = None
    with suppress(ValidationError):  # an older card names none, and a plug-in may not be installed here
        header = parse_yaml_mapping(card["header"], str(path), "its header")
        tasks = Source.model_validate(header.get(_TASKS_KEY))
    return _History(card["title"].strip(), tasks, card["scores"].strip(), card["terms"].strip())


def _history_in_run(training: Training) -> _History:
    config, lineage = training.config, _lineage(training.run, training.config)
    terms = dict.fromkeys(line for each in lineage for line in _data(each))
    if lineage[0].parent != BASE.name:
        terms[_UNKNOWN_START] = None
    return _History(
        f"{config.curriculum.name}, after {training.moment}",
        (config.curriculum.sources(config.stage) or config.curriculum.val)[0],
        _scores(training, [BASE, *(each.stage for each in lineage)]),
        "\n".join([*terms, _BASE_TERMS]),
    )


def _scores(training: Training, stages: list[Stage]) -> str:
    lines = [
        "Greedy play on val tasks that it was not trained on, measured before the export. "
        "1 is as good as the reference solver.\n",
        "| Tasks | Stage | Steps | Score | 95% interval | Episodes |\n|---|---|---|---|---|---|",
    ]
    results = {stage: training.run.stage(stage).stored_result() for stage in stages}
    for stage, result in (results | {training.config.stage: training.result}).items():
        if result:
            for label, val in result.val.items():
                figures = (
                    result.steps,
                    f"{val.score:.2f}",
                    "{:.2f} to {:.2f}".format(*val.ci95),
                    val.episodes,
                )
                lines.append(f"| {' | '.join(map(str, (code(label), stage, *figures)))} |")
    if training.is_best:
        lines.append(f"\n{training.moment.capitalize()} was picked by this score, which flatters it.")
    elif training.result is None:
        lines.append(f"\nThese weights, after {training.moment}, have not been scored.")
    return "\n".join(lines)


def _lineage(run: RunFolder, config: StageConfig) -> list[StageConfig]:
    """The stages that its weights grew from, as far back as this run holds them."""
    stage = Stage.named(config.parent)
    parent = run.stage(stage).config() if stage and BASE < stage < config.stage else None
    return [*(_lineage(run, parent) if parent else []), config]


def _data(config: StageConfig) -> list[str]:
    if config.transcripts and not config.stage.is_phase:
        name = code(Path(config.transcripts.source).name)
        return [f"It imitated the transcripts in {name}; their owner's terms apply."]
    if config.tasks is None:
        return ["It was trained on synthetic tasks from dispatchlab's generators."]
    terms = config.tasks.notices or ["They state no licence; their owner's terms apply."]
    return [f"It was trained on the tasks in {code(Path(config.tasks.source).name)}.", *terms]
