"""The card of an exported model."""

import re
from pathlib import Path

from huggingface_hub import ModelCardData

from dispatchlab.runs import BestCheckpoint, RunFolder, StageResult
from dispatchlab.stage import BASE, Stage
from dispatchlab.stage_config import StageConfig

_UNKNOWN_START = "It began from an earlier adapter, whose training data is unknown; its terms apply too."


def model_card(run: RunFolder, config: StageConfig, merged: bool, best: BestCheckpoint | None = None) -> str:
    model = config.profile.model
    on_hub = not Path(model).is_absolute()  # a local path is nobody else's business
    header = ModelCardData(
        base_model=model if on_hub else None,
        library_name="transformers" if merged else "peft",
        pipeline_tag="text-generation",
        tags=["dispatchlab", "grpo", "logistics"],
    )
    lines = [
        f"---\n{header.to_yaml()}\n---\n",
        f"# {config.curriculum.name}, after {config.stage}\n",
        f"{_code(model if on_hub else Path(model).name)}, trained with dispatchlab on the curriculum "
        f"{_code(config.curriculum.name)}. Its LoRA adapter of rank {config.profile.lora_rank} "
        f"{'is merged in' if merged else 'is all that this folder holds'}. "
        "It has seen only dispatchlab's prompts for these tasks.\n",
        "## Scores\n",
        "Greedy play on val tasks that it was not trained on, measured before the export. "
        "1 is as good as the reference solver.\n",
        "| Tasks | Stage | Steps | Score | 95% interval | Episodes |\n|---|---|---|---|---|---|",
    ]
    lineage = _lineage(run, config)
    for stage in (BASE, *(each.stage for each in lineage)):
        result = run.stage(stage).stored_result()
        if best and stage == config.stage:
            result = StageResult(steps=best.step, val=best.val)
        if result:
            for label, val in result.val.items():
                figures = (
                    result.steps,
                    f"{val.score:.2f}",
                    "{:.2f} to {:.2f}".format(*val.ci95),
                    val.episodes,
                )
                lines.append(f"| {' | '.join(map(str, (_code(label), stage, *figures)))} |")
    if best:
        lines.append(f"\nStep {best.step} of {config.stage} was picked by this score, which flatters it.")
    terms = dict.fromkeys(line for each in lineage for line in _data(each))
    if lineage[0].parent != BASE.name:
        terms[_UNKNOWN_START] = None
    return "\n".join([*lines, "\n## Data and licences\n", *terms, "The base model's licence applies.\n"])


def _lineage(run: RunFolder, config: StageConfig) -> list[StageConfig]:
    """The stages that its weights grew from, as far back as this run holds them."""
    stage = Stage.named(config.parent)
    parent = run.stage(stage).config() if stage and BASE < stage < config.stage else None
    return [*(_lineage(run, parent) if parent else []), config]


def _data(config: StageConfig) -> list[str]:
    if config.transcripts and not config.stage.is_phase:
        name = _code(Path(config.transcripts.source).name)
        return [f"It imitated the transcripts in {name}; their owner's terms apply."]
    if config.tasks is None:
        return ["It was trained on synthetic tasks from dispatchlab's generators."]
    terms = config.tasks.notices or ["They state no licence; their owner's terms apply."]
    return [f"It was trained on the tasks in {_code(Path(config.tasks.source).name)}.", *terms]


def _code(text: str) -> str:
    return "`" + re.sub(r"[^\w .:/+-]", "_", text) + "`"
