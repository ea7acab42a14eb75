"""The fixed scenarios of kolkata, vizag and mundra. The places are real, and the figures made up."""

from dispatchlab.envs.shipment.generators.draws import CLOSED, HEAVY
from dispatchlab.envs.shipment.generators.named import (
    NAMED_CARRIERS,
    clear,
    light,
    numbered_routes,
    numbered_shipments,
)
from dispatchlab.envs.shipment.task import Disruption, Hub, ShipmentTask

_KOLKATA = ShipmentTask(
    id="shipment-kolkata-named",
    start="Tue 06:00",
    turns=6,
    turn_minutes=60,
    forecast_turns=3,
    carriers=NAMED_CARRIERS,
    routes=numbered_routes(
        ("lane", "hours", "traffic"),
        [
            ("Kolkata-Jamshedpur", 6.5, [CLOSED]),
            ("Kolkata-Jamshedpur", 6.5, [clear(2), clear(2), CLOSED]),
            ("Kolkata-Jamshedpur", 9, [light(1)]),
            ("Kolkata-Jamshedpur", 7, [CLOSED, clear(2)]),
            ("Kolkata-Siliguri", 13, [CLOSED]),
            ("Kolkata-Siliguri", 13.5, [light(1), CLOSED, light(1)]),
            ("Kolkata-Siliguri", 13, [clear(2), clear(2), clear(2), CLOSED]),
            ("Kolkata-Siliguri", 15.5, [clear(1)]),
            ("Kolkata-Siliguri", 14, [*[CLOSED] * 4, clear(1)]),
        ],
    ),
    shipments=numbered_shipments(
        ("R1", -3, 6, 240_000, "steel", "Atlas"),
        ("R5", -4, 7, 410_000, "vaccines", "Swift"),
        ("R1", -2.5, 5, 36_000, "fish", "Lotus"),
        ("R5", -3, 6, 0, "relief kits", "Atlas"),
        ("R1", -2, 5.5, 58_000, "tyres", "Swift"),
        ("R5", -2, 5, 19_000, "rice", "Lotus"),
    ),
    disruptions=(Disruption(cause="flooding", routes=("R1", "R5")),),
)

_VIZAG = ShipmentTask(
    id="shipment-vizag-named",
    start="Thu 08:00",
    turns=4,
    carriers=NAMED_CARRIERS,
    hubs=(Hub(name="Rajahmundry", transfer_h=1), Hub(name="Kakinada", transfer_h=2)),
    routes=numbered_routes(
        ("lane", "mode", "hours", "departs", "traffic"),
        [
            ("Vizag-Chennai", "sea", 22, ["14:00"], [CLOSED]),
            ("Vizag-Kakinada", "road", 4.5, [], [clear(1)]),
            ("Vizag-Rajahmundry", "rail", 3, ["09:00"], [clear(2)]),
            ("Vizag-Rajahmundry", "road", 5, [], [light(2)]),
            ("Rajahmundry-Kakinada", "road", 1.5, [], [clear(2)]),
            ("Kakinada-Chennai", "sea", 16, ["13:00"], [clear(3)]),
            ("Kakinada-Chennai", "sea", 17, ["16:30"], [clear(3)]),
            ("Rajahmundry-Chennai", "rail", 16, ["10:00"], [clear(2)]),
            ("Rajahmundry-Chennai", "rail", 19, ["15:30"], [CLOSED, CLOSED, clear(2)]),
        ],
    ),
    shipments=numbered_shipments(
        ("R1", -4, 5, 520_000, "vaccines", "Swift"),
        ("R1", -3, 5, 150_000, "steel", "Atlas"),
        ("R1", -4.5, 6, 64_000, "fish", "Lotus"),
        ("R1", -2, 4.5, 0, "relief kits", "Atlas"),
        ("R1", -4, 5, 27_000, "rice", "Lotus"),
    ),
    disruptions=(Disruption(cause="closure", routes=("R1",)),),
)

_MUNDRA = ShipmentTask(
    id="shipment-mundra-named",
    start="Wed 07:00",
    turns=6,
    carriers=NAMED_CARRIERS,
    routes=numbered_routes(
        ("region", "lane", "hours", "traffic"),
        [
            ("Maharashtra", "Mundra-Mumbai", 17, [light(1)]),
            ("Maharashtra", "Mundra-Mumbai", 18, [clear(1)]),
            ("Gujarat", "Mundra-Ahmedabad", 7, [HEAVY]),
            ("Gujarat", "Mundra-Ahmedabad", 7.5, [clear(2)]),
            ("Gujarat", "Mundra-Ahmedabad", 8, [HEAVY, HEAVY, HEAVY, light(2)]),
            ("Gujarat", "Mundra-Ahmedabad", 8.5, [CLOSED]),
            ("Rajasthan", "Mundra-Jaipur", 17, [CLOSED]),
            ("Rajasthan", "Mundra-Jaipur", 17.5, [CLOSED]),
            ("Rajasthan", "Mundra-Jaipur", 18, [CLOSED, clear(1)]),
            ("Rajasthan", "Mundra-Jaipur", 18.5, [light(2)]),
            ("Haryana", "Mundra-Gurugram", 22, [HEAVY]),
            ("Haryana", "Mundra-Gurugram", 22, [clear(2), clear(2), clear(2), clear(2), HEAVY]),
            ("Haryana", "Mundra-Gurugram", 23, [HEAVY, HEAVY, clear(3)]),
            ("Haryana", "Mundra-Gurugram", 23.5, [HEAVY]),
            ("Punjab", "Mundra-Ludhiana", 25, [HEAVY]),
            ("Punjab", "Mundra-Ludhiana", 25.5, [CLOSED]),
            ("Punjab", "Mundra-Ludhiana", 26, [HEAVY]),
            ("Punjab", "Mundra-Ludhiana", 25.5, [light(3)]),
        ],
    ),
    shipments=numbered_shipments(
        ("R3", -1, 3, 82_000, "cotton", "Atlas"),
        ("R11", -2, 4.5, 690_000, "phones", "Swift"),
        ("R7", -2, 5, 0, "relief kits", "Lotus"),
        ("R15", 0.5, 2, 41_000, "tyres", "Atlas"),
        ("R1", 2, 0, 130_000, "steel", "Lotus"),
        ("R3", -2, 4, 310_000, "vaccines", "Swift"),
        ("R11", 0, 2.5, 95_000, "engines", "Atlas"),
        ("R7", -1.5, 4, 23_000, "tiles", "Atlas"),
        ("R15", -1, 3.5, 56_000, "mangoes", "Lotus"),
        ("R1", 3, 0, 18_000, "tea", "Swift"),
        ("R3", 0.5, 2, 14_000, "rice", "Lotus"),
        ("R11", -1.5, 4, 38_000, "fish", "Lotus"),
        ("R7", -0.5, 3, 175_000, "steel", "Swift"),
        ("R15", -2, 5, 220_000, "engines", "Swift"),
        ("R1", 1.5, 0, 47_000, "cotton", "Atlas"),
        ("R3", -0.5, 2.5, 29_000, "mangoes", "Atlas"),
        ("R11", -1, 3, 21_000, "tiles", "Swift"),
        ("R7", 0, 2.5, 66_000, "tea", "Lotus"),
        ("R15", -0.5, 3, 12_000, "rice", "Atlas"),
        ("R3", -1.5, 3.5, 104_000, "tyres", "Swift"),
        ("R11", 0.5, 2, 33_000, "cotton", "Lotus"),
        ("R1", 2.5, 0, 260_000, "phones", "Swift"),
    ),
    disruptions=(Disruption(cause="accident", routes=("R3", "R7", "R11", "R15")),),
)

NAMED_CRISES = {"kolkata": _KOLKATA, "vizag": _VIZAG, "mundra": _MUNDRA}
