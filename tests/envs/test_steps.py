"""The mode `steps`, in which an episode offers its legal replies."""

import json
from collections import Counter
from random import Random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchlab.envs import Fault, Problem, Script, get_environment, play
from dispatchlab.envs.aliases import in_own_names
from dispatchlab.envs.loop import Conversation, play_on
from dispatchlab.envs.pack_route import Visit
from dispatchlab.envs.pack_route.task import PackRouteTask
from dispatchlab.envs.task_files import load_tasks
from dispatchlab.errors import InputError
from tests.helpers import PACK_ROUTE, pack_problems, pack_row, read_rows, replay, write_rows

COURIER = get_environment("courier")
DAY = Problem(PACK_ROUTE, PackRouteTask.model_validate(pack_row()), "steps")


def day(volumes_by_stop, vans, capacity, seed=0):
    random, stops = Random(seed), [f"S{number:02}" for number in range(1, len(volumes_by_stop) + 1)]
    parcels = [(stop, volume) for stop, each in zip(stops, volumes_by_stop, strict=True) for volume in each]
    nodes = range(len(stops) + 1)
    instance = {
        "stops": stops,
        "parcels": [
            {"id": f"P{number:02}", "stop": stop, "volume_dl": volume}
            for number, (stop, volume) in enumerate(parcels, 1)
        ],
        "vans": vans,
        "capacity_dl": capacity,
        "travel_s": [[random.randint(1, 900) * (a != b) for b in nodes] for a in nodes],
    }
    task = PackRouteTask(id=f"day{seed}", instance=instance, reference={"optimum_s": 1, "floor_s": 0})
    return Problem(PACK_ROUTE, task, "steps")


def errands(tier, count):
    return [Problem(COURIER, COURIER.task(tier, "val", index), "steps") for index in range(count)]


def situations(problem, policy):
    conversation, seen = Conversation(problem), []
    while conversation.open:
        seen.append(conversation.situation(0))
        conversation.advance(*policy.reply(seen[-1:]))
    return seen


def menu_after(problem, *replies):
    conversation = Conversation(problem)
    for reply in replies:
        conversation.advance(reply)
    return set(conversation.situation(0).menu)


@given(seed=st.integers(0, 10**6), vans=st.integers(1, 4), stops=st.integers(1, 6))
def test_any_choices_give_a_valid_plan_even_when_every_van_must_be_full(seed, vans, stops):
    random, volumes = Random(seed), [[] for _ in range(stops)]
    for _ in range(vans):
        cuts = [0, *sorted(random.sample(range(1, 100), 3)), 100]
        for number in range(4):
            random.choice(volumes).append(cuts[number + 1] - cuts[number])
    problem = day(list(filter(None, volumes)), vans, 100, seed)
    (transcript,) = play([problem], Script(lambda situation: situation.random().choice(situation.menu)))
    assert transcript.facts.outcome.flaw is None


def test_the_menu_has_what_leaves_the_rest_packable():
    assert menu_after(DAY) == {"0100 S01", "0110 S02", "0120 S03", "0130 S04"}
    # After A, C doesn't fit, and going home or taking D would leave more than the last van holds.
    assert menu_after(DAY, "0100 S01") == {"0010 S02"}
    assert menu_after(DAY, "0100 S01", "0010 S02") == {"depot"}
    assert menu_after(DAY, "0120 S03", "0030 S04") == {"part 0210 S01", "depot"}


def test_decisions_are_graded_as_the_plan_that_they_make_and_in_the_days_own_names():
    (transcript,) = play([DAY], PACK_ROUTE.policies["nearest"])
    assert (transcript.facts.outcome.score, transcript.facts.outcome.metrics["cost_s"]) == (1, 480)
    assert transcript.actions[0][0].action == Visit("A", ("P1", "P2"))
    own = in_own_names(DAY, transcript.replies)
    assert own == ["0100 A", "0010 B", "depot", "0120 C", "0030 D"]
    assert play_on(DAY, own, None).facts == transcript.facts


def test_a_decision_costs_no_more_with_40_stops_than_with_6():
    def longest(stops):
        seen = situations(day([[10]] * stops, 4, 200), PACK_ROUTE.policies["nearest"])
        return max(sum(len(message["content"]) for message in each.prompt) for each in seen)

    assert longest(40) <= longest(6) + 5


def test_the_order_of_a_menu_tells_nothing():
    places = Counter()
    for seed in range(500):
        menu = Conversation(day([[10]] * 5, 1, 100, seed)).situation(0).menu
        places[menu.index(min(menu))] += 1
    assert len(places) == 5 and all(70 < count < 130 for count in places.values())


@pytest.mark.parametrize("problem", [DAY, *errands("3", 1)], ids=["pack_route", "courier"])
def test_a_model_is_shown_the_present_state_and_its_menu_alone(problem):
    *_, last = situations(problem, problem.environment.policies["naive"])
    assert last.replies_given > 2
    assert [message["role"] for message in last.prompt] == ["system", "user"]
    assert last.prompt[1]["content"].endswith("\n".join(["Options:", *last.menu]))


@pytest.mark.parametrize(
    "reply",
    ["S01", "0100 s01.", "**0100 S01**\n", "<think>0110 S02?</think>\n0100 S01", "I choose:\n- 0100 S01"],
)
def test_a_server_may_dress_its_choice_up(reply):
    assert menu_after(DAY, reply) == menu_after(DAY, "0100 S01")


def test_a_reply_that_is_on_no_menu_is_refused_and_charged_and_the_third_ends_the_episode():
    transcript = play_on(DAY, ["0100 S01", "0200 S03", "<think>0010 S02", "depot", "0010 S02"], None)
    assert len(transcript.replies) == 4
    assert transcript.messages[-2]["content"].startswith("Not an option\nVan 1 of 2 is at S01")
    assert transcript.facts.faults == (Fault.INVALID_ACTION,) * 3
    assert (transcript.facts.forms[0].syntax, transcript.facts.outcome.valid) == (0.25, False)


def test_a_whole_plan_is_taken_only_as_the_first_reply():
    plan = '[{"route":["A","B"]},{"route":["C","D"]}]'
    assert play_on(DAY, [plan], None).facts.outcome.score == 1
    assert not play_on(DAY, ["0100 S01", plan], None).facts.outcome.valid


def test_a_day_of_too_many_parcels_is_refused():
    with pytest.raises(InputError, match=r"task day0: .*501 parcels .* the limit is 500"):
        Conversation(day([[1] * 501], 1, 1000))


@pytest.mark.parametrize("name", ["nearest", "naive"])
def test_a_rule_of_steps_gives_valid_plans_in_the_other_modes(name):
    played = play(pack_problems("easy", 4), PACK_ROUTE.policies[name])
    assert all(each.facts.outcome.valid for each in played)


@pytest.mark.realdata
def test_every_real_task_gets_a_valid_plan(real_data):
    tasks = [
        task for path in real_data.glob("pack_route/v*-*.jsonl") for task in load_tasks(PACK_ROUTE, str(path))
    ]
    played = play([Problem(PACK_ROUTE, task, "steps") for task in tasks], PACK_ROUTE.policies["naive"])
    assert played and all(each.facts.outcome.valid for each in played)


@pytest.mark.parametrize("tier", COURIER.tiers)
@pytest.mark.parametrize("name", ["greedy", "naive"])
def test_the_robots_decisions_score_as_the_contest_scores_them(tier, name):
    for problem in errands(tier, 2):
        (stepped,) = play([problem], COURIER.policies[name])
        answer = ";".join(each.action for (each,) in stepped.actions)
        whole = replay(COURIER, problem.task, answer, mode="contest")
        assert stepped.facts.outcome == whole.facts.outcome


def test_on_a_calm_map_no_option_is_invalid():
    played = play(errands("1", 10) + errands("2", 3), COURIER.policies["naive"])
    assert not any(each.facts.faults for each in played)


def test_the_robots_menu_holds_no_solvers_answer():
    """Following its words is good, and walls still mislead it."""
    order = ["PICK", "DROP", "nearer", "farther", "again"]
    follow = Script(lambda situation: min(situation.menu, key=lambda each: order.index(each.split()[0])))
    scores = [each.facts.outcome.score for each in play(errands("1", 60), follow)]
    assert fmean(scores) > 0.9 and min(scores) < 0.5


@pytest.mark.parametrize("reply", ["A", "0100 A\n", "0100 a."])
def test_a_stops_own_name_may_be_used(reply):
    assert menu_after(DAY, reply) == menu_after(DAY, "0100 S01")


@pytest.mark.parametrize("reply", ["DROP", ""])
def test_a_first_word_that_is_off_the_robots_menu_is_refused_like_any_other(reply):
    (problem,) = errands("1", 1)
    assert menu_after(problem, reply) == menu_after(problem)
    assert play_on(problem, [reply], COURIER.policies["greedy"]).facts.outcome.score == 1


def test_solve_saves_decisions_as_a_contest_submission_and_as_a_plan(cli, tmp_path):
    tasks, answers = tmp_path / "tasks.csv", tmp_path / "answers.csv"
    cli("tasks", "courier", "--tier", 1, "--count", 3, "-o", tasks)
    assert cli("solve", "courier", tasks, "--mode", "steps", "--policy", "greedy", "-o", answers).code == 0
    assert json.loads(cli("grade", "courier", tasks, answers, "--json").out)["score"] == 1
    tasks, answers = write_rows(tmp_path / "day.jsonl", [pack_row()]), tmp_path / "plan.jsonl"
    cli("solve", "pack_route", tasks, "--mode", "steps", "--policy", "nearest", "-o", answers)
    assert [van["route"] for van in read_rows(answers)[0]["vans"]] == [["A", "B"], ["C", "D"]]
