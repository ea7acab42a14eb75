"""What the agent has been shown of a shift, as typed data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dispatchlab.envs.shipment.network import Load, Network
from dispatchlab.envs.shipment.shift import Shift


@dataclass(frozen=True)
class Tracked:
    """What is known of a shipment without any status."""

    region: str | None
    importance: float
    eta: int
    slipped: int
    """Minutes lost since the last turn in which its routes were read; until then, all that it is late."""


@dataclass(frozen=True)
class View:
    turn: int
    replies_this_turn: int
    one_shot: bool
    shipments: Mapping[str, Tracked]
    loads: tuple[Load, ...]
    """In a task with regions, only those of the region read this turn."""
    causes: Mapping[str, tuple[str, ...]]
    """For each shipment that is known to be affected."""
    told: Mapping[str, int]
    networks: tuple[Network, Network] | None
    """What this turn's status showed, and the same after idle play. `None` until it is read."""


class Sight:
    def __init__(self, shift: Shift) -> None:
        self._shift = shift
        self.looks: dict[int, str | None] = {}
        """The region read in each turn that had a status. `None` is the whole network."""
        self._expected = {key: min(load.promised, load.deadline) for key, load in shift.network.loads.items()}

    @property
    def status_known(self) -> bool:
        return self._shift.network.turn in self.looks

    @property
    def region(self) -> str | None:
        return self.looks.get(self._shift.network.turn)

    def look(self, region: str | None) -> tuple[Network, Network]:
        self.looks[self._shift.network.turn] = region
        return self._networks()

    def end_turn(self) -> None:
        network = self._shift.network
        for key, load in network.loads.items():
            if self.status_known and network.region(load) == self.region:
                self._expected[key] = network.etas[key]
        self._shift.end_turn()

    def shipments(self) -> dict[str, Tracked]:
        network = self._shift.network
        return {
            key: Tracked(network.region(load), load.booking.importance, eta, eta - self._expected[key])
            for key, load in network.loads.items()
            for eta in [network.etas[key]]
        }

    def view(self, replies_this_turn: int, one_shot: bool) -> View:
        shift = self._shift
        loads = shift.network.loads.values()
        return View(
            turn=shift.network.turn,
            replies_this_turn=replies_this_turn,
            one_shot=one_shot,
            shipments=self.shipments(),
            loads=tuple(load for load in loads if shift.network.region(load) == self.region),
            causes={load.id: shift.task.causes(load.booking) for load in loads if load.id in shift.affected},
            told=dict(shift.told),
            networks=self._networks() if self.status_known else None,
        )

    def _networks(self) -> tuple[Network, Network]:
        network = self._shift.network
        if self.region is not None:
            network = network.within(self.region)
        elif len(self.looks) == network.turn + 1:
            return network, self._shift.idle
        return network, _as_if_idle(network)


def _as_if_idle(network: Network) -> Network:
    """What idle play lost depends on turns that went unseen, so they are taken to be like this one."""
    loads = {}
    for key, load in network.loads.items():
        booked = Load(load.booking, load.promised, load.deadline, load.booking.route, load.booking.carrier)
        loads[key] = replace(booked, lost=network.turn * network.turn_minutes * network.held(booked))
    return replace(network, loads=loads, priority=frozenset())
