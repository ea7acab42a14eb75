"""The figures on the progress bar. One step has too few tasks to say anything, so each is a recent mean."""

from statistics import fmean

from dispatchlab.stage_config import StageConfig
from dispatchlab.train.step.advice import History

_STEPS = 10


def recent_figures(history: History, config: StageConfig) -> str:
    """From the trainer's log, which a checkpoint keeps, so that a resumed run shows the same."""
    if not config.stage.is_phase:
        return _means(history[-_STEPS:], {"loss": "loss"})
    # A batch's later iterations have no rewards of their own.
    rows = [row for row in history[-_STEPS * config.iterations :] if "reward" in row]
    own_play = {"score": "episodes/score"}
    if any(row.get("cut_off") for row in rows):
        own_play["cut off"] = "cut_off"
    rewards = {name: f"rewards/{name}/mean" for name in config.phase.rewards.by_name()}
    if config.phase.credit == "episode":
        return _means(rows, own_play | rewards)
    return f"{_means(rows, own_play)}  with the critic: {_means(rows, rewards)}".lstrip()


def _means(rows: History, keys: dict[str, str]) -> str:
    """A figure that no row has is left out."""
    values = {name: [row[key] for row in rows if row.get(key) is not None] for name, key in keys.items()}
    return "  ".join(f"{name} {fmean(each):z.2f}" for name, each in values.items() if each)
