"""Scenarios written by hand, and a second simulator that shares no code with the real one."""

from dispatchlab.envs import get_environment
from dispatchlab.envs.courier.rules import Rules
from dispatchlab.envs.courier.task import CourierTask
from dispatchlab.envs.courier.world import World

COURIER = get_environment("courier")
EXAMPLE_ANSWER = "RIGHT;PICK;DOWN;DOWN;RIGHT;RIGHT;DROP"
MOVES = {"UP": (-1, 0), "DOWN": (1, 0), "LEFT": (0, -1), "RIGHT": (0, 1)}


def task_on(grid="...#/..../....", parcels=((0, 1, 2, 3, 100, 12),), **changes):
    """By default the contest's own example. A parcel is (sr, sc, dr, dc, reward, deadline)."""
    keys, lines = ("sr", "sc", "dr", "dc", "reward", "deadline"), grid.split("/")
    fields = {"id": "example", "subtask": 1, "rows": len(lines), "cols": len(lines[0]), "grid": grid}
    fields |= {"start_r": 0, "start_c": 0, "energy": 20, "energy_cap": 20, "max_steps": 30}
    packages = [{"id": n, **dict(zip(keys, each, strict=True))} for n, each in enumerate(parcels)]
    return CourierTask(**(fields | {"packages": packages} | changes))


def world_for(task, **rules):
    return World(task.scenario, Rules(**rules))


def play_by_the_book(task, actions, random):
    """One run's raw score under the default rules."""
    grid, at, energy = task.grid.split("/"), (task.start_r, task.start_c), task.energy
    waiting, held, score = sorted(task.packages, key=lambda each: each.id), None, 0.0

    def entered(cell, way, t):
        row, column = cell[0] + way[0], cell[1] + way[1]
        kind = grid[row][column] if 0 <= row < task.rows and 0 <= column < task.cols else "#"
        closed = kind == "T" and task.traffic_period > 2 and t % task.traffic_period > 1
        return None if kind == "#" or closed else (row, column)

    for t, action in enumerate((*actions, *["WAIT"] * task.max_steps)[: task.max_steps]):
        if energy == 0:
            break
        here = [each for each in waiting if (each.sr, each.sc) == at] if action == "PICK" else []
        score -= action not in ("PICK", "DROP")
        energy -= action in MOVES or action == "WAIT"
        if action in MOVES and (there := entered(at, way := MOVES[action], t)):
            at = there
            if grid[at[0]][at[1]] == "S" and random.random() < task.p_slide:
                at = entered(at, way, t) or at
            elif grid[at[0]][at[1]] == "W" and random.random() < task.p_wind:
                at = entered(at, random.choice([(0, 1), (0, -1)] if way[0] else [(1, 0), (-1, 0)]), t) or at
        elif here and not held:
            waiting.remove(held := here[0])
        elif action == "DROP" and held and (held.dr, held.dc) == at:
            score, held = score + held.reward * max(0, 1 - 0.05 * max(0, t - held.deadline)), None
            if not waiting:
                return score + 0.1 * energy
        elif action == "CHARGE" and grid[at[0]][at[1]] == "C":
            energy = min(energy + 5, task.energy_cap)
        elif action != "WAIT":
            score -= 5
    return score - 50 * (len(waiting) + bool(held))
