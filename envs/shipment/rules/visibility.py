"""What the agent has been shown of a simulation, as typed data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dispatchlab.envs.shipment.rules.network import Load, Network
from dispatchlab.envs.shipment.rules.simulation import Simulation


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


class Visibility:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self.looks: dict[int, str | None] = {}
        """The region read in each turn that had a status. `None` is the whole network."""
        self._expected = {
            key: min(load.promised, load.deadline) for key, load in simulation.network.loads.items()
        }

    @property
    def status_known(self) -> bool:
        return self._simulation.network.turn in self.looks

    @property
    def region(self) -> str | None:
        return self.looks.get(self._simulation.network.turn)

    def look(self, region: str | None) -> tuple[Network, Network]:
        self.looks[self._simulation.network.turn] = region
        return self._networks()

    def end_turn(self) -> None:
        network = self._simulation.network
        for key, load in network.loads.items():
            if self.status_known and network.region(load) == self.region:
                self._expected[key] = network.etas[key]
        self._simulation.end_turn()

    def shipments(self) -> dict[str, Tracked]:
        network = self._simulation.network
        return {
            key: Tracked(network.region(load), load.booking.importance, eta, eta - self._expected[key])
            for key, load in network.loads.items()
            for eta in [network.etas[key]]
        }

    def view(self, replies_this_turn: int, one_shot: bool) -> View:
        simulation = self._simulation
        loads = simulation.network.loads.values()
        return View(
            turn=simulation.network.turn,
            replies_this_turn=replies_this_turn,
            one_shot=one_shot,
            shipments=self.shipments(),
            loads=tuple(load for load in loads if simulation.network.region(load) == self.region),
            causes={
                load.id: simulation.task.causes(load.booking)
                for load in loads
                if load.id in simulation.affected
            },
            told=dict(simulation.told),
            networks=self._networks() if self.status_known else None,
        )

    def _networks(self) -> tuple[Network, Network]:
        network = self._simulation.network
        if self.region is not None:
            network = network.within(self.region)
        elif len(self.looks) == network.turn + 1:
            return network, self._simulation.idle
        return network, _as_if_idle(network)


def _as_if_idle(network: Network) -> Network:
    """What idle play lost depends on turns that went unseen, so they are taken to be like this one."""
    loads = {}
    for key, load in network.loads.items():
        booked = Load(load.booking, load.promised, load.deadline, load.booking.route, load.booking.carrier)
        lost = network.turn * network.turn_minutes * network.held(booked)
        loads[key] = replace(booked, lost=lost, own_delay=load.own_delay)
    return replace(network, loads=loads, priority=frozenset())
