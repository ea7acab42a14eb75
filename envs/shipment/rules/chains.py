"""Which legs join up. A leg's lane is `FROM-TO`, and a chain's id is its legs' ids joined by `+`."""

from collections.abc import Collection, Iterator, Mapping, Sequence

JOINT = "+"
MAX_LEGS = 4


def ends(lane: str) -> tuple[str, str]:
    origin, _, destination = lane.partition("-")
    return origin.strip(), destination.strip()


def through(lanes: Sequence[str]) -> tuple[str, str]:
    """Where a chain over these lanes begins and ends."""
    return ends(lanes[0])[0], ends(lanes[-1])[1]


def chains(lanes: Mapping[str, str], hubs: Collection[str], origin: str, destination: str) -> Iterator[str]:
    """Each way over the legs in `lanes` that changes legs only at hubs and passes no place twice."""
    leaving: dict[str, list[tuple[str, str]]] = {}
    for leg, lane in lanes.items():
        start, end = ends(lane)
        leaving.setdefault(start, []).append((leg, end))

    def onward(legs: tuple[str, ...], places: tuple[str, ...]) -> Iterator[str]:
        for leg, end in leaving.get(places[-1], ()):
            if end == destination:
                yield JOINT.join((*legs, leg))
            elif end in hubs and end not in places and len(legs) + 1 < MAX_LEGS:
                yield from onward((*legs, leg), (*places, end))

    return onward((), (origin,))
