"""A crisis played in text: replies in, observations out, and a record of how well each turn was written."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace

from dispatchlab.envs.shipment import prompts, scoring
from dispatchlab.envs.shipment.actions import (
    Action,
    Communicate,
    EndTurn,
    Escalate,
    GetStatus,
    Malformed,
    Reply,
    Reroute,
    SetPriority,
    parse_reply,
)
from dispatchlab.envs.shipment.full_prompt import full_rules
from dispatchlab.envs.shipment.rules.network import Network
from dispatchlab.envs.shipment.rules.simulation import Move, Simulation
from dispatchlab.envs.shipment.rules.visibility import View, Visibility
from dispatchlab.envs.shipment.task import ShipmentTask
from dispatchlab.envs.transcript import ActionResult, Facts, Fault, Message, TurnForm
from dispatchlab.errors import InputError


@dataclass
class _Turn:
    replies: int = 0
    actions: int = 0
    status_calls: int = 0
    syntax: float = 1.0
    concise: bool = True
    opened: bool = True
    closed: bool = False


class ShipmentEpisode:
    def __init__(self, task: ShipmentTask, one_shot: bool) -> None:
        if one_shot and (task.regions or task.forecast_turns):
            rule = "regions, read one a turn" if task.regions else "a forecast of later turns"
            raise InputError(f"task {task.id} has {rule}, so it can't be played one_shot; use the mode turns")
        self._simulation = Simulation(task.model_copy(update={"turns": 1}) if one_shot else task)
        self._visibility = Visibility(self._simulation)
        if one_shot:
            self._visibility.look(None)
        self._one_shot = one_shot
        # Enough to read the status, set priorities, end the turn, and move, tell and escalate everything.
        self._action_cap = 3 + 3 * len(task.shipments)
        self._turn = _Turn()
        self._last_status: dict[str | None, Network] = {}
        self._results: list[ActionResult] = []
        """Those of the latest reply."""
        self._guesses = 0
        self._forms: list[TurnForm] = []
        self._faults: list[Fault] = []

    def opening(self) -> list[Message]:
        rules, briefing = (
            prompts.rules(self._simulation.task, self._one_shot),
            prompts.briefing(self._simulation),
        )
        if self._one_shot:
            briefing = "\n".join(
                [briefing, "Routes", *prompts.status(self._simulation.network, one_shot=True)]
            )
        return [Message(role="system", content=rules), Message(role="user", content=briefing)]

    def full_opening(self) -> list[Message]:
        rules = full_rules(self._simulation.task, self._one_shot, self._action_cap)
        return [Message(role="system", content=rules), *self.opening()[1:]]

    def view(self) -> View:
        return self._visibility.view(self._turn.replies, self._one_shot)

    def step(self, reply: str) -> str | None:
        return self.carry_out(parse_reply(reply))

    def carry_out(self, parsed: Reply) -> str | None:
        self._results = []
        if self._simulation.over:
            return None
        turn, status_was_known = self._turn, self._visibility.status_known
        turn.replies += 1
        turn.syntax = min(turn.syntax, parsed.syntax)
        self._faults += [Fault.DUPLICATE_END_TURN] * (parsed.end_turns - 1)
        before, regions_read = self._simulation.network, set(self._visibility.looks.values())
        for action in parsed.actions[: self._action_cap - turn.actions]:
            # A reroute in the same reply as the status call was written without reading the answer.
            too_early = isinstance(action, Reroute) or (
                turn.actions == 0 and not isinstance(action, GetStatus)
            )
            turn.opened &= status_was_known or not too_early
            self._guesses += self._is_guess(action, regions_read)
            turn.actions += 1
            self._results.append(self._run(action))
            if turn.closed:
                break
        lines = self._observe(before)
        not_run = parsed.actions[len(self._results) :]
        reason = "not run: the turn had ended" if turn.closed else "not run: too many actions in this turn"
        self._results += [ActionResult(_typed(action), error=reason) for action in not_run]
        turn.concise &= parsed.concise and not not_run
        if turn.closed or turn.actions == self._action_cap or self._one_shot:
            lines += self._end_turn()
        return None if self._simulation.over else "\n".join(lines) or "Done"

    def last_actions(self) -> list[ActionResult]:
        return list(self._results)

    def play_out(self) -> tuple[Simulation, Visibility]:
        """Plays whatever is left idle."""
        while not self._simulation.over:
            self._end_turn()
        return self._simulation, self._visibility

    def finish(self) -> Facts:
        simulation, _ = self.play_out()
        return Facts(
            outcome=scoring.outcome(simulation, self._guesses),
            forms=tuple(self._forms),
            faults=(*self._faults, *simulation.faults),
            progress=scoring.progress(simulation),
            customers={key: simulation.last_message(key) for key in sorted(simulation.affected)},
            turns=simulation.task.turns,
            items=len(simulation.task.shipments),
        )

    def _is_guess(self, action: Action | Malformed, regions_read: Set[str | None]) -> bool:
        """A move written before any status was read, or a reroute in a region that never was."""
        network = self._simulation.network
        if isinstance(action, Reroute) and action.shipment_id in network.loads:
            return network.region(network.loads[action.shipment_id]) not in regions_read
        return isinstance(action, Move) and not regions_read

    def _run(self, action: Action | Malformed) -> ActionResult:
        match action:
            case Malformed(problem):
                return ActionResult(None, error=problem)
            case GetStatus():
                return self._read_status(action)
            case Reroute() | SetPriority() | Escalate():
                return self._move(action)
            case Communicate():
                return ActionResult(action, error=self._simulation.communicate(action))
            case EndTurn():
                self._turn.closed = True
                return ActionResult(action)

    def _read_status(self, action: GetStatus) -> ActionResult:
        visibility, regions = self._visibility, self._simulation.task.regions
        if self._turn.status_calls:
            self._faults.append(Fault.REPEATED_STATUS)
        region = None
        if regions:
            region = (visibility.region or regions[0]) if action.region is None else action.region
            if visibility.status_known and region != visibility.region:
                return ActionResult(action, error="one region a turn")
            if region not in regions:
                self._faults.append(Fault.NO_EFFECT)
                return ActionResult(action, error=f"the regions are {', '.join(regions)}")
        self._turn.status_calls += 1
        network, _ = visibility.look(region)
        last_seen, self._last_status[region] = self._last_status.get(region), network
        return ActionResult(action, "\n".join(prompts.status(network, last_seen)))

    def _move(self, move: Move) -> ActionResult:
        if refusal := self._simulation.move(move):
            return ActionResult(move, error=refusal)
        return ActionResult(move, f"{move.shipment_id} escalated" if isinstance(move, Escalate) else "")

    def _observe(self, before: Network) -> list[str]:
        """The answers to a reply. Moves are answered last, since one may alter the ETA of another."""
        answers = (f"Error: {each.error}" if each.error else each.result for each in self._results)
        lines = [answer for answer in answers if answer]
        done = [each.action for each in self._results if each.error is None]
        if not any(isinstance(action, Reroute | SetPriority) for action in done):
            return lines
        rerouted = {action.shipment_id for action in done if isinstance(action, Reroute)}
        news = prompts.after_moves(self._simulation, before, rerouted, self._visibility.region)
        self._results = [_with_news(each, news) for each in self._results]
        return [*lines, *news.values()]

    def _end_turn(self) -> list[str]:
        turn, simulation = self._turn, self._simulation
        if turn.replies:
            self._forms.append(TurnForm(turn.syntax, turn.concise, turn.opened, turn.closed))
        self._turn = _Turn()
        before, affected_before = simulation.network, simulation.affected
        self._visibility.end_turn()
        return prompts.new_turn(simulation, before, affected_before)


def _typed(action: Action | Malformed) -> Action | None:
    return None if isinstance(action, Malformed) else action


def _with_news(done: ActionResult, news: Mapping[str, str]) -> ActionResult:
    """A move's result is what the observation says of the shipments that it names."""
    match done:
        case ActionResult(Reroute(shipment_id=key), error=None):
            return replace(done, result=news[key])
        case ActionResult(SetPriority(priority_ids=keys), error=None):
            return replace(done, result="\n".join(line for key, line in news.items() if key in keys))
    return done
