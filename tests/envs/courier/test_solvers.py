from collections import defaultdict
from math import inf
from random import Random
from statistics import fmean

import pytest

from dispatchlab.envs.courier.actions import ACTIONS
from dispatchlab.envs.courier.simulation import expect
from dispatchlab.envs.courier.solvers import certain, solve
from dispatchlab.envs.courier.solvers.greedy import greedy
from dispatchlab.envs.courier.world import world_of
from tests.envs.courier.maps import COURIER, task_on, world_for

SMALL = {
    1: {"cells": "....#", "shape": (4, 4), "parcels": 1, "steps": 16, "energy": (8, 20)},
    2: {"cells": ".....#CT", "shape": (3, 4), "parcels": 3, "steps": 24, "energy": (3, 10)},
    3: {"cells": "..SWT", "shape": (2, 3), "parcels": 2, "steps": 8, "energy": (6, 12)},
    4: {"cells": "...SSW#", "shape": (3, 3), "parcels": 1, "steps": 7, "energy": (6, 12)},
}


def small_task(subtask, seed):
    random, kind = Random(f"{subtask}/{seed}"), SMALL[subtask]
    rows, cols = kind["shape"]
    grid = [random.choices(kind["cells"], k=cols) for _ in range(rows)]
    grid[0][0] = grid[0][1] = "."
    free = [(r, c) for r in range(rows) for c in range(cols) if grid[r][c] != "#"]
    parcels = [
        (*source, *destination, random.choice([10, 60, 100]), random.randrange(kind["steps"]))
        for source, destination in (random.sample(free, 2) for _ in range(kind["parcels"]))
    ]
    budgets = {"max_steps": kind["steps"], "energy": random.randint(*kind["energy"])}
    chance = {"p_slide": 0.4, "p_wind": 0.3, "traffic_period": random.randint(3, 5)}
    return task_on("/".join(map("".join, grid)), parcels, energy_cap=kind["energy"][1], **budgets, **chance)


def brute_force(world):
    """The best of all answers. Two that lead to the same distribution have the same future."""
    best, layer = -1e9, {((world.start, 1.0),): 0.0}
    for t in range(world.scenario.max_steps + 1):
        following = {}
        for present, score in layer.items():
            best = max(best, score + sum(odds * world.rest(state, t) for state, odds in present))
            for action in ACTIONS if t < world.scenario.max_steps else ():
                total, after = score, defaultdict(float)
                for state, odds in present:
                    if world.is_over(state, t):
                        total += odds * world.rest(state, t)
                        continue
                    gain, _, outcomes = world.step(state, action, t)
                    total += odds * gain
                    for each, share in outcomes:
                        after[each] += odds * share
                key = tuple(sorted((state, round(odds, 12)) for state, odds in after.items()))
                following[key] = max(total, following.get(key, -1e9))
        layer = following
    return best


@pytest.mark.parametrize("subtask", SMALL)
@pytest.mark.slow
def test_the_reference_equals_brute_force_on_small_maps(subtask):
    for seed in range(25):
        world = world_for(small_task(subtask, seed))
        assert expect(world, solve(world)).raw == pytest.approx(brute_force(world)), seed


@pytest.mark.parametrize(
    "rules", [{"charge_cost": 0}, {"invalid_cost": 0}, {"first_step": 1, "pick_cost": 3, "energy_bonus": 0.5}]
)
@pytest.mark.slow
def test_and_under_other_rules(rules):
    for seed in range(10):
        world = world_for(small_task(2, seed), **rules)
        assert expect(world, solve(world)).raw == pytest.approx(brute_force(world)), seed


@pytest.mark.parametrize("tier", COURIER.tiers)
def test_the_reference_is_never_below_greedy_and_beats_it_beyond_subtask_1(tier):
    worlds = [world_of(COURIER.task(tier, "val", index).scenario, COURIER.rules) for index in range(8)]
    margins = [expect(each, solve(each)).raw - expect(each, greedy(each)).raw for each in worlds]
    assert min(margins) >= -1e-9
    assert fmean(margins) > 5 or tier == "1"


@pytest.mark.parametrize(("index", "best_known"), [(0, 324.5), (1, 333.7), (3, 404.6)])
def test_under_chance_it_keeps_the_searched_order_of_parcels(index, best_known):
    """In greedy's order, the beam ends at least 9 points lower on each of these."""
    world = world_for(COURIER.task("3", "val", index))
    assert expect(world, solve(world)).raw >= best_known


def test_it_repeats_a_drop_where_ice_leaves_its_place_in_doubt():
    world = world_for(task_on(".S../....", [(0, 0, 0, 2, 100, 12)], p_slide=0.5))
    assert greedy(world) == ("PICK", "RIGHT", "RIGHT", "DROP")
    assert solve(world) == ("PICK", "RIGHT", "DROP", "RIGHT", "DROP")


def test_it_skips_a_parcel_that_is_walled_in():
    world = world_for(task_on("..#.", [(0, 0, 0, 3, 100, 9), (0, 1, 0, 0, 100, 9)]))
    assert solve(world) == ("RIGHT", "PICK", "LEFT", "DROP")


@pytest.mark.parametrize("subtask", [2, 3])
def test_a_search_that_is_out_of_time_or_work_falls_back_on_greedy(subtask, monkeypatch):
    task = COURIER.task(str(subtask), "val", 0)
    full, cut = (expect(world := world_for(task), solve(world, seconds)).raw for seconds in (inf, -1))
    assert full > cut == max(expect(world, answer).raw for answer in (greedy(world), ()))
    monkeypatch.setattr(certain, "_MOST_WORK", -1)
    assert certain.search(world.without_chance(), True, inf) == ()
