from itertools import permutations, product
from random import Random

import pytest

from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.solvers import baselines, proof, reference
from dispatchlab.envs.pack_route.solvers.nearest import nearest_plan
from dispatchlab.envs.pack_route.solvers.packing import any_packing, fewest_visits, first_fit_decreasing
from dispatchlab.envs.pack_route.solvers.tours import best_tour, route_packing, tour_bound, tour_cost
from dispatchlab.envs.pack_route.task import Instance
from dispatchlab.errors import InputError
from tests.helpers import pack_problems, pack_row


def unruly(seed, stops=4, parcels=7):
    """Times with no geometry at all, so that short cuts abound. The third van is not always needed."""
    random = Random(seed)
    names = [f"S{number}" for number in range(stops)]
    drops = [*names, *random.choices(names, k=parcels - stops)]
    volumes = [random.randint(1, 40) for _ in drops]
    return Instance(
        stops=names,
        parcels=[{"id": f"P{n}", "stop": stop, "volume_dl": volumes[n]} for n, stop in enumerate(drops)],
        vans=3,
        capacity_dl=max(*volumes, round(sum(volumes) * random.uniform(0.42, 0.6))),
        travel_s=[[random.randint(0, 300) * (a != b) for b in range(stops + 1)] for a in range(stops + 1)],
    )


def every_packing(instance):
    volumes = instance.volumes()
    for packing in product([0], *[range(instance.vans)] * (len(volumes) - 1)):
        loads = [
            sum(v for v, mine in zip(volumes, packing, strict=True) if mine == van) for van in set(packing)
        ]
        if max(loads) <= instance.capacity_dl:
            yield packing


def cost(instance, plan):
    found = inspect(instance, plan)
    assert found.valid, found.errors
    return found.cost_s


@pytest.mark.parametrize("seed", range(8))
def test_cp_sat_agrees_with_brute_force_and_the_reference_is_valid(seed):
    instance = unruly(seed)
    best = min(cost(instance, route_packing(instance, packing)) for packing in every_packing(instance))
    found = proof.prove(instance, start=None)
    assert (found.proven, found.lower_bound_s, cost(instance, found.plan)) == (True, best, best)
    assert cost(instance, reference.solve(instance)) >= best


def test_cp_sat_proves_generated_easy_tasks_optimal():
    for problem in pack_problems("easy", 12):
        found = proof.prove(problem.task.instance, problem.task.reference.plans["optimum"])
        assert (found.proven, found.cost_s) == (True, problem.task.reference.optimum_s)


def test_a_proof_that_runs_out_of_time_keeps_its_start_and_gives_a_true_bound():
    task = pack_problems("medium", 1)[0].task
    found = proof.prove(task.instance, task.reference.plans["stop_aware_best"], time_limit=1e-3)
    assert not found.proven
    assert found.lower_bound_s <= task.reference.optimum_s <= found.cost_s <= task.reference.stop_aware_best_s


def test_the_reference_never_returns_to_a_stop_as_a_short_cut():
    hub = [[0, 1, 50, 50, 50], [1, 0, 1, 1, 1], [50, 1, 0, 50, 50], [50, 1, 50, 0, 50], [50, 1, 50, 50, 0]]
    instance = Instance(**pack_row(travel_s=hub, vans=1, capacity_dl=200)["instance"])
    assert cost(instance, reference.solve(instance)) == 152


def test_a_stop_larger_than_a_van_is_shared():
    parcels = [{"id": f"P{number}", "stop": "A", "volume_dl": 60} for number in range(2)]
    instance = Instance(stops=["A"], parcels=parcels, vans=5, capacity_dl=100, travel_s=[[7, 10], [20, 7]])
    assert cost(instance, reference.solve(instance)) == cost(instance, baselines.stop_aware(instance)) == 60


def test_a_long_tour_is_optimal():
    instance, nodes = unruly(0, stops=7, parcels=7), range(1, 8)
    assert tour_cost(instance, best_tour(instance, nodes)) == min(
        tour_cost(instance, t) for t in permutations(nodes)
    )


def test_ffd_takes_parcels_by_falling_volume_and_then_by_index():
    assert first_fit_decreasing([3, 6, 3, 5], vans=2, capacity=10) == [0, 0, 1, 1]


def test_a_packing_is_found_where_first_fit_fails():
    volumes = [5, 4, 3, 3, 3, 2]
    assert first_fit_decreasing(volumes, 2, 10) is None
    assert sum(volume * van for volume, van in zip(volumes, any_packing(volumes, 2, 10), strict=True)) == 10


@pytest.mark.parametrize(("volumes", "vans"), [([34] * 31, 15), ([70, 70, 40], 2)])
def test_parcels_that_cannot_be_packed_are_refused(volumes, vans):
    with pytest.raises(InputError, match="can't be packed"):
        any_packing(volumes, vans, 100)


@pytest.mark.parametrize("seed", range(8))
def test_stop_aware_makes_the_fewest_visits(seed):
    instance = unruly(seed, stops=3)

    def visits(packing):
        return len(set(zip(instance.parcel_nodes(), packing, strict=True)))

    assert visits(fewest_visits(instance, seed)) == min(map(visits, every_packing(instance)))


@pytest.mark.parametrize(("stops", "parcels"), [(3, 4), (5, 60), (9, 9), (42, 50)])
@pytest.mark.parametrize("time_limit", [None, 1e-6])
def test_the_reference_is_never_worse_than_a_baseline_however_short_its_time(stops, parcels, time_limit):
    instance = unruly(stops, stops, parcels)
    rivals = [baselines.ffd(instance), baselines.stop_aware(instance), nearest_plan(instance)]
    assert cost(instance, reference.solve(instance, time_limit)) <= min(
        cost(instance, each) for each in rivals
    )


def test_the_bound_on_a_tour_is_one():
    for instance in (unruly(seed, stops=5) for seed in range(20)):
        nodes = range(1, 6)
        assert 0 < tour_bound(instance, nodes) <= tour_cost(instance, best_tour(instance, nodes))
