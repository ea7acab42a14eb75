"""The taskset's config and tasks, with no model."""

import asyncio
import json

import pytest

from dispatchlab.envs import get_environment
from tests.helpers import pack_row, write_rows

vf = pytest.importorskip("verifiers.v1", reason="needs its own virtual environment: make test-verifiers")


def configure(**taskset):
    return vf.resolve_env_config({"taskset": {"id": "dispatchlab", **taskset}})


def tasks_of(**taskset):
    return list(vf.load_taskset(configure(**taskset).taskset))


def test_by_default_the_agent_is_local_and_has_no_shell():
    agent = vf.resolve_env_config({"taskset": {"id": "dispatchlab"}, "agent": {"max_turns": 5}}).agent
    assert (agent.runtime.type, agent.harness.id) == ("subprocess", "null")


@pytest.mark.parametrize(
    ("taskset", "cause"),
    [
        ({"environment": "curier"}, "did you mean 'courier'"),
        ({"tier": "ezy"}, "unknown shipment tier 'ezy'"),
        ({"mode": "tools"}, "unknown shipment mode 'tools'"),
        ({"tasks": "absent.jsonl"}, "absent.jsonl: No such file"),
        ({"tasks": "absent.jsonl", "tier": "easy"}, "either `tier` or `tasks`"),
        ({"tier": "mundra", "mode": "one_shot"}, "can't be played one_shot"),
        ({"count": 0}, "greater than or equal to 1"),
    ],
)
def test_a_bad_config_is_explained(taskset, cause):
    with pytest.raises(ValueError, match=cause):
        configure(**taskset)


def test_the_prompt_is_the_full_one_unless_terse_is_asked_for():
    shipment = get_environment("shipment")
    episode = shipment.start(shipment.task("easy", "train", 0), "turns")
    (full,), (terse,) = tasks_of(count=1), tasks_of(count=1, prompt="terse")
    assert full.data.system_prompt == episode.full_opening()[0]["content"]
    assert terse.data.system_prompt == episode.opening()[0]["content"]


def test_a_tier_may_be_a_number():
    (task,) = tasks_of(environment="courier", tier=2, count=1)
    assert task.data.id == "courier-2-train-s0-0"


@pytest.mark.parametrize("name", ["shipment", "pack_route", "courier"])
def test_task_data_adds_only_the_prompt_and_where_the_task_comes_from(name):
    (task,) = tasks_of(environment=name, count=1)
    environment = get_environment(name)
    data = task.data.model_dump(exclude_defaults=True)
    assert set(data) == {"idx", "id", "system_prompt", "prompt", "source"}
    origin = {"tier": environment.tiers[0], "split": "train", "index": 0, "seed": 0}
    assert data["source"] == {"environment": name, "mode": environment.modes[0], "origin": origin}


def test_a_task_rebuilt_from_its_data_scores_a_saved_answer_with_the_users_weights(tmp_path):
    """As Verifiers' environment server rebuilds it."""
    file = write_rows(tmp_path / "tasks.jsonl", [pack_row("first"), pack_row("second")])
    weights = {"rewards": {"shaping": {"weight": 0.5}}}
    (loaded,) = tasks_of(environment="pack_route", tasks=str(file), count=1, task=weights)
    task = type(loaded)(type(loaded.data).model_validate_json(loaded.data.model_dump_json()), loaded.config)
    trace = vf.Trace(
        task=vf.TraceTask(type="DispatchTask", data=task.data),
        agent=vf.AgentInfo(config=configure().agent),
        info={"answer": {"replies": [json.dumps(pack_row()["reference"]["plans"]["optimum"])]}},
    )
    asyncio.run(task.score(trace))
    values = {name: reward.value for name, reward in trace.rewards.items()}
    assert values == {"score": 1, "structure": 0.5, "routing": 0.5, "plan_grade": 0.5}
