"""The fixed scenarios of easy, medium and hard, after the public Logistics Shipment environment.

Routes R1 to R6 and each shipment's route, buffer, delay and value are that environment's
(leavin1611/Logistics-hackathon-env). The room, the other routes and the later traffic are ours.
"""

from collections.abc import Iterable
from typing import Any

from dispatchlab.envs.shipment.generators.draws import CLOSED, HEAVY
from dispatchlab.envs.shipment.task import Congestion, Disruption, Route, Shipment, ShipmentTask, Traffic

_MUMBAI, _DELHI, _CHENNAI = "Mumbai-Pune", "Delhi-Agra", "Chennai-Bangalore"
NAMED_CARRIERS = ("Atlas", "Lotus", "Swift")


def clear(room: int) -> Traffic:
    return Traffic(congestion=Congestion.CLEAR, room=room)


def light(room: int) -> Traffic:
    return Traffic(congestion=Congestion.LIGHT, room=room)


def _routes(r2: list[Traffic], r6: list[Traffic], r7: list[Traffic]) -> tuple[Route, ...]:
    rows = [
        (_MUMBAI, 3.5, [HEAVY]),
        (_MUMBAI, 4.0, r2),
        (_DELHI, 4.5, [Traffic(congestion=Congestion.MODERATE, room=1)]),
        (_DELHI, 3.2, [clear(1)]),
        (_CHENNAI, 5.0, [HEAVY]),
        (_CHENNAI, 5.5, r6),
        (_MUMBAI, 4.5, r7),
        (_MUMBAI, 5.0, [CLOSED]),
        (_CHENNAI, 6.0, [HEAVY]),
        (_CHENNAI, 6.5, [CLOSED]),
        (_DELHI, 5.0, [HEAVY]),
        (_DELHI, 5.5, [CLOSED]),
    ]
    return numbered_routes(("lane", "hours", "traffic"), rows)


def numbered_routes(keys: tuple[str, ...], rows: Iterable[tuple[Any, ...]]) -> tuple[Route, ...]:
    return tuple(
        Route(id=f"R{number}", **dict(zip(keys, row, strict=True)))
        for number, row in enumerate(rows, start=1)
    )


def numbered_shipments(*rows: tuple[str, float, float, int, str, str]) -> tuple[Shipment, ...]:
    return tuple(
        Shipment(
            id=f"SHIP-{number:03}",
            route=route,
            sla_buffer_h=buffer,
            delay_h=delay,
            value=value,
            cargo=cargo,
            carrier=carrier,
            perishable=cargo in ("mangoes", "vaccines", "fish"),
        )
        for number, (route, buffer, delay, value, cargo, carrier) in enumerate(rows, start=1)
    )


NAMED = {
    "easy": ShipmentTask(
        id="shipment-easy-named",
        turns=3,
        carriers=NAMED_CARRIERS,
        routes=tuple(route for route in _routes([light(2)], [light(1)], [HEAVY]) if route.lane == _MUMBAI),
        shipments=numbered_shipments(
            ("R1", -1, 3, 12_000, "mangoes", "Atlas"), ("R1", 0.5, 2.5, 31_000, "tyres", "Lotus")
        ),
        disruptions=(Disruption(cause="congestion", routes=("R1",)),),
    ),
    "medium": ShipmentTask(
        id="shipment-medium-named",
        turns=5,
        carriers=NAMED_CARRIERS,
        routes=tuple(
            route
            for route in _routes([light(1)], [light(1)], [HEAVY, HEAVY, clear(2)])
            if route.lane != _CHENNAI
        ),
        shipments=numbered_shipments(
            ("R1", -2, 3.5, 45_000, "mangoes", "Atlas"),
            ("R3", 1.5, 0, 28_000, "cotton", "Lotus"),
            ("R1", -4, 5, 180_000, "vaccines", "Swift"),
            ("R1", -1, 2.5, 22_000, "tiles", "Lotus"),
        ),
        disruptions=(
            Disruption(cause="congestion", routes=("R1",)),
            Disruption(cause="accident", routes=("R1",)),
            Disruption(cause="strike", carrier="Swift"),
        ),
    ),
    "hard": ShipmentTask(
        id="shipment-hard-named",
        turns=7,
        carriers=NAMED_CARRIERS,
        routes=_routes(
            r2=[*[light(1)] * 4, HEAVY],
            r6=[*[light(1)] * 3, light(2)],
            r7=[HEAVY, HEAVY, clear(1), clear(2)],
        ),
        shipments=numbered_shipments(
            ("R1", -6, 8, 950_000, "vaccines", "Swift"),
            ("R3", -3, 4, 0, "relief kits", "Swift"),
            ("R5", -2, 5, 340_000, "phones", "Atlas"),
            ("R1", -1, 3, 88_000, "engines", "Lotus"),
            ("R3", 2, 2, 120_000, "steel", "Atlas"),
            ("R5", -4, 6, 75_000, "fish", "Swift"),
            ("R1", -8, 0, 15_000, "cotton", "Lotus"),
        ),
        disruptions=(
            Disruption(cause="closure", routes=("R1",)),
            Disruption(cause="congestion", routes=("R5",)),
            Disruption(cause="bankruptcy", carrier="Swift"),
            Disruption(cause="cold-chain failure", shipments=("SHIP-001", "SHIP-006")),
        ),
    ),
}
