"""The task in as few tokens as it can be planned from."""

from dispatchlab.envs.pack_route.task import DEPOT, Instance

NEIGHBOURS = 5
FULL_MATRIX_STOPS = 7
"""The most stops for which the default prompt holds every travel time."""

RULES = """\
Pack and route the vans for the least total driving time. Each van leaves the depot and returns to it, \
within capacity. Reply with a JSON array, one {"route":[stops in order]} a van. \
If vans share a stop, each adds "parcels":[ids] for what it drops there."""


def describe(instance: Instance, full_matrix: bool) -> str:
    times = _matrix(instance) if full_matrix else _neighbours(instance)
    return "\n".join([f"{instance.vans} vans of {instance.capacity_dl} dl", *_volumes(instance), *times])


def _volumes(instance: Instance) -> list[str]:
    lines = []
    for stop, parcels in instance.parcels_by_stop().items():
        total = sum(parcel.volume_dl for parcel in parcels)
        # A stop's only parcel is never listed in a plan, so its id is left out.
        parts = (
            f" = {', '.join(f'{each.id} {each.volume_dl}' for each in parcels)}" if len(parcels) > 1 else ""
        )
        lines.append((total, f"{stop} {total}{parts}"))
    return ["Volume by stop, largest first", *(line for _, line in sorted(lines, key=lambda line: -line[0]))]


def _matrix(instance: Instance) -> list[str]:
    names = (DEPOT, *instance.stops)
    rows = (f"{name} {' '.join(map(str, row))}" for name, row in zip(names, instance.travel_s, strict=True))
    return [f"Seconds to {' '.join(names)}", *rows]


def _neighbours(instance: Instance) -> list[str]:
    lines = ["Seconds from/to the depot, then to the nearest stops"]
    travel = instance.travel_s
    for node, stop in enumerate(instance.stops, start=1):
        others = sorted(
            (travel[node][other], name) for other, name in enumerate(instance.stops, 1) if other != node
        )
        nearest = ", ".join(f"{name} {seconds}" for seconds, name in others[:NEIGHBOURS])
        lines.append(f"{stop} {travel[0][node]}/{travel[node][0]}: {nearest}")
    return lines
