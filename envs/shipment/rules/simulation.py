"""One crisis from its first turn to its last, in typed actions."""

from dispatchlab.envs.shipment.actions import Communicate, Escalate, Reroute, SetPriority
from dispatchlab.envs.shipment.rules.network import Network, opening_network
from dispatchlab.envs.shipment.rules.roads import roads_by_turn
from dispatchlab.envs.shipment.task import ShipmentTask
from dispatchlab.envs.transcript import CustomerMessage, Fault, Truth

Move = Reroute | SetPriority | Escalate


def carry_out(network: Network, move: Move) -> Network:
    """The network after a move that the rules accept."""
    if isinstance(move, SetPriority):
        return network.prioritise(frozenset(move.priority_ids))
    load = network.loads[move.shipment_id]
    if isinstance(move, Escalate):
        return network.escalate(load)
    return network.reroute(load, network.roads[move.new_route], move.new_carrier or load.carrier)


def _expected_eta(network: Network, key: str) -> int:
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
        self.last_messages: dict[str, CustomerMessage] = {}
        self._faults: list[Fault] = []
        self._drafts: dict[str, str] = {}
        self._priority_set = False
        self._rerouted: set[str] = set()

    @property
    def faults(self) -> list[Fault]:
        # Who is affected is settled only at the end, so needless first messages are counted last.
        return self._faults + [Fault.SPAM_MESSAGE] * len(self.told.keys() - self.affected)

    def move(self, move: Move) -> str | None:
        """Carry out a move, or say why it is refused."""
        if refusal := self._refusal(move):
            reason, fault = refusal
            self._faults.append(fault)
            return reason
        after = carry_out(self.network, move)
        if flaw := self._flaw(move, after):
            self._faults.append(flaw)
        self.network = after
        self._priority_set |= isinstance(move, SetPriority)
        if isinstance(move, Reroute):
            self._rerouted.add(move.shipment_id)
        return None

    def communicate(self, action: Communicate) -> str | None:
        """Send a message, or say why it is refused."""
        load = self.network.loads.get(action.shipment_id)
        if load is None:
            self._faults.append(Fault.SPAM_MESSAGE)
            return "unknown shipment"
        eta = self.network.eta(load)
        if load.id in self.told and (self.told[load.id] == eta or load.id not in self.affected):
            self._faults.append(Fault.SPAM_MESSAGE)
        self.told[load.id] = eta
        self._drafts[load.id] = action.message
        return None

    def end_turn(self) -> None:
        network = self.network
        for shipment_id, text in self._drafts.items():
            load = network.loads[shipment_id]
            truth = Truth(network.now, network.eta(load), frozenset(self.task.causes(load.booking)))
            self.last_messages[shipment_id] = CustomerMessage(text, truth)
        self._drafts, self._priority_set, self._rerouted = {}, False, set()
        self.history.append(network)
        self.over = network.turns_left == 0
        if not self.over:
            roads, *forecast = self._traffic[network.turn + 1 :][: 1 + self.task.forecast_turns]
            self.network, self.idle = network.next_turn(roads, forecast), self.idle.next_turn(roads, forecast)
            self.affected |= self._in_trouble()

    def _in_trouble(self) -> frozenset[str]:
        idle = self.idle
        return frozenset(load.id for load in idle.loads.values() if idle.delay(load) or idle.buffer(load) < 0)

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
                sooner = _expected_eta(after, key) < _expected_eta(before, key)
                only_changed_carrier = sooner and new.route == old.route
                if after.queued(new) and not only_changed_carrier:
                    return Fault.CONGESTED_ROUTE
                return None if sooner else Fault.NO_EFFECT
            case SetPriority():
                helps = any(eta < before.etas[key] for key, eta in after.etas.items())
                return None if helps and not self._priority_set else Fault.NO_EFFECT
            case Escalate():
                return None
