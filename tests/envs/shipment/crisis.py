"""A small hand-written crisis, and shorthand for its actions."""

from dispatchlab.envs.shipment.task import ShipmentTask
from tests.helpers import SHIPMENT, replay, shipment_problems

STATUS = {"action_type": "get_network_status"}
END = {"action_type": "end_turn"}
CRISES = ("kolkata", "vizag", "mundra")


def sample(tier, mode="turns"):
    """Fewer tasks of the larger crises, which take longer."""
    return shipment_problems(tier, 12 if tier in CRISES else 40, mode)


def route(key, hours, *traffic, lane="Mumbai-Pune"):
    timeline = [{"congestion": congestion, "room": room} for congestion, room in traffic]
    return {"id": key, "lane": lane, "hours": hours, "traffic": timeline}


def shipment(number, **changes):
    usual = {"cargo": "tea", "route": "R1", "carrier": "Atlas", "value": 0, "delay_h": 4, "sla_buffer_h": -1}
    return {"id": f"SHIP-00{number}", **usual, **changes}


def crisis(**changes):
    """At 9am two shipments queue on R1 for 5pm. R2 takes one for 1pm, and R3 opens in the second turn."""
    fields = {
        "id": "crisis",
        "turns": 3,
        "carriers": ["Atlas", "Lotus"],
        "routes": [
            route("R1", 4, ("heavy", 0)),
            route("R2", 4, ("clear", 1)),
            route("R3", 5, ("closed", 0), ("clear", 1)),
            route("R4", 4, ("clear", 5), lane="Delhi-Agra"),
        ],
        "shipments": [shipment(1), shipment(2)],
        "disruptions": [{"cause": "flooding", "routes": ["R1"]}],
    }
    return ShipmentTask.model_validate(fields | changes)


def reroute(number, new_route, **more):
    return {
        "action_type": "reroute_shipment",
        "shipment_id": f"SHIP-00{number}",
        "new_route": new_route,
        **more,
    }


def prioritise(*numbers):
    return {"action_type": "set_priority", "priority_ids": [f"SHIP-00{number}" for number in numbers]}


def tell(number, message):
    return {"action_type": "communicate_eta", "shipment_id": f"SHIP-00{number}", "message": message}


def escalate(number):
    return {"action_type": "escalate", "shipment_id": f"SHIP-00{number}", "reason": "stuck"}


def played(*replies, task=None, mode=None):
    return replay(SHIPMENT, task or crisis(), *replies, mode=mode)


def last_observation(*replies, task=None):
    return played(*replies, task=task).messages[-1]["content"]


def floods(**changes):
    """R2 is fastest but floods in the third turn, R3 is slow and safe, and R4 drains in the second."""
    routes = [
        route("R1", 4, ("closed", 0)),
        route("R2", 4, ("clear", 2), ("clear", 2), ("closed", 0)),
        route("R3", 7, ("clear", 1)),
        route("R4", 5, ("closed", 0), ("clear", 1)),
    ]
    shipments = [shipment(1, delay_h=6, value=90_000), shipment(2, delay_h=6)]
    return crisis(**{"routes": routes, "shipments": shipments, "turns": 4, "forecast_turns": 2} | changes)


def leg(key, lane, hours, mode="road", *departs, traffic=("clear", 1)):
    return route(key, hours, traffic, lane=lane) | {"mode": mode, "departs": departs}


LEGS = [
    leg("R1", "Vizag-Chennai", 20, "sea", traffic=("closed", 0)),
    leg("R2", "Vizag-Kakinada", 3, traffic=("clear", 2)),
    leg("R3", "Kakinada-Chennai", 10, "sea", "13:00"),
    leg("R4", "Kakinada-Chennai", 12, "sea", "2:00", "15:00"),
    leg("R5", "Kakinada-Chennai", 18),
]


def voyage(**changes):
    """From 9am, R2 reaches Kakinada at noon, and the transfer ends at 2pm."""
    return crisis(**{"routes": LEGS, "hubs": [{"name": "Kakinada", "transfer_h": 2}]} | changes)


def regional(**changes):
    """Two shipments queue on R1 in the West, and two on R3 in the North."""
    west = [route("R1", 4, ("heavy", 0)), route("R2", 4, ("clear", 1))]
    north = [
        route(key, 4, state, lane="Delhi-Agra") for key, state in (("R3", ("heavy", 0)), ("R4", ("light", 1)))
    ]
    routes = [each | {"region": "West"} for each in west] + [each | {"region": "North"} for each in north]
    shipments = [shipment(1), shipment(2), shipment(3, route="R3"), shipment(4, route="R3", value=90_000)]
    return crisis(**{"routes": routes, "shipments": shipments} | changes)


def status_of(region):
    return STATUS | {"region": region}
