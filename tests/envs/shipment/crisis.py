"""A small hand-written crisis, and shorthand for its actions."""

from dispatchlab.envs.shipment.task import ShipmentTask
from tests.helpers import SHIPMENT, replay

STATUS = {"action_type": "get_network_status"}
END = {"action_type": "end_turn"}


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
