"""OpenEnv's own client against the server."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest
import requests
from openenv.core import GenericEnvClient

from dispatchlab.envs import Problem, Prompt, environment_names, get_environment, play
from dispatchlab.envs.pack_route.task import PackRouteTask
from dispatchlab.envs.shipment import actions
from tests.envs.shipment.crisis import crisis, route, shipment
from tests.helpers import PACK_ROUTE, SHIPMENT, pack_row, write_rows
from tests.integrations.openenv.conftest import connect, serving

WAYS = [(name, mode) for name in environment_names() for mode in get_environment(name).modes]


def demonstration(environment, seed, policy, mode=None):
    task = environment.task(environment.tiers[0], "train", 0, seed)
    return play([Problem(environment, task, environment.resolve_mode(mode), Prompt(style="full"))], policy)[0]


def messages_in(results):
    return [message for result in results for message in result.observation["messages"]]


def shown(transcript):
    return [message for message in transcript.messages if message["role"] != "assistant"]


@pytest.fixture
def grade(cli, tmp_path):
    def run(name, seed, replies, mode=None):
        tasks = tmp_path / "tasks.jsonl"
        cli("tasks", name, "--seed", seed, "--count", 1, "-o", tasks)
        answer = {"id": json.loads(tasks.read_text())["id"], "mode": mode, "replies": replies}
        answers = write_rows(tmp_path / "answers.jsonl", [answer])
        return json.loads(cli("grade", name, tasks, answers, "--json").out)["episodes"][0]

    return run


@pytest.mark.parametrize("policy", ["reference", "random"])
@pytest.mark.parametrize(("name", "mode"), WAYS)
def test_a_whole_episode_has_the_loops_messages_and_grades_result(url_of, grade, name, mode, policy):
    environment = get_environment(name)
    transcript = demonstration(environment, 3, environment.policies[policy], mode)
    with connect(url_of(name)) as client:
        results = [client.reset(seed=3, task_id=f"TASK-{environment.tiers[0].upper()}", mode=mode)]
        results += [client.step({"reply": reply}) for reply in transcript.replies]
    graded = grade(name, 3, transcript.replies, mode)
    assert messages_in(results) == shown(transcript)
    assert [result.done for result in results] == [False] * len(transcript.replies) + [True]
    assert results[-1].observation["result"] == graded
    assert sum(result.reward for result in results[1:]) == graded["score"]


@pytest.mark.parametrize("mode", ["one_shot", "tools", "steps"])
def test_a_day_with_a_fleet_windows_and_news_is_played_to_its_end(url_of, mode):
    problem = Problem(PACK_ROUTE, PACK_ROUTE.task("news", "train", 0, 3), mode, Prompt(style="full"))
    (transcript,) = play([problem], PACK_ROUTE.policies["insertion"])
    with connect(url_of("pack_route")) as client:
        results = [client.reset(seed=3, task_id="news", mode=mode)]
        results += [client.step({"reply": reply}) for reply in transcript.replies]
    assert messages_in(results) == shown(transcript)
    assert results[-1].done and results[-1].reward == transcript.facts.outcome.score > 0.2


def test_shipment_takes_one_typed_action_a_step(client, grade):
    replies = demonstration(SHIPMENT, 0, SHIPMENT.policies["reference"]).replies
    steps = [action for reply in replies for action in json.loads(reply)]
    *_, last = [client.step(action) for action in steps]
    assert (last.done, last.reward) == (True, 1)
    assert last.observation["result"] == grade("shipment", 0, list(map(json.dumps, steps)))


def test_the_schema_has_every_shipment_action_and_field(url_of):
    served = requests.get(f"{url_of('shipment')}/schema").json()["action"]["properties"]
    kinds = [action.model_fields for action in get_args(actions.Action)]
    assert set(served) == {"metadata", "reply"}.union(*kinds)
    assert served["action_type"]["anyOf"][0]["enum"] == [kind["action_type"].default for kind in kinds]


@pytest.mark.parametrize("tier", SHIPMENT.tiers)
def test_reset_names_any_tier_and_split(client, tier):
    opening = client.reset(seed=5, task_id=f"TASK-{tier.upper()}", split="val")
    task = SHIPMENT.task(tier, "val", 0, 5)
    assert messages_in([opening]) == SHIPMENT.start(task, "turns").full_opening()
    assert client.state()["task"] == task.id


def test_the_server_and_each_reset_may_choose_the_terse_prompt(client):
    episode = SHIPMENT.start(SHIPMENT.task("easy", "train", 0), "turns")
    assert messages_in([client.reset(seed=0, prompt="terse")]) == episode.opening()
    with pytest.raises(RuntimeError, match="prompt"):
        client.reset(prompt="long")
    with serving(SHIPMENT, prompt="terse") as url, connect(url) as terse:
        assert messages_in([terse.reset(seed=0)]) == episode.opening()
        assert messages_in([terse.reset(seed=0, prompt="full")]) == episode.full_opening()


@pytest.mark.parametrize(("key", "way"), [("CN-1", "Bypass"), ("SHIP-001", "R2")])
def test_a_typed_action_may_use_the_companys_names_or_their_aliases(key, way):
    routes = [route("NH48", 4, ("heavy", 0)), route("Bypass", 4, ("clear", 1))]
    task = crisis(routes=routes, shipments=[shipment(1, id="CN-1", route="NH48")], disruptions=[])
    with serving(SHIPMENT, [task]) as url, connect(url) as client:
        client.reset()
        assert client.state()["aliases"] == {"SHIP-001": "CN-1", "R1": "NH48", "R2": "Bypass"}
        moved = client.step({"action_type": "reroute_shipment", "shipment_id": key, "new_route": way})
    assert messages_in([moved])[0]["content"].startswith("SHIP-001 on R2 eta 1pm")


def test_resets_without_a_seed_differ(client):
    assert client.reset().observation != client.reset().observation


def test_fixed_tasks_are_chosen_by_id_or_by_seed():
    tasks = [PackRouteTask.model_validate(pack_row(name)) for name in ("monday", "tuesday")]
    with serving(PACK_ROUTE, tasks) as url, connect(url) as client:
        for options, chosen in [
            ({"seed": 2}, "monday"),
            ({"seed": 3}, "tuesday"),
            ({"task_id": "monday"}, "monday"),
        ]:
            client.reset(**options)
            assert client.state()["task"] == chosen
        with pytest.raises(RuntimeError, match="did you mean 'monday'"):
            client.reset(task_id="mondy")
        with pytest.raises(RuntimeError, match="`split` is for generated tasks"):
            client.reset(split="test")


@pytest.mark.parametrize("mode", PACK_ROUTE.modes)
def test_nothing_served_holds_the_answer_key(mode):
    key = {"optimum_s": 987_654, "floor_s": 876_543, "plans": {"optimum": [{"route": ["secret"]}]}}
    task = PackRouteTask.model_validate(pack_row() | {"reference": key})
    vans = [{"route": ["A", "C"]}, {"route": ["B", "D"]}]
    tools = ("get_orders", "get_fleet", "get_travel_times", "check_plan", "submit_plan")
    replies = [{"name": name, "arguments": {"vans": vans}} for name in tools] if mode == "tools" else [vans]
    with serving(PACK_ROUTE, [task]) as url, connect(url) as client:
        seen = [client.reset(mode=mode), client.state()]
        for reply in replies:
            seen += [client.step({"reply": json.dumps(reply)}), client.state()]
        assert seen[-1]["done"]
        seen += [requests.get(f"{url}/{page}").text for page in ("state", "metadata", "schema")]
        for path in ("reset", "pack_route/tasks", "pack_route/task"):
            body = {"reset": {}, "pack_route/tasks": {"split": "train"}}.get(
                path, {"split": "train", "index": 0}
            )
            seen.append(requests.post(f"{url}/{path}", json=body).text)
    assert [word for word in ("987654", "876543", "secret", "optimum") if word in repr(seen)] == []


@pytest.mark.parametrize("name", environment_names())
def test_beside_the_messages_a_client_gets_only_counts_and_names(url_of, name):
    with connect(url_of(name)) as client:
        opening, state = client.reset(seed=0, episode_id="mine"), client.state()
    environment = get_environment(name)
    task = environment.task(environment.tiers[0], "train", 0)
    assert opening.observation | {"messages": []} == {"messages": [], "result": None, "metadata": {}}
    assert state == {
        "episode_id": "mine",
        "step_count": 0,
        "task": task.id,
        "mode": environment.modes[0],
        "done": False,
        "aliases": {},
    }


def test_tasks_are_generated_one_at_a_time(url_of, monkeypatch):
    running, crowds, generate = set(), [], PACK_ROUTE.generate

    def watched(tier, task_id, random):
        running.add(task_id)
        task = generate(tier, task_id, random)
        crowds.append(len(running))
        running.remove(task_id)
        return task

    def reset(seed):
        with connect(url) as client:
            client.reset(seed=seed)

    url = url_of("pack_route")
    monkeypatch.setattr(PACK_ROUTE, "generate", watched)
    with ThreadPoolExecutor(4) as clients:
        list(clients.map(reset, range(4)))
    assert crowds == [1] * 4


def test_64_clients_at_once_each_get_their_own_episode(url_of):
    # Pairs share a task but not their play, so that a mix-up by task would show too.
    policies = [SHIPMENT.policies["reference"], SHIPMENT.policies["random"]]
    plays = [(seed, demonstration(SHIPMENT, seed, policy)) for seed in range(32) for policy in policies]
    everyone = asyncio.Barrier(len(plays))

    async def run(seed, transcript):
        async with GenericEnvClient(url_of("shipment")) as client:
            results = [await client.reset(seed=seed)]
            await everyone.wait()
            results += [await client.step({"reply": reply}) for reply in transcript.replies]
        return messages_in(results), results[-1].reward

    async def run_all():
        return await asyncio.gather(*(run(*each) for each in plays))

    assert asyncio.run(run_all()) == [(shown(each), each.facts.outcome.score) for _, each in plays]
