"""The tiers with windows, weights, mixed vans, shifts and news. A day is kept only if its rules bite."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from random import Random
from typing import Any

from dispatchlab.envs.pack_route import news
from dispatchlab.envs.pack_route.generator import MAX_BASELINE_GRADE, numbered
from dispatchlab.envs.pack_route.relaxations import RELAXATIONS
from dispatchlab.envs.pack_route.rules import floor_cost, grade_cost, inspect
from dispatchlab.envs.pack_route.solvers import reference
from dispatchlab.envs.pack_route.solvers.construction import cheapest_insertion
from dispatchlab.envs.pack_route.solvers.drafts import Day
from dispatchlab.envs.pack_route.solvers.nearest import nearest_plan
from dispatchlab.envs.pack_route.solvers.search import search
from dispatchlab.envs.pack_route.sources.synthetic import synthetic_town
from dispatchlab.envs.pack_route.task import Instance, PackRouteTask, Parcel, Reference
from dispatchlab.errors import InputError

_MINUTE, _QUARTER, _HOUR = 60, 900, 3600
_OPENING = 8 * _HOUR
_LN_GRAMS_A_DL = (5.5, 0.8)
_MOST_DRAWS = 5_000


@dataclass(frozen=True)
class Tier:
    stops: tuple[int, int]
    vans: int
    bites: tuple[str, ...]
    """The best plan that ignores any one of these rules must be invalid."""
    window_hours: int = 0
    """Windows open within this long of the depot. With 0 there are none."""
    mixed_fleet: bool = False
    has_news: bool = False


RULED_TIERS = {
    "windows": Tier((8, 14), 3, ("service_times", "windows"), window_hours=2),
    "fleet": Tier((8, 14), 3, ("weights", "shifts"), mixed_fleet=True),
    "full_day": Tier((15, 20), 4, ("windows",), window_hours=4, mixed_fleet=True),
    "news": Tier((9, 12), 3, ("service_times", "windows"), window_hours=6, has_news=True),
}


def make_ruled_task(tier: Tier, task_id: str, random: Random) -> PackRouteTask:
    stops = random.randint(*tier.stops)
    for _ in range(_MOST_DRAWS):
        instance, meta = _draw(tier, stops, random)
        if (key := _answer_key(instance, tier)) is not None:
            return PackRouteTask(id=task_id, instance=instance, reference=key, meta=meta)
    raise InputError(f"{task_id}: no day in {_MOST_DRAWS} draws was both possible and hard")


def _draw(tier: Tier, count: int, random: Random) -> tuple[Instance, dict[str, Any]]:
    town = synthetic_town(count, random)
    stops, parcels = numbered(town.parcels_dl)
    service = [random.choice((5, 10, 15, 20)) * _MINUTE for _ in stops]
    day: dict[str, Any] = {
        "stops": stops,
        "parcels": parcels,
        "travel_s": town.travel_s,
        "service_s": service,
    }
    if tier.window_hours:
        day["windows_s"] = [_window(tier, random) for _ in stops]
    volume = sum(parcel.volume_dl for parcel in parcels) / random.uniform(0.7, 0.85)
    capacity = max(ceil(volume / tier.vans), *(parcel.volume_dl for parcel in parcels))
    if tier.mixed_fleet:
        day["parcels"] = [_weighed(parcel, random) for parcel in parcels]
        day["fleet"] = _mixed_fleet(tier, day["parcels"], volume, sum(service), random)
    elif tier.has_news:
        van = {"capacity_dl": capacity, "shift_s": (_OPENING - _HOUR, _OPENING + 12 * _HOUR)}
        day["fleet"] = [{"id": f"V{n}", **van} for n in range(1, tier.vans + 1)]
        day["news"] = _news(day, random)
    else:
        day |= {"vans": tier.vans, "capacity_dl": capacity}
    return Instance.model_validate(day), town.meta


def _window(tier: Tier, random: Random) -> tuple[int, int] | None:
    if random.random() < 0.15:
        return None
    opens = _OPENING + random.randrange(0, tier.window_hours * _HOUR + 1, 2 * _QUARTER)
    quarters = (2, 3, 4) if tier.window_hours <= 2 else (4, 6, 8)
    return opens, opens + random.choice(quarters) * _QUARTER


def _weighed(parcel: Parcel, random: Random) -> Parcel:
    """In whole kilos. Densities differ widely, so that what fits by volume may not by weight."""
    kilos = ceil(parcel.volume_dl * random.lognormvariate(*_LN_GRAMS_A_DL) / 1000)
    return parcel.model_copy(update={"weight_g": 1000 * kilos})


def _mixed_fleet(
    tier: Tier, parcels: Sequence[Parcel], volume: float, service_s: int, random: Random
) -> list[dict[str, Any]]:
    def shares(total: float) -> list[float]:
        weights = [random.uniform(1, 2.5) for _ in range(tier.vans)]
        return [total * weight / sum(weights) for weight in weights]

    kilos = sum(parcel.load.g for parcel in parcels) / 1000 / random.uniform(0.7, 0.85)
    # With windows a van waits too, so its shift is longer.
    work = service_s * 2.3 + tier.vans * (_HOUR + tier.window_hours * _HOUR / 2) * 0.7
    fleet = []
    for number, (dl, kg, seconds) in enumerate(
        zip(shares(volume), shares(kilos), shares(work), strict=True), 1
    ):
        begins = _OPENING + random.choice((-1, -1, 0, 2)) * 2 * _QUARTER
        shift = begins, begins + ceil(seconds / _QUARTER) * _QUARTER
        fleet.append(
            {"id": f"V{number}", "capacity_dl": ceil(dl), "capacity_g": 1000 * ceil(kg), "shift_s": shift}
        )
    return fleet


def _news(day: dict[str, Any], random: Random) -> dict[str, Any]:
    """The new orders come last in the list, so that no gap in the morning's names gives them away."""
    at, new = _OPENING + random.randint(4, 12) * _QUARTER, random.randint(1, 2)
    for number in range(-new, 0):
        opens = at + random.randint(2, 5) * _HOUR
        day["windows_s"][number] = opens, opens + 3 * _HOUR
    van_out = random.choice(day["fleet"])["id"] if random.random() < 2 / 3 else None
    return {"at_s": at, "new_stops": day["stops"][-new:], "van_out": van_out}


def _answer_key(instance: Instance, tier: Tier) -> Reference | None:
    """`None` for a day that is not kept. The cheapest tests come first."""
    known = news.morning_of(instance) if instance.news else instance
    day = Day(known)
    if day.skipped(cheapest_insertion(day)):  # the menus of `steps` must not lean on the reference
        return None
    if any(inspect(known, search(RELAXATIONS[rule](known))).valid for rule in tier.bites):
        return None
    plan, floor = reference.solve(known), floor_cost(instance)
    cost, nearest = inspect(known, plan).cost_s, inspect(known, nearest_plan(known)).cost_s
    if grade_cost(nearest, cost, floor_cost(known)) > MAX_BASELINE_GRADE:
        return None
    if not instance.news:
        found = {"optimum_s": cost, "nearest_s": nearest, "plans": {"optimum": plan}}
        return Reference.model_validate({**found, "optimality": "best_found", "floor_s": floor})
    waves = news.reference_waves(instance)
    if news.by_courier(instance, [wave.instance for wave in waves]) or not inspect(*waves[-1]).valid:
        return None
    return Reference(optimum_s=news.total_cost(instance, waves), floor_s=floor)
