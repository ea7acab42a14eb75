"""What passes between our rollouts and the real TRL trainers."""

from dataclasses import replace
from itertools import count

import pytest
import torch
from transformers import GenerationConfig
from transformers.trainer_utils import align_special_tokens

from dispatchlab.config import load_curriculum
from dispatchlab.errors import TrainingError
from dispatchlab.lm.calibration import Calibration, TokenBudget
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.tree.drafting import Drafter
from dispatchlab.train.step.advice import tie_advice
from dispatchlab.train.trl_adapter.arguments import derive_batch
from dispatchlab.train.trl_adapter.tree_trainer import TreeTrainer
from tests.conftest import QUICK, RECIPES
from tests.tiny import save_tiny, tiny_model, tiny_tokenizer
from tests.train.runs import stage_run


@pytest.fixture(scope="module")
def talkative(tmp_path_factory):
    """A model with many EOS ids, and with sampling defaults that training must ignore."""
    model = tiny_model()
    model.generation_config = GenerationConfig(
        eos_token_id=list(range(100)), do_sample=True, top_k=2, top_p=0.5
    )
    return PretrainedModel.open(str(save_tiny(tmp_path_factory.mktemp("talkative"), model)))


@pytest.fixture
def build(talkative, run):
    folders = count()

    def trainer(stage, *settings, base=talkative, curriculum=QUICK[1]):
        planned = stage_run(
            stage,
            base.name,
            run / str(next(folders)),
            "temperature=0.7",
            "micro_batch=4",
            *settings,
            curriculum=curriculum,
        )
        if stage != "warmstart":
            short = Calibration(TokenBudget(reply=100, episode=900), Drafter())
            planned = replace(planned, material=replace(planned.material, calibration=short))
        return planned.build_trainer()

    return trainer


@pytest.fixture
def sampled(build):
    return sample(build("phase1", "update=flat"))


def sample(trainer):
    trainer.model.train()
    trainer.current_gradient_accumulation_steps = 1
    return trainer, trainer._generate_and_score_completions([{"prompt": "0"} for _ in range(4)])


def trainer_logprobs(trainer, batch):
    ids = torch.cat([batch["prompt_ids"], batch["completion_ids"]], dim=1)
    mask = torch.cat([batch["prompt_mask"], batch["completion_mask"]], dim=1)
    return trainer._get_per_token_logps_and_entropies(
        trainer.model, ids, mask, batch["completion_ids"].shape[1]
    )[0]


def test_a_trainer_finds_no_special_token_to_warn_of(tmp_path):
    tokenizer = tiny_tokenizer()
    tokenizer.bos_token, tokenizer.pad_token = "<|im_start|>", tokenizer.eos_token
    tokenizer.save_pretrained(tmp_path)
    tiny_model(bos_token_id=tokenizer.bos_token_id, pad_token_id=tokenizer.pad_token_id).save_pretrained(
        tmp_path
    )
    model = PretrainedModel.open(str(tmp_path)).load("fp32")
    loaded = model.generation_config.to_dict()
    align_special_tokens(model, tokenizer)
    assert model.generation_config.to_dict() == loaded


def test_the_trainer_sees_the_sampled_ids_with_the_samplers_logprobs(sampled, talkative):
    trainer, batch = sampled
    trained = (batch["completion_mask"] * batch["tool_mask"]).bool()
    ours, theirs = batch["sampling_per_token_logps"][trained], trainer_logprobs(trainer, batch)[trained]
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    ids, tokenizer = batch["completion_ids"][trained].tolist(), talkative.chat.tokenizer
    assert tokenizer.encode(tokenizer.decode(ids)) != ids  # so a round trip through text would have shown


def test_an_episode_that_ends_on_a_second_eos_id_is_not_counted_as_cut_off(sampled):
    trainer, batch = sampled
    last = batch["completion_ids"].gather(1, batch["completion_mask"].sum(1, keepdim=True) - 1)
    assert (last != trainer.processing_class.eos_token_id).any()
    assert trainer._metrics["train"]["completions/clipped_ratio"] == [0]


def test_observations_add_no_loss(sampled, talkative, monkeypatch):
    trainer, batch = sampled
    logprobs = trainer_logprobs(trainer, batch).detach().requires_grad_()
    monkeypatch.setattr(
        trainer, "_get_per_token_logps_and_entropies", lambda *_, **__: (logprobs, logprobs, None)
    )
    trainer._compute_loss(trainer.model, batch | {"advantages": torch.ones(4)}).backward()
    assert torch.equal(logprobs.grad != 0, batch["sampling_per_token_logps"] != 0)

    def errors(rows):
        return [talkative.chat.tokenizer.decode(ids).count("Error: reply with a JSON array") for ids in rows]

    untrained = [ids[grad == 0] for ids, grad in zip(batch["completion_ids"], logprobs.grad, strict=True)]
    assert errors(untrained) == errors(batch["completion_ids"])
    assert min(errors(untrained)) > 0


def advantages_by_token(batch):
    return torch.randn(batch["completion_ids"].shape, generator=torch.Generator().manual_seed(0)) + 0.3


def loss_and_gradient(trainer, batch):
    trainer.model.train()
    trainer.current_gradient_accumulation_steps = 1
    torch.manual_seed(0)
    adapter = [each for each in trainer.model.parameters() if each.requires_grad]
    for each in adapter:  # away from the reference, and from the zeros that a new adapter starts with
        each.data.normal_(std=0.02)
    if trainer.args.gradient_checkpointing:
        trainer.model.gradient_checkpointing_enable()
    loss = trainer._compute_loss(trainer.model, batch)
    loss.backward()
    return loss.detach(), torch.cat([each.grad.flatten() for each in adapter])


@pytest.mark.parametrize(
    "settings",
    [
        ("tree_tokens=100000",),
        ("tree_tokens=1", "beta=0.1"),
        ("tree_tokens=1", "beta=0.1", "gradient_checkpointing=true"),
    ],
    ids=["one pass", "split, with beta", "split, with beta and checkpointing"],
)
@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3"])
@pytest.mark.slow
def test_the_tree_update_has_the_loss_and_gradient_of_trls_flat_batch(
    build, tmp_path, monkeypatch, kind, settings
):
    base = PretrainedModel.open(
        str(save_tiny(tmp_path / kind, tiny_model(kind, eos_token_id=list(range(100)))))
    )
    with monkeypatch.context() as stock:
        stock.setattr("dispatchlab.lm.loading.quicken_linear_layers", lambda _: None)
        stock.setattr("dispatchlab.train.backends.plain.quicken_norms", lambda _: None)
        flat, batch = sample(build("phase1", "update=flat", "sampler=flat", *settings, base=base))
    for name in ("completion_ids", "completion_mask", "tool_mask"):  # forks late in an episode, and a twin
        batch[name][1] = batch[name][2] = batch[name][0]
    batch["completion_ids"][2, 100:] = batch["completion_ids"][2, 100:].flip(0)
    batch["advantages"] = advantages_by_token(batch)
    tree = build("phase1", *settings, base=base)
    ours, theirs = (batch | reference_logprobs(each, batch) for each in (tree, flat))
    expected = loss_and_gradient(flat, theirs)
    assert expected[1].abs().max() > 1e-3
    torch.testing.assert_close(loss_and_gradient(tree, ours), expected, atol=1e-6, rtol=1e-4)
    lengths = batch["prompt_mask"].sum(1) + batch["completion_mask"].sum(1)
    shared = 2 * batch["prompt_mask"][0].sum() + 100
    assert tree._metrics["train"]["update_tokens"][0] <= lengths.sum() - lengths[1] - shared


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"{{loss_type: {each}}}" for each in ("dapo", "grpo", "dr_grpo")),
        *(
            f"{{loss_type: {each}, num_iterations: 2, epsilon_high: 0.28}}"
            for each in ("dapo", "grpo", "dr_grpo", "bnpo", "cispo", "sapo")
        ),
        "{importance_sampling_level: sequence}",
        "{entropy_coef: 0.5}",
    ],
)
def test_the_tree_computes_each_of_trls_objectives(build, arguments):
    flat, batch = sample(build("phase1", "update=flat", f"trainer={arguments}"))
    batch["advantages"] = advantages_by_token(batch)
    if "num_iterations" in arguments:  # as if the first had moved the weights far
        torch.manual_seed(1)
        batch["old_per_token_logps"] += 0.3 * torch.randn(batch["completion_ids"].shape)
    batch["advantages"][3] = 0  # the tree leaves such a rollout out, where that changes nothing
    tree = build("phase1", "tree_tokens=1", f"trainer={arguments}")
    assert isinstance(tree, TreeTrainer)
    expected = loss_and_gradient(flat, batch)
    assert_same(loss_and_gradient(tree, batch), expected)
    if "num_iterations" in arguments:
        for key in flat._metrics["train"].keys() & {"clip_ratio/low_mean", "clip_ratio/high_mean"}:
            assert flat._metrics["train"][key][0] > 0.01
            assert tree._metrics["train"][key] == pytest.approx(flat._metrics["train"][key])


def assert_same(ours, theirs):
    torch.testing.assert_close(ours[0], theirs[0], atol=1e-7, rtol=1e-4)
    assert (ours[1] - theirs[1]).abs().max() < 1e-4 * theirs[1].abs().max()


def test_two_iterations_with_clipping_reach_the_same_weights_on_the_tree_and_off_it(build):
    def trained(update):
        arguments = "trainer={num_iterations: 2, optim: sgd, scale_rewards: group, epsilon: 0.02}"
        trainer = build("phase1", f"update={update}", arguments, "learning_rate=1", "micro_batch=2")
        trainer.train()
        assert trainer.state.log_history[1]["clip_ratio/region_mean"] > 0.01
        return torch.cat(
            [each.flatten() for name, each in trainer.model.named_parameters() if "lora_B" in name]
        )

    tree, flat = trained("tree"), trained("flat")
    assert (tree - flat).abs().max() < 1e-4 * flat.abs().max()


def sample_menus(trainer):
    trainer.model.train()
    trainer.current_gradient_accumulation_steps = 1
    rows = [{"prompt": str(row // 4)} for row in range(4 * 2 * 2)]  # two states of each of two tasks
    return trainer._generate_and_score_completions(rows)


@pytest.fixture
def build_for_menus(build, tiny_dir):
    base = PretrainedModel.open(str(tiny_dir))
    return lambda *settings: build(
        "phase1",
        "tasks_per_step=2",
        "micro_batch=16",
        *settings,
        base=base,
        curriculum=RECIPES / "steps.yaml",
    )


@pytest.mark.parametrize("sampler", ["tree", "flat"])
@pytest.mark.parametrize("update", ["tree", "flat"])
def test_under_a_mask_the_sampler_and_the_trainer_agree_on_logprobs(build_for_menus, sampler, update):
    trainer = build_for_menus(f"sampler={sampler}", f"update={update}")
    batch = sample_menus(trainer)
    written = batch["completion_mask"].bool()
    ours, trained = batch["sampling_per_token_logps"], written & batch["tool_mask"].bool()
    torch.testing.assert_close(ours[trained], trainer_logprobs(trainer, batch)[trained], atol=1e-4, rtol=0)
    forced = (batch["allowed"] >= 0).sum(dim=-1) < 2
    assert (forced & written).any() and torch.equal(trained, written & ~forced)
    assert ours[trained].max() < 0 and not ours[forced].any()


@pytest.mark.parametrize("settings", [("tree_tokens=100000",), ("tree_tokens=1", "trainer.entropy_coef=0.5")])
def test_under_a_mask_the_tree_has_the_gradient_of_a_flat_batch(build_for_menus, settings):
    flat = build_for_menus("update=flat", *settings)
    batch = sample_menus(flat)
    batch["advantages"] = advantages_by_token(batch)
    expected = loss_and_gradient(flat, batch)
    assert expected[1].abs().max() > 1e-3
    assert_same(loss_and_gradient(build_for_menus(*settings), batch), expected)


def test_a_masked_batch_has_the_gradient_of_a_softmax_over_the_allowed_tokens_alone(build_for_menus):
    trainer = build_for_menus()
    batch = sample_menus(trainer)
    batch["advantages"] = advantages_by_token(batch)
    _, ours = loss_and_gradient(trainer, batch)
    trainer.model.zero_grad()
    places = (batch["completion_mask"] * batch["tool_mask"]).nonzero().tolist()
    for row, place in places:
        prompt = batch["prompt_ids"][row][batch["prompt_mask"][row].bool()]
        ids = torch.cat([prompt, batch["completion_ids"][row, :place]])
        allowed = [each for each in batch["allowed"][row, place].tolist() if each >= 0]
        logprobs = (trainer.model(input_ids=ids[None]).logits[0, -1, allowed] / 0.7).log_softmax(dim=0)
        chosen = logprobs[allowed.index(batch["completion_ids"][row, place])]
        (-batch["advantages"][row, place] * chosen / len(places)).backward()
    theirs = torch.cat([each.grad.flatten() for each in trainer.model.parameters() if each.requires_grad])
    assert (ours - theirs).abs().max() < 1e-4 * theirs.abs().max()


def test_the_entropy_term_has_the_gradient_of_the_models_own_logits(build):
    trainer, batch = sample(build("phase1", "trainer.entropy_coef=1"))
    _, ours = loss_and_gradient(trainer, batch | {"advantages": torch.zeros(4, 1)})
    trainer.model.zero_grad()
    ids, trained = (
        torch.cat([batch["prompt_ids"], batch["completion_ids"]], dim=1),
        batch["completion_mask"] * batch["tool_mask"],
    )
    logits = trainer.model(input_ids=ids).logits[:, -trained.shape[1] - 1 : -1] / 0.7
    (-torch.distributions.Categorical(logits=logits).entropy()[trained.bool()].mean()).backward()
    theirs = torch.cat([each.grad.flatten() for each in trainer.model.parameters() if each.requires_grad])
    assert (ours - theirs).abs().max() < 1e-4 * theirs.abs().max()


def test_the_tree_update_corrects_vllms_samples_as_trl_does(build):
    (flat, batch), tree = sample(build("phase1", "update=flat")), build("phase1")
    batch["advantages"] = advantages_by_token(batch)
    uncorrected = loss_and_gradient(build("phase1"), batch)
    batch["importance_sampling_ratio"] = 2 * torch.rand(batch["completion_ids"].shape)
    for trainer in (flat, tree):
        trainer.use_vllm = trainer.vllm_importance_sampling_correction = True
    expected = loss_and_gradient(flat, batch)
    assert_same(loss_and_gradient(tree, batch), expected)
    assert not torch.allclose(uncorrected[1], expected[1], atol=1e-4)


@pytest.mark.parametrize("scale", ["none", "group", "batch"])
@pytest.mark.slow
def test_our_advantages_are_trls_on_the_replies_and_0_elsewhere(build, scale):
    trainer = build("phase1", "tasks_per_step=2", f"trainer.scale_rewards={scale}")
    trainer.model.train()
    batch = trainer._generate_and_score_completions([{"prompt": str(row // 4)} for row in range(8)])
    theirs = (
        torch.tensor(list(trainer._logs["advantages"]))[:, None]
        * batch["completion_mask"]
        * batch["tool_mask"]
    )
    assert theirs.abs().max() > 1e-3
    torch.testing.assert_close(batch["advantages"], theirs, atol=1e-5, rtol=1e-3)


def test_a_4_bit_models_adapter_stays_in_fp32(build):
    def adapter(*settings):
        return [each for each in build("phase1", *settings).model.parameters() if each.requires_grad]

    torch.testing.assert_close(adapter("load_in_4bit=true"), adapter(), atol=0, rtol=0)


def reference_logprobs(trainer, batch):
    with torch.no_grad():
        return {"ref_per_token_logps": trainer_logprobs(trainer, batch) * batch["completion_mask"]}


def test_a_rollout_with_no_advantage_is_not_computed(build):
    tree, batch = sample(build("phase1"))
    loss_and_gradient(tree, batch | {"advantages": torch.tensor([[0], [1.0], [0], [0]])})
    length = batch["prompt_mask"][1].sum() + batch["completion_mask"][1].sum()
    assert tree._metrics["train"]["update_tokens"] == [length - 1]  # the last token predicts nothing


def test_a_tied_batch_computes_no_tree_and_has_no_gradient(build):
    tree, batch = sample(build("phase1"))
    _, gradient = loss_and_gradient(tree, batch | {"advantages": torch.zeros(4, 1)})
    assert (gradient.abs().max(), tree._metrics["train"]["update_tokens"]) == (0, [0])


def test_a_trainer_that_skips_our_rollouts_fails_at_step_1(build):
    trainer = build("phase1")
    trainer.rollout_func = None
    with pytest.raises(TrainingError, match="never ran our rollout_func"):
        trainer.train()
    assert trainer.state.global_step == 0


def test_the_warm_start_learns_the_replies_alone_by_plain_cross_entropy(build, talkative):
    trainer = build("warmstart")
    batch = next(iter(trainer.get_train_dataloader()))
    learned = talkative.chat.tokenizer.decode(batch["labels"][batch["labels"] != -100])
    assert learned.startswith('[{"action_type":"get_network_status"}]<|im_end|>R5 room 2, 001 queued to R5')
    assert '\n[{"action_type":"reroute' in learned
    assert "Turn" not in learned
    stand_in, plain = trainer.model(**batch, fused_lm_head=True).loss, trainer.model(**batch).loss
    parameters = [each for each in trainer.model.parameters() if each.requires_grad]
    torch.testing.assert_close(stand_in, plain)
    torch.testing.assert_close(
        torch.autograd.grad(stand_in, parameters), torch.autograd.grad(plain, parameters)
    )


@pytest.mark.parametrize("processes", [1, 2, 3, 8])
@pytest.mark.parametrize("group", [2, 4, 6, 7])
def test_any_tasks_a_step_and_group_size_give_a_batch_that_divides(group, processes):
    for tasks in (1, 2, 5):
        batch = derive_batch(tasks, group, processes, max_micro_batch=8)
        assert batch.micro_batch * batch.accumulation * processes == batch.tasks * group
        assert batch.micro_batch <= 8
        assert batch.tasks % processes == 0 and tasks <= batch.tasks < tasks + processes


def test_advice_tells_solved_from_hopeless_and_waits_for_an_unbroken_run_of_ties():
    phase = load_curriculum(QUICK[1], ["max_tied_steps=2"]).phase1

    def advice(score, *tied):
        return tie_advice([{"tied_groups": share, "score": score} for share in tied], phase)

    assert "solved" in advice(1.0, 0, 1, 1)
    assert "never succeeds" in advice(0.0, 1, 1)
    assert advice(0.0, 1) is advice(0.0, 1, 0.5, 1) is None
