"""What a prompt says of weights, vans that differ, and the clock."""

from collections.abc import Callable
from itertools import groupby

from dispatchlab.envs.pack_route.task import Instance, Vehicle, kilos

Show = Callable[[int], str]


def terse_rules(instance: Instance, unit: str = "seconds") -> str:
    """Sentences to follow the goal, each after a space."""
    rules = ""
    if instance.timed:
        rules += (
            f" Times are {unit} since midnight. Service starts within a stop's window, "
            "and an early van waits. A van leaves and returns within its shift."
        )
    if instance.fleet:
        rules += ' Each route names its van, as "van":id.'
    return rules


def full_rules(instance: Instance, unit: str = "seconds") -> str:
    """Lines to follow those of a plain day."""
    rules = []
    if instance.fleet:
        rules.append('The vans differ, so each entry names its own with "van":its id. A van makes one trip.')
    if has_weights(instance):
        rules.append("A van has a limit on weight as well as on volume, and must keep both.")
    if instance.timed:
        rules += [
            f"Times of day are {unit} since midnight. At a stop, service must start within its window, if it "
            "has one. A van that is early waits, and leaves when the service is over.",
            "A van that has a shift leaves the depot no sooner than its start, and must be back by its end.",
            "Waiting and service take time, but only driving counts towards the total.",
        ]
    return "".join(f"\n- {rule}" for rule in rules)


def has_volumes(instance: Instance) -> bool:
    return any(vehicle.capacity_dl for vehicle in instance.vehicles())


def has_weights(instance: Instance) -> bool:
    return any(vehicle.capacity_g for vehicle in instance.fleet or ())


def fleet(instance: Instance, volume: Show, weight: Show = lambda g: f"{kilos(g)} kg", tick: int = 1) -> str:
    """A line for each kind of van. `tick` is the seconds in the unit of time."""
    if not instance.fleet:
        return f"{instance.vans} vans of {volume(instance.capacity_dl)}"

    def limits(vehicle: Vehicle) -> str:
        parts = [
            vehicle.capacity_dl and volume(vehicle.capacity_dl),
            vehicle.capacity_g and weight(vehicle.capacity_g),
            vehicle.shift_s and f"shift {_span(vehicle.shift_s, tick)}",
        ]
        return ", ".join(part for part in parts if isinstance(part, str)) or "no limits"

    kinds = groupby(instance.fleet, limits)
    return "\n".join(["Vans", *(f"{' '.join(each.id for each in vans)}: {kind}" for kind, vans in kinds)])


def windows(instance: Instance, name: Callable[[str], str], tick: int = 1) -> list[str]:
    """None of them, if the clock can't spoil a plan."""
    if not instance.timed:
        return []
    lines = ["Window, then service time, by stop"]
    for number, stop in enumerate(instance.stops):
        window = instance.windows_s and instance.windows_s[number]
        service = instance.service_s[number] if instance.service_s else 0
        lines.append(f"{name(stop)} {_span(window, tick) if window else 'any'} {rounded_up(service, tick)}")
    return lines


def rounded_up(amount: int, unit: int) -> int:
    return -(-amount // unit)


def _span(span: tuple[int, int], tick: int) -> str:
    """Rounded inwards, so that a plan that keeps it keeps the true one."""
    return f"{rounded_up(span[0], tick)}-{span[1] // tick}"
