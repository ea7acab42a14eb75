"""What is exported: an adapter, and what its run or its own folder knows about it."""

from dataclasses import dataclass
from pathlib import Path

from dispatchlab.adapters import ADAPTER_FILES, recorded_prompt
from dispatchlab.envs import Prompt
from dispatchlab.errors import InputError, unknown
from dispatchlab.runs import BEST, RunFolder, StageFolder, StageResult, stage_config_in
from dispatchlab.stage import BASE
from dispatchlab.stage_config import StageConfig


@dataclass(frozen=True)
class Training:
    run: RunFolder
    config: StageConfig
    result: StageResult | None
    """Of these very weights. A checkpoint has none."""
    moment: str
    """Such as `phase2`, or `step 40 of phase2`."""
    is_best: bool = False


@dataclass(frozen=True)
class ExportSource:
    adapter: Path
    training: Training | None
    """`None` for an adapter outside any run."""

    @property
    def prompt(self) -> Prompt:
        """Before prompts were recorded, all were terse."""
        if self.training:
            return self.training.config.prompt
        return recorded_prompt(self.adapter) or Prompt(style="terse")


def find_source(path: Path, stage: str | None, best: bool) -> ExportSource:
    """`path` is a run, one of its stages, `best` after either, or any folder with an adapter in it."""
    if path.name == BEST and not path.exists():
        path, best = path.parent, True
    if (path / ADAPTER_FILES[0]).is_file():
        if stage is not None or best:
            raise InputError(f"{path}: is one adapter, and --stage and --best choose among those of a run")
        return ExportSource(path, _training_of(path.resolve()))
    if config := stage_config_in(path.resolve()):
        if stage not in (None, config.stage.name):
            raise InputError(f"{path}: is the folder of {config.stage}; for --stage, name its run's folder")
        path, stage = path.resolve().parent, config.stage.name
    return _choose_in(RunFolder(path), stage, best)


def _choose_in(run: RunFolder, stage: str | None, best: bool) -> ExportSource:
    if not any((run.stage(each).path / "config.json").is_file() for each in run.stages()):
        raise InputError(
            f"{run.path}: is not a run folder, since no stage in it has a config.json, "
            f"and no adapter, since it has no {ADAPTER_FILES[0]}"
        )
    trained = {each.name: run.stage(each) for each in run.stages() if each != BASE}
    if best:
        ready = {name: kept[1] for name, folder in trained.items() if (kept := folder.best())}
        if not ready:
            raise InputError(f"{run.path}: no phase has kept a best checkpoint; train with --set val_steps=N")
    else:
        ready = {name: folder.adapter for name, folder in trained.items() if folder.stored_result()}
        if not ready:
            raise InputError(f"{run.path}: no stage has finished training yet, so there is no adapter")
    if stage is not None and stage not in ready:
        kind = "stage with a best checkpoint" if best else "finished stage"
        raise InputError(f"--stage: {unknown(kind, stage, ready)}")
    adapter = ready[stage or list(ready)[-1]]
    if not (adapter / ADAPTER_FILES[0]).is_file():
        raise InputError(f"{adapter}: is missing; choose another --stage")
    if (training := _training_of(adapter)) is None:
        raise InputError(f"{run.path}: the stage's config.json is missing")
    return ExportSource(adapter, training)


def _training_of(adapter: Path) -> Training | None:
    folder = StageFolder(adapter.parent)
    if (config := stage_config_in(folder.path)) is None:
        return None
    run, stage = RunFolder(folder.path.parent), config.stage
    if adapter == folder.adapter:
        return Training(run, config, folder.stored_result(), stage.name)
    if (best := folder.best()) and adapter == best[1]:
        result = StageResult(steps=best[0].step, val=best[0].val)
        return Training(run, config, result, f"step {result.steps} of {stage}", is_best=True)
    if (step := adapter.name.removeprefix("checkpoint-")).isdecimal():
        return Training(run, config, None, f"step {step} of {stage}")
    return None
