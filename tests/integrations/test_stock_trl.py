import pytest

from dispatchlab import as_trl, make_dataset, prepare_trl
from dispatchlab.envs import Problem, get_environment, play
from dispatchlab.errors import InputError
from dispatchlab.rewards import ALL_REWARDS, Routing


@pytest.mark.parametrize(
    ("env", "tier", "mode"),
    [("shipment", "TASK-EASY", "one_shot"), ("pack_route", "easy", "one_shot"), ("courier", 1, "traced")],
)
@pytest.mark.parametrize("policy", ["reference", "random"])
def test_prompts_and_rewards_are_those_of_our_own_loop(env, tier, mode, policy):
    environment, columns = get_environment(env), make_dataset(env, tier, "val", 3).to_dict()
    problems = [Problem(environment, environment.task(str(tier), "val", index), mode) for index in range(3)]
    transcripts = play(problems, environment.policies[policy])
    assert columns["prompt"] == [list(each.messages[:-1]) for each in transcripts]
    for name, reward in ALL_REWARDS.by_name().items():
        expected = list(map(reward, transcripts))
        assert as_trl(name)(completions=[each.messages[-1:] for each in transcripts], **columns) == expected
        assert as_trl(reward)(completions=[each.replies[0] for each in transcripts], **columns) == expected


def test_a_data_set_may_have_the_full_prompt():
    shipment = get_environment("shipment")
    episode = shipment.start(shipment.task("easy", "val", 0), "one_shot")
    assert make_dataset("shipment", "easy", "val", 1, prompt="full")[0]["prompt"] == episode.full_opening()


def test_a_metric_is_named_after_its_reward():
    def brevity(transcript):
        return -len(transcript.replies[0])

    names = [as_trl(each).__name__ for each in ("plan_grade", Routing(weight=2), brevity)]
    assert names == ["plan_grade", "routing", "brevity"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: as_trl("rooting"), "did you mean 'routing'"),
        (lambda: as_trl(Routing), r"write Routing\(\)"),
        (lambda: as_trl("routing")(completions=["[]"]), "needs the columns"),
        (lambda: make_dataset("shipment", "easy", "validation"), "unknown split"),
        (lambda: make_dataset("shipment", "easy", count=0), "at least 1"),
        (lambda: make_dataset("shipment", "easy", prompt="ful"), "did you mean 'full'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_stock_trainer_trains_on_them(tiny_dir, run):
    from peft import LoraConfig
    from trl import GRPOConfig, GRPOTrainer

    def brevity(transcript):
        return -len(transcript.replies[0]) / 1000

    prepare_trl()
    sizes = {"num_generations": 4, "per_device_train_batch_size": 4, "max_completion_length": 20}
    settings = GRPOConfig(run, max_steps=1, logging_steps=1, bf16=False, **sizes)
    rewards, dataset = [as_trl("structure"), as_trl(brevity)], make_dataset("shipment", "easy", count=1)
    trainer = GRPOTrainer(
        str(tiny_dir), rewards, settings, dataset, peft_config=LoraConfig(target_modules="all-linear")
    )
    trainer.train()
    step = trainer.state.log_history[0]
    assert step["rewards/brevity/mean"] < 0 < step["grad_norm"]
