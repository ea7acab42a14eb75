"""A simulation played in text: replies in, observations out, and a record of how well each turn was written."""

from dataclasses import dataclass

from dispatchlab.envs.shipment import prompts, scoring
from dispatchlab.envs.shipment.actions import (
    Action,
    Communicate,
    EndTurn,
    Escalate,
    GetStatus,
    Malformed,
    Reroute,
    SetPriority,
    parse_reply,
)
from dispatchlab.envs.shipment.rules.network import Network
from dispatchlab.envs.shipment.rules.simulation import Move, Simulation
from dispatchlab.envs.shipment.rules.visibility import Visibility, View
from dispatchlab.envs.shipment.task import ShipmentTask
from dispatchlab.envs.transcript import Facts, Fault, Message, TurnForm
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
        self._moves: list[Move] = []
        """Those of the present reply."""
        self._forms: list[TurnForm] = []
        self._faults: list[Fault] = []

    def opening(self) -> list[Message]:
        rules, briefing = prompts.rules(self._simulation.task, self._one_shot), prompts.briefing(self._simulation)
        if self._one_shot:
            briefing = "\n".join([briefing, "Routes", *prompts.status(self._simulation.network, one_shot=True)])
        return [Message(role="system", content=rules), Message(role="user", content=briefing)]

    def view(self) -> View:
        return self._visibility.view(self._turn.replies, self._one_shot)

    def step(self, reply: str) -> str | None:
        if self._simulation.over:
            return None
        parsed, turn, status_was_known = parse_reply(reply), self._turn, self._visibility.status_known
        turn.replies += 1
        turn.syntax = min(turn.syntax, parsed.syntax)
        self._faults += [Fault.DUPLICATE_END_TURN] * (parsed.end_turns - 1)
        lines, actions_before, before = [], turn.actions, self._simulation.network
        for action in parsed.actions[: self._action_cap - turn.actions]:
            # A reroute in the same reply as the status call was written without reading the answer.
            too_early = isinstance(action, Reroute) or (
                turn.actions == 0 and not isinstance(action, GetStatus)
            )
            turn.opened &= status_was_known or not too_early
            turn.actions += 1
            lines += self._run(action)
            if turn.closed:
                break
        lines += self._results_of_moves(before)
        turn.concise &= parsed.concise and turn.actions - actions_before == len(parsed.actions)
        if turn.closed or turn.actions == self._action_cap or self._one_shot:
            lines += self._end_turn()
        return None if self._simulation.over else "\n".join(lines) or "Done"

    def play_out(self) -> tuple[Simulation, Visibility]:
        """Plays whatever is left idle."""
        while not self._simulation.over:
            self._end_turn()
        return self._simulation, self._visibility

    def finish(self) -> Facts:
        simulation, _ = self.play_out()
        return Facts(
            outcome=scoring.outcome(simulation),
            forms=tuple(self._forms),
            faults=(*self._faults, *simulation.faults),
            progress=scoring.progress(simulation),
            customers={key: simulation.last_messages.get(key) for key in sorted(simulation.affected)},
            turns=simulation.task.turns,
            items=len(simulation.task.shipments),
        )

    def _run(self, action: Action | Malformed) -> list[str]:
        match action:
            case Malformed(problem):
                return [f"Error: {problem}"]
            case GetStatus(region=region):
                return self._read_status(region)
            case Reroute() | SetPriority() | Escalate():
                return self._move(action)
            case Communicate():
                refusal = self._simulation.communicate(action)
                return [f"Error: {refusal}"] if refusal else []
            case EndTurn():
                self._turn.closed = True
                return []

    def _read_status(self, asked: str | None) -> list[str]:
        visibility, regions = self._visibility, self._simulation.task.regions
        if self._turn.status_calls:
            self._faults.append(Fault.REPEATED_STATUS)
        region = None
        if regions:
            region = (visibility.region or regions[0]) if asked is None else asked
            if visibility.status_known and region != visibility.region:
                return ["Error: one region a turn"]
            if region not in regions:
                self._faults.append(Fault.NO_EFFECT)
                return [f"Error: the regions are {', '.join(regions)}"]
        self._turn.status_calls += 1
        network, _ = visibility.look(region)
        last_seen, self._last_status[region] = self._last_status.get(region), network
        return prompts.status(network, last_seen)

    def _move(self, move: Move) -> list[str]:
        if refusal := self._simulation.move(move):
            return [f"Error: {refusal}"]
        if isinstance(move, Escalate):
            return [f"{move.shipment_id} escalated"]
        self._moves.append(move)
        return []

    def _results_of_moves(self, before: Network) -> list[str]:
        moves, self._moves = self._moves, []
        rerouted = {move.shipment_id for move in moves if isinstance(move, Reroute)}
        return prompts.after_moves(self._simulation, before, rerouted, self._visibility.region) if moves else []

    def _end_turn(self) -> list[str]:
        turn, simulation = self._turn, self._simulation
        if turn.replies:
            self._forms.append(TurnForm(turn.syntax, turn.concise, turn.opened, turn.closed))
        self._turn = _Turn()
        before, affected_before = simulation.network, simulation.affected
        self._visibility.end_turn()
        return prompts.new_turn(simulation, before, affected_before)
