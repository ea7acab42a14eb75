"""Dispatching a day: a policy plays it part by part, and what passes its check becomes the plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count

from dispatchlab.envs.base import Policy, Problem, Prompt, Situation
from dispatchlab.envs.clock import format_time
from dispatchlab.envs.loop import play
from dispatchlab.envs.shipment import ShipmentEnvironment
from dispatchlab.envs.shipment.actions import Communicate
from dispatchlab.envs.shipment.dispatch.checking import Draft
from dispatchlab.envs.shipment.dispatch.day import Day
from dispatchlab.envs.shipment.dispatch.plan import Plan
from dispatchlab.envs.shipment.dispatch.showing import Staging
from dispatchlab.envs.shipment.players.messages import apology
from dispatchlab.envs.shipment.rules.network import Network
from dispatchlab.envs.shipment.rules.visibility import View
from dispatchlab.envs.shipment.solvers.search import best_moves
from dispatchlab.envs.shipment.task import ShipmentTask
from dispatchlab.envs.transcript import ActionResult

_SHIPMENT = ShipmentEnvironment()


def solve(day: Day) -> Draft:
    """The solver's moves for the whole day at once, and a message from a template for each customer."""
    draft = Draft(day)
    simulation = draft.simulation
    if day.late:
        draft.offer(map(ActionResult, best_moves(simulation.network, simulation.idle)))
    network = simulation.network
    for key, load in network.loads.items():
        text = apology(
            " and ".join(simulation.task.causes(load.booking)), format_time(network.eta(load), network.now)
        )
        draft.offer([ActionResult(Communicate(shipment_id=key, message=text))])
    return draft


def opening_problems(day: Day, staging: Staging) -> list[Problem]:
    """Each part of the day as it would be shown before any move. They tell how many tokens a model needs."""
    network = Draft(day).simulation.network
    groups = chain.from_iterable(day.split(day.late, staging.most_shipments, staging.most_lanes))
    scenes = (staging.scene(day, group, network, number) for number, group in enumerate(groups, start=1))
    return [Problem(_SHIPMENT, scene.task, "turns") for scene in scenes]


def consult(
    draft: Draft, policy: Policy, prompt: Prompt, staging: Staging, batch_size: int = 16
) -> Iterator[list[ShipmentTask]]:
    """Have a policy fill the draft, and yield each batch of tasks once it is played.

    Each task has the room that the checked moves before it have left.
    """
    day, numbers = draft.day, count(1)
    for groups in day.split(day.late, staging.most_shipments, staging.most_lanes):
        for start in range(0, len(groups), batch_size):
            batch = groups[start : start + batch_size]
            scenes = [staging.scene(day, group, draft.simulation.network, next(numbers)) for group in batch]
            problems = [Problem(_SHIPMENT, scene.task, "turns", prompt) for scene in scenes]
            for scene, transcript in zip(scenes, play(problems, _WhileThereIsWork(policy)), strict=True):
                draft.offer(map(scene.in_own_words, chain.from_iterable(transcript.actions)))
            yield [scene.task for scene in scenes]


def conclude(day: Day, policy_name: str, draft: Draft | None = None) -> Plan:
    """Judge a draft's messages, and set it beside the solver's. With no draft, the plan is the solver's."""
    idle, solver = Draft(day), solve(day)
    solver_told = solver.close()
    draft, told = (solver, solver_told) if draft is None else (draft, draft.close())
    scale = idle.raw_score([]), solver.raw_score(solver_told)
    return Plan(
        policy=policy_name,
        now=day.now,
        actions=tuple(draft.moves),
        messages=tuple(told),
        flags=tuple(draft.flags),
        shipments=tuple(draft.arrivals()),
        standing=draft.standing(told, *scale),
        solver=solver.standing(solver_told, *scale),
        idle=idle.standing([], *scale),
        notes=day.notes,
    )


@dataclass
class _WhileThereIsWork:
    """Gives a policy another turn only if its last one changed something, and left something to do."""

    policy: Policy
    _turn_began: dict[int, View] = field(default_factory=dict)
    _last_seen: dict[int, Network] = field(default_factory=dict)

    def reply(self, situations: Sequence[Situation[View]]) -> list[str | None]:
        self._last_seen |= {each.slot: each.view.networks[0] for each in situations if each.view.networks}
        asked = [each for each in situations if each.view.replies_this_turn or self._begins_turn(each)]
        answers = self.policy.reply(asked) if asked else ()
        replies = {each.slot: answer for each, answer in zip(asked, answers, strict=True)}
        return [replies.get(each.slot) for each in situations]

    def _begins_turn(self, situation: Situation[View]) -> bool:
        view, before = situation.view, self._turn_began.get(situation.slot)
        self._turn_began[situation.slot] = view
        if before and (before.loads, before.told) == (view.loads, view.told):
            return False
        if any(view.told.get(key) != each.eta for key, each in view.shipments.items()):
            return True
        network = self._last_seen.get(situation.slot)
        return network is None or any(
            network.held(load) and not network.stranded(load) for load in view.loads
        )
