"""A shift played in text: replies in, observations out, and a record of how well each turn was written."""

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
from dispatchlab.envs.shipment.network import Network
from dispatchlab.envs.shipment.shift import Move, Shift
from dispatchlab.envs.shipment.sight import Sight, View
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
        self._shift = Shift(task.model_copy(update={"turns": 1}) if one_shot else task)
        self._sight = Sight(self._shift)
        if one_shot:
            self._sight.look(None)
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
        rules, briefing = prompts.rules(self._shift.task, self._one_shot), prompts.briefing(self._shift)
        if self._one_shot:
            briefing = "\n".join([briefing, "Routes", *prompts.status(self._shift.network, one_shot=True)])
        return [Message(role="system", content=rules), Message(role="user", content=briefing)]

    def view(self) -> View:
        return self._sight.view(self._turn.replies, self._one_shot)

    def step(self, reply: str) -> str | None:
        if self._shift.over:
            return None
        parsed, turn, status_was_known = parse_reply(reply), self._turn, self._sight.status_known
        turn.replies += 1
        turn.syntax = min(turn.syntax, parsed.syntax)
        self._faults += [Fault.DUPLICATE_END_TURN] * (parsed.end_turns - 1)
        lines, actions_before, before = [], turn.actions, self._shift.network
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
        return None if self._shift.over else "\n".join(lines) or "Done"

    def play_out(self) -> tuple[Shift, Sight]:
        """Plays whatever is left idle."""
        while not self._shift.over:
            self._end_turn()
        return self._shift, self._sight

    def finish(self) -> Facts:
        shift, _ = self.play_out()
        return Facts(
            outcome=scoring.outcome(shift),
            forms=tuple(self._forms),
            faults=(*self._faults, *shift.faults),
            progress=scoring.progress(shift),
            customers={key: shift.last_messages.get(key) for key in sorted(shift.affected)},
            turns=shift.task.turns,
            items=len(shift.task.shipments),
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
                refusal = self._shift.communicate(action)
                return [f"Error: {refusal}"] if refusal else []
            case EndTurn():
                self._turn.closed = True
                return []

    def _read_status(self, asked: str | None) -> list[str]:
        sight, regions = self._sight, self._shift.task.regions
        if self._turn.status_calls:
            self._faults.append(Fault.REPEATED_STATUS)
        region = None
        if regions:
            region = (sight.region or regions[0]) if asked is None else asked
            if sight.status_known and region != sight.region:
                return ["Error: one region a turn"]
            if region not in regions:
                self._faults.append(Fault.NO_EFFECT)
                return [f"Error: the regions are {', '.join(regions)}"]
        self._turn.status_calls += 1
        network, _ = sight.look(region)
        last_seen, self._last_status[region] = self._last_status.get(region), network
        return prompts.status(network, last_seen)

    def _move(self, move: Move) -> list[str]:
        if refusal := self._shift.move(move):
            return [f"Error: {refusal}"]
        if isinstance(move, Escalate):
            return [f"{move.shipment_id} escalated"]
        self._moves.append(move)
        return []

    def _results_of_moves(self, before: Network) -> list[str]:
        moves, self._moves = self._moves, []
        rerouted = {move.shipment_id for move in moves if isinstance(move, Reroute)}
        return prompts.after_moves(self._shift, before, rerouted, self._sight.region) if moves else []

    def _end_turn(self) -> list[str]:
        turn, shift = self._turn, self._shift
        if turn.replies:
            self._forms.append(TurnForm(turn.syntax, turn.concise, turn.opened, turn.closed))
        self._turn = _Turn()
        before, affected_before = shift.network, shift.affected
        self._sight.end_turn()
        return prompts.new_turn(shift, before, affected_before)
