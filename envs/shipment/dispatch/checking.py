"""Holding a policy's moves to the simulator, and its messages to the judge."""

from collections.abc import Iterable
from functools import cached_property

from dispatchlab.envs.clock import DAY, HOUR, WEEKDAYS, format_time
from dispatchlab.envs.judge.arrival import Claim
from dispatchlab.envs.judge.names import mask_names
from dispatchlab.envs.judge.verdict import judge_by_rules
from dispatchlab.envs.shipment.actions import Communicate, Escalate, Reroute, SetPriority
from dispatchlab.envs.shipment.dispatch.day import Day
from dispatchlab.envs.shipment.dispatch.particulars import Particulars
from dispatchlab.envs.shipment.dispatch.plan import Arrival, CheckedMessage, Flag, Standing
from dispatchlab.envs.shipment.players.messages import apology
from dispatchlab.envs.shipment.rules.network import Load
from dispatchlab.envs.shipment.rules.raw_score import Stakes, raw_score
from dispatchlab.envs.shipment.rules.simulation import Move, Simulation
from dispatchlab.envs.shipment.scoring import share_of
from dispatchlab.envs.transcript import ActionResult, Fault, Truth


class Draft:
    """A plan in the making, for a day's late shipments. A move that fails its check never touches it."""

    def __init__(self, day: Day) -> None:
        self.day = day
        self.simulation = Simulation(day.part(day.late))
        self.moves: list[Move] = []
        self.flags: list[Flag] = []
        self._last_messages: dict[str, Communicate] = {}

    def offer(self, results: Iterable[ActionResult]) -> None:
        """Take up a policy's actions, each with what its episode made of it."""
        for result in results:
            action = result.action
            if action is None:
                self.flag(Flag(None, f"a reply could not be read: {result.error}"))
            elif not isinstance(action, Move | Communicate):
                continue
            elif result.error:
                self.flag(Flag(_subject(action), f"refused: {result.error}", action))
            elif isinstance(action, Communicate):
                self._last_messages[action.shipment_id] = action
            elif action not in self.moves:
                self._offer_move(action)

    def flag(self, flag: Flag) -> None:
        if flag not in self.flags:
            self.flags.append(flag)

    def close(self) -> list[CheckedMessage]:
        """Judge each customer's last message by itself, against the ETA that the checked moves give."""
        passed = []
        for key, load in self.simulation.network.loads.items():
            written = self._last_messages.get(key)
            if written is None:
                self.flag(Flag(key, "no message was written to this customer"))
            elif flaw := self._flaw_in(written.message, load):
                self.flag(Flag(key, flaw, written))
            else:
                passed.append(CheckedMessage(key, written.message))
        return passed

    def arrivals(self) -> list[Arrival]:
        day, network, arrivals = self.day, self.simulation.network, []
        for booking in day.task.shipments:
            old_eta = day.task.start_minute + round((booking.eta_h or 0) * HOUR)
            load = network.loads.get(booking.id)
            arrival = Arrival(
                shipment_id=booking.id,
                customer=booking.customer,
                cargo=booking.cargo,
                old_route=booking.route,
                new_route=load.route if load else booking.route,
                promised_by=day.moment(old_eta + round(booking.sla_buffer_h * HOUR)),
                old_eta=day.moment(old_eta),
                new_eta=day.moment(network.eta(load) if load else old_eta),
            )
            arrivals.append(arrival)
        return arrivals

    def raw_score(self, told: Iterable[CheckedMessage]) -> float:
        """As in an episode, but a message counts in full if it passed, and else not at all."""
        loads = self.simulation.network.loads
        if not loads:
            return 0.0
        informed = sum(loads[each.shipment_id].booking.importance for each in told)
        communication = informed / sum(load.booking.importance for load in loads.values())
        return raw_score(*Stakes(self.simulation.idle).totals(self.simulation.network), communication)

    def standing(self, told: list[CheckedMessage], idle_raw: float, solver_raw: float) -> Standing:
        network = self.simulation.network
        overruns = [-network.buffer(load) for load in network.loads.values() if network.buffer(load) < 0]
        score = share_of(self.raw_score(told) - idle_raw, solver_raw - idle_raw)
        return Standing(len(overruns), round(sum(overruns) / HOUR, 2), len(told), round(score, 4))

    @cached_property
    def _particulars(self) -> Particulars:
        return Particulars(self.day)

    def _offer_move(self, move: Move) -> None:
        if objection := self.simulation.objection(move):
            self.flag(Flag(_subject(move), _in_words(objection, move), move))
            return
        self.simulation.move(move)
        if isinstance(move, Reroute):  # a second thought replaces the first, since nothing has been done yet
            self.moves = [each for each in self.moves if _subject(each) != move.shipment_id]
            load = self.simulation.network.loads[move.shipment_id]
            new_carrier = load.carrier if load.carrier != load.booking.carrier else None
            move = move.model_copy(update={"new_carrier": new_carrier})
        self.moves.append(move)

    def _flaw_in(self, text: str, load: Load) -> str | None:
        task, network, booking = self.simulation.task, self.simulation.network, load.booking
        causes, eta = task.causes(booking), network.eta(load)
        lane = network.lane(load)
        own = (booking.id, booking.cargo, booking.customer, booking.carrier, load.carrier, lane[0].lane)
        names = frozenset(filter(None, (*own, *(road.id for road in lane))))
        truth = Truth(network.now, eta, frozenset(causes))
        verdict = judge_by_rules(mask_names(text, names, truth.causes), truth)
        if verdict.offensive or verdict.nonsense:
            return "the message is rude, denies the facts or makes no sense"
        if verdict.eta is not Claim.TRUE:
            fault = "gives a false ETA" if verdict.eta is Claim.FALSE else "gives no single ETA"
            return f"the message {fault}; it is {format_time(eta, network.now)}"
        if verdict.cause is not Claim.TRUE:
            fault = "gives a false cause" if verdict.cause is Claim.FALSE else "doesn't give the cause"
            return f"the message {fault}; it is {' and '.join(causes)}"
        # Another customer or road may be called by a word that any message needs.
        usual = apology(" and ".join(causes), format_time(eta, network.now))
        own_words = "\n".join(filter(None, (*own, booking.route, load.route, usual)))
        if flaw := self._particulars.flaw_in(text, own_words, self.day.moment(eta).date()):
            return flaw
        if eta // DAY - network.now // DAY >= len(WEEKDAYS):
            return (
                f"the ETA is a week or more away, so the message needs the date, {self.day.moment(eta):%d %b}"
            )
        return None


def _subject(action: Reroute | SetPriority | Escalate | Communicate) -> str | None:
    return None if isinstance(action, SetPriority) else action.shipment_id


def _in_words(objection: str, move: Move) -> str:
    if objection is Fault.CONGESTED_ROUTE:
        return "that route is heavy, closed or full"
    if objection is Fault.NO_EFFECT:
        return (
            "priority changes no ETA of the table's"
            if isinstance(move, SetPriority)
            else "it would arrive no sooner"
        )
    return f"refused: {objection}"
