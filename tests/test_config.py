from importlib.resources import files

import pytest

from dispatchlab.config import load_curriculum, load_profile, shipped
from dispatchlab.errors import InputError
from tests.helpers import PHASES

SHIPMENT = (files("dispatchlab.configs") / "curricula/shipment_first_fit.yaml").read_text()


def test_the_shipped_files_load():
    assert [load_curriculum(name).name for name in shipped("curricula")] == [
        "courier",
        "courier_1",
        "courier_steps",
        "crises",
        "mixed",
        "pack_route",
        "pack_route_days",
        "pack_route_easy",
        "pack_route_steps",
        "shipment",
        "shipment_first_fit",
        "shipment_last_resorts",
    ]
    assert load_profile("cpu").model == "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert load_profile("colab").backend == "unsloth"
    assert load_profile("colab").model == load_profile("gpu").model == "Qwen/Qwen2.5-1.5B-Instruct"


def test_the_default_curriculum_has_no_expert_and_scores_both_tiers_in_every_profile():
    curriculum = load_curriculum("shipment")
    assert curriculum.warmstart.teacher == "naive" and list(curriculum.phases) == list(PHASES)
    assert {(each.credit, each.critic) for each in curriculum.phases.values()} == {("reply", "finish_turn")}
    for name in ("cpu", "colab", "gpu"):
        assert [each.tier for each in curriculum.val[: load_profile(name).val_sources]] == ["easy", "medium"]


def test_the_first_fit_curriculum_has_its_four_phases():
    phases = [load_curriculum("shipment_first_fit").phases[name] for name in PHASES]
    assert [[each.tier for each in phase.tasks] for phase in phases] == [
        ["easy"],
        ["medium"],
        *[["easy", "medium"]] * 2,
    ]
    assert [phase.group_size for phase in phases] == [4, 4, 6, 4]
    assert phases[1].learning_rate == 5e-5 < phases[0].learning_rate


def test_an_override_changes_one_phase_or_all_and_never_a_yaml_alias():
    overrides = ["phase1.rewards.routing.weight=3", "beta=5e-2", "micro_batch=2"]
    curriculum = load_curriculum("shipment", overrides)
    assert [curriculum.phases[name].rewards.routing.weight for name in PHASES] == [3, 1, 1, 1]
    assert [curriculum.phases[name].beta for name in PHASES] == [0.05] * 4
    assert load_profile("cpu", overrides).micro_batch == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("group_size: 6", "group_sise: 6", "phase3: unknown key 'group_sise'; did you mean 'group_size'"),
        ("group_size: 6", "group_size: 1", "phase3.group_size: .*greater than or equal to 2"),
        ("group_size: 6", "temperature: 0", "phase3.temperature: must be above 0"),
        ("group_size: 6", "beta: .nan", "phase3.beta: .*finite"),
        ("group_size: 6", "steps: 6", "line \\d+: not valid YAML: .*duplicate key"),
        ("group_size: 6", "group_size: [", "line \\d+: not valid YAML"),
        ("spam_message", "spam", "phase1.rewards.communication.penalties: unknown key 'spam'"),
        ("tier: medium", "tier: medum", "val.1: unknown shipment tier 'medum'; did you mean 'medium'"),
        (SHIPMENT, "", "must be a YAML mapping"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_by_key_and_cause(tmp_path, old, new, message):
    (tmp_path / "mine.yaml").write_text(SHIPMENT.replace(old, new))
    with pytest.raises(InputError, match=f"mine.yaml.*{message}"):
        load_curriculum(str(tmp_path / "mine.yaml"))


@pytest.mark.parametrize(
    ("override", "message"),
    [("beta", "KEY=VALUE"), ("temprature=1", "did you mean 'temperature'"), ("seed.x=1", "seed has no keys")],
)
def test_a_bad_override_is_refused(override, message):
    with pytest.raises(InputError, match=message):
        load_curriculum("shipment", [override])


@pytest.mark.parametrize("override", ["warmstart.teacher=played.jsonl", "tasks=[{env: courier, tier: 1}]"])
def test_settings_that_the_released_default_took_still_give_what_they_gave(override):
    released = load_curriculum("shipment_first_fit", [override, "name=shipment"])
    assert load_curriculum("shipment", [override]) == released
    assert load_curriculum("shipment", ["beta=0.1"]).warmstart.teacher == "naive"


def test_whole_episodes_on_the_default_are_refused_while_they_would_imitate_random_choices():
    with pytest.raises(InputError, match="set imitation=0 first"):
        load_curriculum("shipment", ["credit=episode"])
    assert load_curriculum("shipment", ["imitation=0", "credit=episode"]).warmstart.teacher == "naive"
