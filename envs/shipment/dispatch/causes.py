"""Why each shipment of a company's tables is late."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from dispatchlab.envs.shipment.task import Congestion, Disruption, Route, Shipment, spelling

UNKNOWN_CAUSE = "operational reasons"
"""For a delay that the tables don't explain. A customer must not be told a cause that was made up."""
_STOPPAGE = "a carrier stoppage"
_CAUSE_OF_STATE = {Congestion.HEAVY: "congestion", Congestion.CLOSED: "a road closure"}


@dataclass
class Causes:
    """Those that the tables give, by the name of what they befell."""

    routes: dict[str, str] = field(default_factory=dict)
    stopped_carriers: dict[str, str | None] = field(default_factory=dict)
    shipments: dict[str, str] = field(default_factory=dict)

    def disruptions(self, routes: Iterable[Route], shipments: Iterable[Shipment]) -> Iterator[Disruption]:
        """A late shipment with no cause gets the state of its route for one, or else `UNKNOWN_CAUSE`."""
        states = {route.id: route.traffic[0].congestion for route in routes}
        of_routes, of_shipments = dict(self.routes), {}
        for shipment in shipments:
            own, of_route = self.shipments.get(shipment.id), self.routes.get(shipment.route)
            if own and spelling(own) != spelling(of_route or ""):
                of_shipments[shipment.id] = own
            elif of_route or shipment.carrier in self.stopped_carriers:
                continue
            elif states[shipment.route] in _CAUSE_OF_STATE:
                of_routes[shipment.route] = _CAUSE_OF_STATE[states[shipment.route]]
            elif shipment.sla_buffer_h < 0:
                of_shipments[shipment.id] = UNKNOWN_CAUSE
        for cause, keys in _by_cause(of_routes):
            yield Disruption(cause=cause, routes=keys)
        for carrier, reason in self.stopped_carriers.items():
            yield Disruption(cause=reason or _STOPPAGE, carrier=carrier)
        for cause, keys in _by_cause(of_shipments):
            yield Disruption(cause=cause, shipments=keys)


def _by_cause(causes: Mapping[str, str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    for cause in sorted(set(causes.values())):
        yield cause, tuple(key for key in causes if causes[key] == cause)
