"""A shift played in text: replies in, observations out, and a record of how well each turn was written."""

from collections.abc import Mapping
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
from dispatchlab.envs.shipment.network import Load, Network
from dispatchlab.envs.shipment.shift import Move, Shift
from dispatchlab.envs.shipment.task import ShipmentTask
from dispatchlab.envs.transcript import Facts, Fault, Message, TurnForm


@dataclass(frozen=True)
class View:
    turn: int
    replies_this_turn: int
    one_shot: bool
    loads: tuple[Load, ...]
    causes: Mapping[str, tuple[str, ...]]
    """For each shipment that is known to be affected."""
    told: Mapping[str, int]
    networks: tuple[Network, Network] | None
    """The network as it is, and as idle play would have left it. `None` until this turn's status is read."""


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
        self._shift = Shift(task.model_copy(update={"turns": 1}) if one_shot else task)
        self._one_shot = one_shot
        # Enough to read the status, set priorities, end the turn, and move, tell and escalate everything.
        self._action_cap = 3 + 3 * len(task.shipments)
        self._turn = _Turn()
        self._last_status: Network | None = None
        self._forms: list[TurnForm] = []
        self._faults: list[Fault] = []

    def opening(self) -> list[Message]:
        rules, briefing = prompts.RULES, prompts.briefing(self._shift)
        if self._one_shot:
            rules = prompts.ONE_SHOT_RULES
            briefing = "\n".join([briefing, "Routes", *prompts.status(self._shift.network, with_eta=True)])
        return [Message(role="system", content=rules), Message(role="user", content=briefing)]

    def view(self) -> View:
        shift = self._shift
        loads = tuple(shift.network.loads.values())
        return View(
            turn=shift.network.turn,
            replies_this_turn=self._turn.replies,
            one_shot=self._one_shot,
            loads=loads,
            causes={load.id: shift.task.causes(load.booking) for load in loads if load.id in shift.affected},
            told=dict(shift.told),
            networks=(shift.network, shift.idle) if self._status_known else None,
        )

    def step(self, reply: str) -> str | None:
        if self._shift.over:
            return None
        parsed, turn, status_was_known = parse_reply(reply), self._turn, self._status_known
        turn.replies += 1
        turn.syntax = min(turn.syntax, parsed.syntax)
        self._faults += [Fault.DUPLICATE_END_TURN] * (parsed.end_turns - 1)
        lines, actions_before = [], turn.actions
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
        turn.concise &= parsed.concise and turn.actions - actions_before == len(parsed.actions)
        if turn.closed or turn.actions == self._action_cap or self._one_shot:
            lines += self._end_turn()
        return None if self._shift.over else "\n".join(lines) or "Done"

    def last_network(self) -> Network:
        """Plays whatever is left idle."""
        while not self._shift.over:
            self._end_turn()
        return self._shift.network

    def finish(self) -> Facts:
        self.last_network()
        shift = self._shift
        return Facts(
            outcome=scoring.outcome(shift),
            forms=tuple(self._forms),
            faults=(*self._faults, *shift.faults),
            progress=scoring.progress(shift),
            customers={key: shift.last_messages.get(key) for key in sorted(shift.affected)},
            turns=shift.task.turns,
            items=len(shift.task.shipments),
        )

    @property
    def _status_known(self) -> bool:
        return self._one_shot or self._turn.status_calls > 0

    def _run(self, action: Action | Malformed) -> list[str]:
        match action:
            case Malformed(problem):
                return [f"Error: {problem}"]
            case GetStatus():
                return self._read_status()
            case Reroute() | SetPriority() | Escalate():
                return self._move(action)
            case Communicate():
                refusal = self._shift.communicate(action)
                return [f"Error: {refusal}"] if refusal else []
            case EndTurn():
                self._turn.closed = True
                return []

    def _read_status(self) -> list[str]:
        if self._turn.status_calls:
            self._faults.append(Fault.REPEATED_STATUS)
        self._turn.status_calls += 1
        last_seen, self._last_status = self._last_status, self._shift.network
        return prompts.status(self._shift.network, last_seen)

    def _move(self, move: Move) -> list[str]:
        before = self._shift.network
        if refusal := self._shift.move(move):
            return [f"Error: {refusal}"]
        if isinstance(move, Escalate):
            return [f"{move.shipment_id} escalated"]
        after = self._shift.network
        moved = move.shipment_id if isinstance(move, Reroute) else None
        return [
            prompts.position(after, load)
            for key, load in after.loads.items()
            if key == moved or after.eta(load) != before.eta(before.loads[key])
        ]

    def _end_turn(self) -> list[str]:
        turn, shift = self._turn, self._shift
        if turn.replies:
            self._forms.append(TurnForm(turn.syntax, turn.concise, turn.opened, turn.closed))
        self._turn = _Turn()
        before, affected_before = shift.network, shift.affected
        shift.end_turn()
        return prompts.new_turn(shift, before, affected_before)
