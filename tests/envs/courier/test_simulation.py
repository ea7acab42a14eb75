from random import Random
from statistics import fmean, stdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchlab.envs.courier import simulation
from dispatchlab.envs.courier.actions import ACTIONS, parse_answer
from dispatchlab.envs.courier.simulation import expect, simulate
from dispatchlab.envs.courier.solvers.greedy import greedy
from tests.envs.courier.maps import COURIER, EXAMPLE_ANSWER, play_by_the_book, task_on, world_for
from tests.helpers import replay

NEXT_DOOR = [(0, 0, 0, 1, 100, 12)]
STORMY = task_on(
    ".S.W./.#TS./WS..C/..W.T",
    [(0, 2, 2, 3, 100, 8), (3, 3, 2, 0, 80, 14)],
    p_slide=0.3,
    p_wind=0.4,
    traffic_period=4,
)


def raw(task, answer, **rules):
    return simulate(world_for(task, **rules), parse_answer(answer)).raw


def test_the_contests_example_scores_96_5():
    outcome = replay(COURIER, task_on(), EXAMPLE_ANSWER, mode="contest").facts.outcome
    assert (outcome.metrics["raw_score"], outcome.score) == (96.5, 1)


@pytest.mark.parametrize(
    ("task", "answer", "expected"),
    [
        pytest.param(task_on(), "", -20 - 50, id="idle waits until the battery is flat"),
        pytest.param(task_on(max_steps=4), "", -4 - 50, id="or until the last step"),
        pytest.param(task_on(), f"UP;{EXAMPLE_ANSWER}", 96.5 - 6.1, id="a bump costs a move and 5"),
        pytest.param(task_on(), f"DROP;CHARGE;{EXAMPLE_ANSWER}", 96.5 - 11, id="invalid in place"),
        pytest.param(task_on(), f"{EXAMPLE_ANSWER};UP;UP", 96.5, id="the last delivery ends it"),
        pytest.param(task_on(max_steps=6), EXAMPLE_ANSWER, -55, id="one step too few"),
        pytest.param(task_on(energy=5), EXAMPLE_ANSWER, -55, id="flat on the doorstep"),
        pytest.param(task_on(parcels=[(0, 1, 2, 3, 100, 6)]), EXAMPLE_ANSWER, 96.5, id="just in time"),
        pytest.param(task_on(parcels=[(0, 1, 2, 3, 100, 4)]), EXAMPLE_ANSWER, 86.5, id="two steps late"),
        pytest.param(task_on("C.", NEXT_DOOR, energy=17), "CHARGE;PICK;RIGHT;DROP", 99.9, id="the cap"),
        pytest.param(task_on(".C", NEXT_DOOR, energy=1), "RIGHT;CHARGE", -51, id="flat on a charger"),
        pytest.param(
            task_on(".T", NEXT_DOOR, traffic_period=3), "PICK;WAIT;RIGHT;RIGHT;DROP", 93.7, id="red at t = 2"
        ),
        pytest.param(
            task_on(".SS.", [(0, 0, 0, 2, 100, 9)], p_slide=1), "PICK;RIGHT;DROP", 100.9, id="one slide only"
        ),
        pytest.param(
            task_on(".W/..", NEXT_DOOR, p_wind=0.5, max_steps=3),
            "PICK;RIGHT;DROP",
            0.75 * 100.9 + 0.25 * -56,
            id="wind with one side blocked",
        ),
    ],
)
def test_raw_scores_worked_by_hand(task, answer, expected):
    assert raw(task, answer) == pytest.approx(expected)


def test_each_rule_can_be_changed():
    late = task_on(parcels=[(0, 1, 2, 3, 100, 6)])
    assert raw(late, EXAMPLE_ANSWER, first_step=1, late_decay=0.2) == pytest.approx(76.5)
    assert raw(late, EXAMPLE_ANSWER, pick_cost=1, drop_cost=2, energy_bonus=1) == pytest.approx(107)
    assert raw(late, "CHARGE", charge_cost=3, invalid_cost=7, undelivered_cost=0) == pytest.approx(-30)


@given(actions=st.lists(st.sampled_from(ACTIONS), max_size=12), certain=st.sampled_from([0, 1]))
def test_without_chance_a_second_simulator_agrees(actions, certain):
    task = STORMY.model_copy(update={"p_slide": certain, "p_wind": 0, "energy": 14})
    answer = (*greedy(world_for(task))[: len(actions)], *actions)
    assert expect(world_for(task), answer).raw == pytest.approx(play_by_the_book(task, answer, Random(0)))


@pytest.mark.parametrize("index", [None, 0, 1])
def test_the_exact_mean_agrees_with_20000_runs_of_a_second_simulator(index):
    task = STORMY if index is None else COURIER.task("3", "val", index)
    world, random = world_for(task), Random(0)
    answer = greedy(world)
    runs = [play_by_the_book(task, answer, random) for _ in range(20_000)]
    assert stdev(runs) > 1
    assert abs(expect(world, answer).raw - fmean(runs)) < 4 * stdev(runs) / 20_000**0.5


def test_the_seeded_mean_repeats_and_nears_the_exact_one():
    answer, random = greedy(world_for(STORMY)), Random(0)
    spread = stdev(play_by_the_book(STORMY, answer, random) for _ in range(1000))
    text = ";".join(answer)
    assert raw(STORMY, text, seeds=7) == raw(STORMY, text, seeds=7) != raw(STORMY, text)
    assert abs(raw(STORMY, text, seeds=20_000) - raw(STORMY, text)) < 4 * spread / 20_000**0.5


def test_thinning_out_keeps_the_whole_probability_and_stays_near(monkeypatch):
    world = world_for(STORMY)
    answer = (*greedy(world), *("RIGHT", "DOWN", "PICK", "LEFT", "UP", "DROP"))
    exact = expect(world, answer)
    monkeypatch.setattr(simulation, "MOST_STATES", 8)
    rough = expect(world, answer)
    assert sum(rough.ends.values()) == pytest.approx(1)
    assert 0 < abs(rough.raw - exact.raw) < 25
