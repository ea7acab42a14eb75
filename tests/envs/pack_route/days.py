"""Small days with every rule."""

from random import Random

from dispatchlab.envs.pack_route.task import PackRouteTask
from tests.helpers import pack_row


def ruled_task(**changes):
    """The day of `pack_row`. Only Big can lift C, and Small's shift is too short for D."""
    instance = pack_row()["instance"]
    del instance["vans"], instance["capacity_dl"]
    for parcel, grams in zip(instance["parcels"], (1000, 1000, 2000, 9000, 500), strict=True):
        parcel["weight_g"] = grams
    instance |= {
        "fleet": [
            {"id": "Small", "capacity_dl": 110, "capacity_g": 5000, "shift_s": [1000, 1400]},
            {"id": "Big", "capacity_dl": 100, "capacity_g": 10_000, "shift_s": [1000, 3000]},
        ],
        "windows_s": [[1150, 1200], None, [1500, 1600], [1700, 2000]],
        "service_s": [60, 30, 100, 0],
    }
    return PackRouteTask.model_validate({"id": "day", "instance": instance | changes})


def random_ruled_task(seed, stops=4):
    """Times with no geometry, so that short cuts abound. Many such days can't be served in full."""
    random, names = Random(seed), [f"S{number:02}" for number in range(1, stops + 1)]

    def span(latest, longest):
        return (begins := random.randint(0, latest)), begins + random.randint(0, longest)

    instance = {
        "stops": names,
        "parcels": [
            {
                "id": f"P{n:02}",
                "stop": stop,
                "volume_dl": random.randint(1, 30),
                "weight_g": random.randint(0, 30),
            }
            for n, stop in enumerate([*names, *random.choices(names, k=2)], start=1)
        ],
        "fleet": [
            {
                "id": f"V{number}",
                "capacity_dl": random.randint(25, 80),
                "capacity_g": random.randint(25, 80),
                "shift_s": span(100, 3000),
            }
            for number in (1, 2, 3)
        ],
        "travel_s": [[random.randint(0, 300) for _ in range(stops + 1)] for _ in range(stops + 1)],
        "windows_s": [span(600, 900) if random.random() < 0.7 else None for _ in names],
        "service_s": [random.randint(0, 100) for _ in names],
    }
    return PackRouteTask.model_validate({"id": f"day{seed}", "instance": instance})


def vans(**routes):
    return [{"van": van, "route": list(stops)} for van, stops in routes.items()]
