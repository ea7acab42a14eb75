from functools import reduce
from itertools import combinations, product
from statistics import fmean

import pytest

from dispatchlab.envs import Problem, Script, play
from dispatchlab.envs.shipment.actions import Reroute
from dispatchlab.envs.shipment.rules.network import opening_network
from dispatchlab.envs.shipment.rules.raw_score import Stakes, raw_score
from dispatchlab.envs.shipment.rules.simulation import carry_out
from dispatchlab.envs.shipment.solvers.planner import planned_moves
from dispatchlab.envs.shipment.solvers.search import best_moves
from dispatchlab.rewards import ALL_REWARDS
from tests.envs.shipment.crisis import crisis, route, sample, shipment
from tests.helpers import SHIPMENT, shipment_problems

REFERENCE = SHIPMENT.policies["reference"]


@pytest.mark.parametrize(
    ("tier", "mode"),
    [*product(SHIPMENT.tiers, ["turns"]), *product(["easy", "medium", "hard", "vizag"], ["one_shot"])],
)
@pytest.mark.slow
def test_the_reference_is_faultless(tier, mode):
    problems = [*sample(tier, mode), Problem(SHIPMENT, SHIPMENT.named(tier), mode)]
    for transcript in play(problems, REFERENCE):
        assert transcript.facts.faults == ()
        assert list(ALL_REWARDS(transcript).values()) == pytest.approx([1] * 4)


def best_by_brute_force(start):
    """Every route, carrier, priority and escalation, good or bad, through the rules themselves."""
    stakes, ids, best = Stakes(start), list(start.loads), 0
    options = [
        [(road.id, carrier) for road in start.lane(load) for carrier in {load.carrier, working(start)}]
        for load in start.loads.values()
    ]
    subsets = [subset for size in range(len(ids) + 1) for subset in combinations(ids, size)]
    for choice in product(*options):
        moves = [
            Reroute(shipment_id=key, new_route=r, new_carrier=c)
            for key, (r, c) in zip(ids, choice, strict=True)
        ]
        moved = reduce(carry_out, moves, start)
        for escalated in subsets:
            network = reduce(lambda each, key: each.escalate(each.loads[key]), escalated, moved)
            for favoured in subsets:
                best = max(best, raw_score(*stakes.totals(network.prioritise(frozenset(favoured)))))
    return best


def working(network):
    return next(carrier for carrier in network.carriers if carrier not in network.stopped_carriers)


@pytest.mark.parametrize(("tier", "count"), [("easy", 10), ("medium", 6), ("hard", 3)])
@pytest.mark.slow
def test_the_search_equals_brute_force_on_one_turn(tier, count):
    for problem in shipment_problems(tier, count):
        start = opening_network(
            problem.task.model_copy(update={"turns": 1, "shipments": problem.task.shipments[:3]})
        )
        found = Stakes(start).totals(reduce(carry_out, best_moves(start, start), start))
        assert raw_score(*found) == pytest.approx(best_by_brute_force(start))


@pytest.mark.slow
def test_the_planner_equals_brute_force_on_one_turn():
    for problem in sample("vizag")[:4]:
        booked = problem.task.shipments[0].route
        rivals = tuple(each for each in problem.task.shipments if each.route == booked)[:2]
        start = opening_network(problem.task.model_copy(update={"turns": 1, "shipments": rivals}))
        found = Stakes(start).totals(reduce(carry_out, planned_moves(start, start), start))
        assert raw_score(*found) == pytest.approx(best_by_brute_force(start))


def test_the_planner_equals_the_search_where_both_apply():
    """These tasks have scarce room, stopped carriers, and a use for priority and escalation."""
    for problem in sample("medium")[:20]:
        start = opening_network(problem.task.model_copy(update={"turns": 1}))
        planned, searched = (
            raw_score(*Stakes(start).totals(reduce(carry_out, choose(start, start), start)))
            for choose in (planned_moves, best_moves)
        )
        assert planned == pytest.approx(searched)


def test_neither_the_prompt_nor_the_reference_knows_later_traffic():
    def first_turn(*later):
        routes = [
            route("R1", 4, ("heavy", 0)),
            route("R2", 4, ("clear", 2), *later),
            route("R3", 5, ("clear", 2)),
        ]
        return play([Problem(SHIPMENT, crisis(routes=routes), "turns")], REFERENCE)[0].messages[:7]

    assert first_turn() == first_turn(("closed", 0))


@pytest.mark.parametrize("tier", ["medium", "hard"])
@pytest.mark.slow
def test_acting_in_the_first_turn_alone_falls_clearly_short(tier):
    first_turn_only = Script(
        lambda situation: REFERENCE.answer(situation) if situation.view.turn == 0 else None
    )
    assert (
        fmean(each.facts.outcome.score for each in play(shipment_problems(tier, 40), first_turn_only)) < 0.75
    )


def test_the_largest_lane_allowed_is_solved():
    routes = [route("R1", 4, ("heavy", 0)), *(route(f"R{n}", 4 + n / 60, ("clear", 1)) for n in range(2, 61))]
    task = crisis(routes=routes, shipments=[shipment(number) for number in range(12)], turns=1)
    (transcript,) = play([Problem(SHIPMENT, task, "turns")], REFERENCE)
    assert (transcript.facts.faults, transcript.facts.outcome.metrics["sla_kept"]) == ((), pytest.approx(1))
