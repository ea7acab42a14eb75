import json
from functools import cache

from dispatchlab.envs import Problem, get_environment, play
from dispatchlab.envs.loop import Replay
from dispatchlab.stage import Stage

PHASES = [Stage.phase(number) for number in (1, 2, 3, 4)]
SHIPMENT = get_environment("shipment")
PACK_ROUTE = get_environment("pack_route")


@cache
def shipment_problems(tier, count, mode="turns"):
    return [Problem(SHIPMENT, SHIPMENT.task(tier, "val", index), mode) for index in range(count)]


def replay(environment, task, *replies, mode=None):
    """Play replies, given as text or as what their JSON holds."""
    texts = [reply if isinstance(reply, str) else json.dumps(reply) for reply in replies]
    return play([Problem(environment, task, environment.resolve_mode(mode))], Replay({task.id: texts}))[0]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def pack_row(task_id="day", **changes):
    """Two vans of 100 dl. The best plan, A-B and C-D, takes 480 s."""
    volumes = [("P1", "A", 30), ("P2", "A", 20), ("P3", "B", 50), ("P4", "C", 60), ("P5", "D", 10)]
    instance = {
        "stops": ["A", "B", "C", "D"],
        "parcels": [{"id": key, "stop": stop, "volume_dl": volume} for key, stop, volume in volumes],
        "vans": 2,
        "capacity_dl": 100,
        "travel_s": [
            [0, 100, 110, 120, 130],
            [105, 0, 10, 200, 210],
            [100, 20, 0, 220, 230],
            [125, 200, 220, 0, 30],
            [120, 210, 230, 40, 0],
        ],
    }
    plan = [{"route": ["A", "B"], "parcels": []}, {"route": ["C", "D"], "parcels": []}]
    reference = {"optimum_s": 480, "floor_s": 400, "plans": {"optimum": plan}}
    return {"id": task_id, "instance": instance | changes, "reference": reference}


@cache
def _pack_task(tier, index):
    return PACK_ROUTE.task(tier, "val", index)


def pack_problems(tier, count, mode="one_shot"):
    return [Problem(PACK_ROUTE, _pack_task(tier, index), mode) for index in range(count)]
