"""A cyclone shuts Visakhapatnam: cargo must reach another port or a railhead before a service leaves it."""

from dataclasses import dataclass, replace
from random import Random

from dispatchlab.envs.clock import DAY, HOUR
from dispatchlab.envs.shipment.generators.draws import (
    CARRIERS,
    CLOSED,
    draw_shipment,
    draw_start,
    flowing,
    in_id_order,
    shuffled_ids,
)
from dispatchlab.envs.shipment.rules.network import QUEUE, opening_network
from dispatchlab.envs.shipment.rules.roads import SLOWDOWN, Road, chain
from dispatchlab.envs.shipment.task import (
    Congestion,
    Disruption,
    Hub,
    Mode,
    Route,
    ShipmentTask,
    Traffic,
    minute_of_day,
)

_ORIGIN = "Vizag"
_TURNS = 4
_TURN_MINUTES = 30
_STEP = 30
"""Times are drawn in half hours."""


@dataclass(frozen=True)
class _Coast:
    railhead: str
    port: str
    destination: str
    overland: int
    """Rough hours to the railhead or the port."""
    onward: int
    """Rough hours from there, by ship or goods train."""


_COASTS = (
    _Coast("Rajahmundry", "Kakinada", "Chennai", 4, 18),
    _Coast("Berhampur", "Gopalpur", "Haldia", 5, 19),
)


@dataclass(frozen=True)
class _Leg:
    road: Road
    opens: int = 0
    """The turn until which it is closed."""


@dataclass(frozen=True)
class _Corridor:
    legs: list[_Leg]
    """The booked sailing comes first."""
    hubs: list[Hub]
    savings: list[int]
    """The minutes that each good service gains on that sailing."""


def draw_task(task_id: str, random: Random) -> ShipmentTask:
    while _a_queue_beats_staying(task := _draw_task(task_id, random)):
        pass
    return task


def _a_queue_beats_staying(task: ShipmentTask) -> bool:
    """Now and then a long wait for a departure hides the whole of a queue."""
    network = opening_network(task)
    return any(
        network.eta(replace(load, route=road.id, has_place=False)) < network.eta(load)
        for load in network.loads.values()
        for road in network.lane(load)
    )


def _draw_task(task_id: str, random: Random) -> ShipmentTask:
    start = draw_start(random)
    corridors = [_draw_corridor(coast, minute_of_day(start[4:]), random) for coast in _COASTS]
    counts = random.choice(((3, 3), (3, 3), (2, 4), (4, 2)))
    route_ids = shuffled_ids("R{}", sum(len(each.legs) for each in corridors), random)
    shipment_ids = shuffled_ids("SHIP-{:03}", sum(counts), random)
    carriers = random.sample(CARRIERS, 3)
    routes, shipments, shut = [], [], []
    for corridor, count in zip(corridors, counts, strict=True):
        booked, *others = (_route(next(route_ids), leg) for leg in corridor.legs)
        routes += [booked, *others]
        shut.append(booked.id)
        for _ in range(count):
            shipment = draw_shipment(next(shipment_ids), booked.id, random.choice(carriers), True, random)
            # The best service saves about all of the delay, and some services the SLA.
            delay = max(corridor.savings) // _STEP + random.randint(0, 2)
            breach = random.choice(corridor.savings) // _STEP - random.randint(0, 2)
            shipments.append(shipment.model_copy(update={"delay_h": delay / 2, "sla_buffer_h": -breach / 2}))
    return ShipmentTask(
        id=task_id,
        start=start,
        turns=_TURNS,
        turn_minutes=_TURN_MINUTES,
        carriers=tuple(carriers),
        routes=tuple(random.sample(routes, len(routes))),
        shipments=in_id_order(shipments),
        disruptions=(Disruption(cause="closure", routes=tuple(shut)),),
        hubs=tuple(hub for corridor in corridors for hub in corridor.hubs),
    )


def _draw_corridor(coast: _Coast, start: int, random: Random) -> _Corridor:
    """Of four onward services, two can be caught, and the two fastest can't."""

    def halves(least: float, most: float) -> int:
        return _STEP * random.randint(round(2 * least), round(2 * most))

    transfers = {coast.railhead: halves(1, 2), coast.port: halves(1.5, 3)}

    def leg(origin: str, end: str, mode: Mode, minutes: int, room: int, departs: int | None = None) -> Road:
        departures = () if departs is None else (departs % DAY,)
        congestion = flowing(room, random).congestion if mode is Mode.ROAD else Congestion.CLEAR
        return Road(
            "", f"{origin}-{end}", minutes, congestion, room, None, mode, departures, transfers.get(origin, 0)
        )

    near = coast.overland
    lorry = leg(_ORIGIN, coast.railhead, Mode.ROAD, halves(near, near + 2), random.randint(1, 2))
    train = leg(_ORIGIN, coast.railhead, Mode.RAIL, halves(near - 2, near - 1), 2, start + halves(0.5, 1.5))
    link = leg(coast.railhead, coast.port, Mode.ROAD, halves(1, 1.5), 2)
    coast_road = leg(_ORIGIN, coast.port, Mode.ROAD, halves(near, near + 3), random.randint(1, 2))
    approaches = {
        Mode.RAIL: (coast.railhead, [[lorry], [train]]),
        Mode.SEA: (coast.port, [[coast_road], [lorry, link], [train, link]]),
    }
    roles = random.sample(("open", "opens later", "missed by the transfer", "gone"), 4)
    services, arrivals = [], []
    for role, mode in zip(roles, (Mode.RAIL, Mode.RAIL, Mode.SEA, Mode.SEA), strict=True):
        hub, ways = approaches[mode]
        opens = random.randint(1, 2) * (role == "opens later")
        reached = sorted(chain(way).arrival(start + opens * _TURN_MINUTES) for way in ways)
        reached = [time for time in reached if time < start + DAY]  # not by the next day's train
        if role in ("open", "opens later"):
            departs = _round_up(random.choice(reached[:2]) + transfers[hub]) + halves(0, 0.5)
            minutes, room = halves(coast.onward, coast.onward + 1), random.randint(1, 2)
            arrivals.append(departs + minutes)
        else:
            too_soon = (
                _round_up(reached[0])
                if role == "missed by the transfer"
                else _round_up(reached[0]) - halves(1, 3)
            )
            departs, minutes, room = too_soon, halves(coast.onward - 2, coast.onward), random.randint(1, 2)
        services.append(_Leg(leg(hub, coast.destination, mode, minutes, room, departs), opens))
    # The booked ship sails once a shipment that waits out the simulation has queued for it.
    sails = start + QUEUE + _TURNS * _TURN_MINUTES + halves(0, 1)
    due = max(arrivals) + halves(2, 4)
    booked = leg(_ORIGIN, coast.destination, Mode.SEA, due - sails - SLOWDOWN[Congestion.CLOSED], 0, sails)
    return _Corridor(
        legs=[
            _Leg(replace(booked, congestion=Congestion.CLOSED)),
            *map(_Leg, (lorry, train, link, coast_road)),
            *services,
        ],
        hubs=[Hub(name=name, transfer_h=minutes / HOUR) for name, minutes in transfers.items()],
        savings=[due - arrival for arrival in arrivals],
    )


def _round_up(moment: int) -> int:
    return -(-moment // _STEP) * _STEP


def _route(route_id: str, leg: _Leg) -> Route:
    road = leg.road
    return Route(
        id=route_id,
        lane=road.lane,
        hours=road.drive / HOUR,
        traffic=(*[CLOSED] * leg.opens, Traffic(congestion=road.congestion, room=road.room)),
        mode=road.mode,
        departs=tuple(f"{time // HOUR:02}:{time % HOUR:02}" for time in road.departures),
    )
