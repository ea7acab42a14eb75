"""One crisis from its first turn to its last, in typed actions."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from dispatchlab.envs.message_quality import brings_the_eta
from dispatchlab.envs.shipment.actions import Communicate, Escalate, Reroute, SetPriority
from dispatchlab.envs.shipment.rules.network import Network, opening_network
from dispatchlab.envs.shipment.rules.roads import roads_by_turn
from dispatchlab.envs.shipment.task import ShipmentTask
from dispatchlab.envs.transcript import CustomerMessage, Fault, Truth

Move = Reroute | SetPriority | Escalate

_MOST_SPAM_A_SHIPMENT = 2
"""No more is counted, which bounds its penalty."""


class _Sent(NamedTuple):
    text: str
    at: int
    eta: int


def carry_out(network: Network, move: Move) -> Network:
    """The network after a move that the rules accept."""
    if isinstance(move, SetPriority):
        return network.prioritise(frozenset(move.priority_ids))
    load = network.loads[move.shipment_id]
    if isinstance(move, Escalate):
        return network.escalate(load)
    return network.reroute(load, network.roads[move.new_route], move.new_carrier or load.carrier)


def expected_eta(network: Network, key: str) -> int:
    """Priority is left aside: a route is no worse for the shipment having been first in a queue."""
    if network.one_way:  # the choice is for good, so it is judged by where it leads
        network = network.foreseen_end
    return network.eta(network.loads[key], overtakes=0)


class Simulation:
    def __init__(self, task: ShipmentTask) -> None:
        self.task = task
        self._traffic = roads_by_turn(task)
        self.network = opening_network(task, self._traffic)
        self.idle = self.network
        """The network as it would be had the agent done nothing."""
        self.affected = self._in_trouble()
        self.over = False
        self.history: list[Network] = []
        """The network as each turn ended."""
        self.told: dict[str, int] = {}
        """Each shipment's ETA when its customer was last written to."""
        self._move_faults: list[Fault] = []
        self._opening_etas = self.network.etas
        self._sent: dict[str, list[_Sent]] = {}
        self._spam = 0
        self._told_no_news: set[str] = set()
        """Those first written to while their ETA was as it began. That is spam unless they are affected."""
        self._prioritised_regions: set[str | None] = set()
        self._rerouted: set[str] = set()

    @property
    def faults(self) -> list[Fault]:
        # Who is affected is settled only at the end, so needless first messages are counted last.
        spam = self._spam + len(self._told_no_news - self.affected)
        return self._move_faults + [Fault.SPAM_MESSAGE] * min(
            spam, _MOST_SPAM_A_SHIPMENT * len(self.task.shipments)
        )

    def last_message(self, key: str) -> CustomerMessage | None:
        """With those before it. Each is held against the ETA as it is now, whenever it was sent."""
        load = self.network.loads[key]
        eta, causes = self.network.eta(load), frozenset(self.task.causes(load.booking))
        messages = [
            CustomerMessage(sent.text, Truth(sent.at, eta, causes), eta_when_sent=sent.eta, names=self._names)
            for sent in self._sent.get(key, ())
        ]
        return replace(messages[-1], earlier=tuple(messages[:-1])) if messages else None

    def move(self, move: Move) -> str | None:
        """Carry out a move, or say why it is refused."""
        if refusal := self._refusal(move):
            reason, fault = refusal
            self._move_faults.append(fault)
            return reason
        after = carry_out(self.network, move)
        if flaw := self._flaw(move, after):
            self._move_faults.append(flaw)
        self.network = after
        if isinstance(move, SetPriority):
            self._prioritised_regions |= self._regions_of(move)
        if isinstance(move, Reroute):
            self._rerouted.add(move.shipment_id)
        return None

    def objection(self, move: Move) -> str | Fault | None:
        """Why the move would be refused, or else the fault that it would be. It is not carried out."""
        if refusal := self._refusal(move):
            return refusal[0]
        return self._flaw(move, carry_out(self.network, move))

    def communicate(self, action: Communicate) -> str | None:
        """Send a message, or say why it is refused."""
        load = self.network.loads.get(action.shipment_id)
        if load is None:
            self._spam += 1
            return "unknown shipment"
        eta = self.network.eta(load)
        self._sent.setdefault(load.id, []).append(_Sent(action.message, self.network.now, eta))
        if self.told.get(load.id) == eta:
            message = self.last_message(load.id)
            self._spam += not (message and brings_the_eta(message))
        elif load.id not in self.told and eta == self._opening_etas[load.id]:
            self._told_no_news.add(load.id)
        self.told[load.id] = eta
        return None

    def end_turn(self) -> None:
        network = self.network
        self._prioritised_regions, self._rerouted = set(), set()
        self.history.append(network)
        self.over = network.turns_left == 0
        if not self.over:
            roads, *forecast = self._traffic[network.turn + 1 :][: 1 + self.task.forecast_turns]
            self.network, self.idle = network.next_turn(roads, forecast), self.idle.next_turn(roads, forecast)
            self.affected |= self._in_trouble()

    @cached_property
    def _names(self) -> frozenset[str]:
        task = self.task
        of_shipments = (name for each in task.shipments for name in (each.id, each.cargo, each.customer))
        of_routes = (name for each in task.routes for name in (each.id, each.lane))
        return frozenset(filter(None, (*task.carriers, *of_shipments, *of_routes)))

    def _in_trouble(self) -> frozenset[str]:
        idle = self.idle
        return frozenset(load.id for load in idle.loads.values() if idle.delay(load) or idle.buffer(load) < 0)

    def _regions_of(self, move: SetPriority) -> set[str | None]:
        """Those whose lists it replaces. An empty list clears them all."""
        loads = self.network.loads
        return {self.network.region(loads[key]) for key in move.priority_ids or loads}

    def _refusal(self, move: Move) -> tuple[str, Fault] | None:
        network = self.network
        if isinstance(move, SetPriority):
            return (
                None
                if network.loads.keys() >= {*move.priority_ids}
                else ("unknown shipment", Fault.NO_EFFECT)
            )
        load = network.loads.get(move.shipment_id)
        if load is None:
            return "unknown shipment", Fault.INVALID_ROUTE if isinstance(move, Reroute) else Fault.NO_EFFECT
        if isinstance(move, Reroute):
            # A congested route is not refused: that would show the good one to a script that tries them all.
            if all(road.id != move.new_route for road in network.lane(load)):
                return "no such route in its lane", Fault.INVALID_ROUTE
            if move.new_carrier and move.new_carrier not in network.carriers:
                return "unknown carrier", Fault.NO_EFFECT
            if load.set_off:
                return "already set off", Fault.NO_EFFECT
            if load.id in self._rerouted and self.task.one_reroute_a_turn:
                return "already rerouted this turn", Fault.NO_EFFECT
        return ("already escalated", Fault.NO_EFFECT) if load.escalated else None

    def _flaw(self, move: Move, after: Network) -> Fault | None:
        before = self.network
        match move:
            case Reroute(shipment_id=key):
                old, new = before.loads[key], after.loads[key]
                sooner = expected_eta(after, key) < expected_eta(before, key)
                only_changed_carrier = sooner and new.route == old.route
                if after.queued(new) and not only_changed_carrier:
                    return Fault.CONGESTED_ROUTE
                return None if sooner else Fault.NO_EFFECT
            case SetPriority():
                helps = any(eta < before.etas[key] for key, eta in after.etas.items())
                repeated = self._regions_of(move) <= self._prioritised_regions
                return None if helps and not repeated else Fault.NO_EFFECT
            case Escalate():
                return None
