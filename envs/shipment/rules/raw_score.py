"""What the state of a network is worth, before it is compared with the reference's."""

from dispatchlab.envs.shipment.rules.network import Load, Network

DELAY_WEIGHT = 0.4
SLA_WEIGHT = 0.3
COMMUNICATION_WEIGHT = 0.2
RESTRAINT_WEIGHT = 0.1


class Stakes:
    """Prices each shipment's fate against idle play. Held shipments are taken to stay held to the end."""

    def __init__(self, idle: Network) -> None:
        self._idle_delay = {
            load.id: max(0, final_eta(idle, load) - load.promised) for load in idle.loads.values()
        }
        self._importance = {load.id: load.booking.importance for load in idle.loads.values()}
        self._total_importance = sum(self._importance.values())
        # The floor keeps a task with next to no delay from dividing by 0.
        self._total_delay = max(
            self._total_importance,
            sum(self._importance[key] * delay for key, delay in self._idle_delay.items()),
        )

    def parts(self, load: Load, eta: int, stranded: bool) -> tuple[float, float, float]:
        """One shipment's share of the delay saved, the SLAs kept and the restraint shown."""
        importance = self._importance[load.id]
        saved = self._idle_delay[load.id] - max(0, eta - load.promised)
        kept = eta <= load.deadline or (load.escalated and stranded)
        share = importance / self._total_importance
        return importance * saved / self._total_delay, share * kept, share * (not load.escalated)

    def totals(self, network: Network) -> tuple[float, float, float]:
        loads = network.loads.values()
        parts = [self.parts(load, final_eta(network, load), network.stranded(load)) for load in loads]
        saved, kept, restraint = map(sum, zip(*parts, strict=True))
        return saved, kept, restraint


def raw_score(saved: float, kept: float, restraint: float, communication: float = 0.0) -> float:
    moves = DELAY_WEIGHT * saved + SLA_WEIGHT * kept + RESTRAINT_WEIGHT * restraint
    return moves + COMMUNICATION_WEIGHT * communication


def final_eta(network: Network, load: Load, overtakes: int | None = None) -> int:
    still_to_lose = network.turns_left * network.turn_minutes if network.held(load) else 0
    return network.roads[load.route].arrival(network.ready(load, overtakes) + still_to_lose)
