"""Shipment crises: reroute delayed freight, decide what comes first, and tell customers the truth."""

from collections.abc import Sequence
from random import Random
from types import MappingProxyType
from typing import TYPE_CHECKING

from dispatchlab.envs.base import Environment, Policy, Script
from dispatchlab.envs.shipment.actions import (
    Action,
    Communicate,
    EndTurn,
    Escalate,
    GetStatus,
    Reroute,
    SetPriority,
)
from dispatchlab.envs.shipment.aliases import start_episode
from dispatchlab.envs.shipment.episode import ShipmentEpisode
from dispatchlab.envs.shipment.generators.named import NAMED
from dispatchlab.envs.shipment.generators.named_crises import NAMED_CRISES
from dispatchlab.envs.shipment.generators.tiers import TIERS, generate_task
from dispatchlab.envs.shipment.players.baselines import BASELINES
from dispatchlab.envs.shipment.players.exploits import EXPLOITS
from dispatchlab.envs.shipment.players.first_fit import first_fit, first_fit_exploring, first_fit_varied
from dispatchlab.envs.shipment.players.naive import finish_turn, naive
from dispatchlab.envs.shipment.players.policies import clumsy, idle, random_play, reference, scripted
from dispatchlab.envs.shipment.task import ShipmentTask

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "Action",
    "Communicate",
    "EndTurn",
    "Escalate",
    "GetStatus",
    "Reroute",
    "SetPriority",
    "ShipmentEnvironment",
]


class ShipmentEnvironment(Environment[ShipmentTask]):
    """Reroute delayed freight over several turns, and tell its customers. See docs/shipment.md."""

    name = "shipment"
    task_type = ShipmentTask
    modes = ("turns", "one_shot")
    tiers = tuple(TIERS)
    policies = MappingProxyType(
        {
            "reference": scripted(reference),
            "idle": scripted(idle),
            "random": scripted(random_play),
            "first_fit": Script(first_fit),
            "first_fit_exploring": Script(first_fit_exploring),
            "first_fit_varied": Script(first_fit_varied),
            "naive": Script(naive),
            "finish_turn": Script(finish_turn),
            **BASELINES,
        }
    )
    exploits = EXPLOITS
    learner = scripted(clumsy)

    def start(self, task: ShipmentTask, mode: str) -> ShipmentEpisode:
        return start_episode(task, one_shot=mode == "one_shot")

    def generate(self, tier: str, task_id: str, random: Random) -> ShipmentTask:
        return generate_task(tier, task_id, random)

    def teacher(self, task: ShipmentTask) -> Policy:
        """`first_fit` knows none of the rules of the larger crises."""
        larger = task.regions or task.forecast_turns or task.has_legs
        return self.policies["reference" if larger else "first_fit"]

    def draw(self, figure: "Figure", task: ShipmentTask, replies: Sequence[str], mode: str) -> None:
        from dispatchlab.envs.shipment.drawing.episode import draw_episode

        episode = self.start(task, mode)
        for reply in replies:
            episode.step(reply)
        draw_episode(figure, *episode.play_out())

    def doubts(self, task: ShipmentTask) -> list[str]:
        return [
            f"no shipment can use {name!r}; did you mean {meant!r}?"
            for name, meant in task.misspelt_lanes().items()
        ]

    def named(self, tier: str) -> ShipmentTask:
        return (NAMED | NAMED_CRISES)[self.resolve_tier(tier)]
