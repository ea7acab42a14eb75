"""What passes between our rollouts and the real TRL trainers."""

import pytest
import torch
from transformers import GenerationConfig
from transformers.trainer_utils import align_special_tokens

from dispatchlab.config import load_curriculum, load_profile
from dispatchlab.errors import TrainingError
from dispatchlab.lm.calibration import Calibration, TokenBudget
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.tree.drafting import Drafter
from dispatchlab.train.arguments import derive_batch
from dispatchlab.train.backend import Backend
from dispatchlab.train.display import Display
from dispatchlab.train.grpo_phase import tie_advice
from dispatchlab.train.run_plan import Request, plan_run
from dispatchlab.train.stage_run import StageRun
from tests.tiny import save_tiny, tiny_model, tiny_tokenizer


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
    def trainer(stage, *settings, base=talkative):
        overrides = ["precision=fp32", "temperature=0.7", "micro_batch=4", *settings]
        configs = load_curriculum("shipment", overrides), load_profile("cpu", overrides)
        plan = plan_run(
            Request(*configs, "1", output_dir=run, init_from="base" if stage == "phase1" else None)
        )
        stage_run = StageRun(
            plan.stages[1], plan.run.stage(stage), Backend(base, configs[1], 4000), Display(quiet=True)
        )
        return stage_run.build_trainer(
            plan.supply.stream(stage), Calibration(TokenBudget(reply=100, episode=4000), Drafter())
        )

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
def test_the_tree_update_has_the_loss_and_gradient_of_trls_flat_batch(
    build, tmp_path, monkeypatch, kind, settings
):
    base = PretrainedModel.open(
        str(save_tiny(tmp_path / kind, tiny_model(kind, eos_token_id=list(range(100)))))
    )
    with monkeypatch.context() as stock:
        stock.setattr("dispatchlab.lm.loading.quicken_linear_layers", lambda _: None)
        flat, batch = sample(build("phase1", "update=flat", "sampler=flat", *settings, base=base))
    for name in ("completion_ids", "completion_mask", "tool_mask"):  # forks late in an episode, and a twin
        batch[name][1] = batch[name][2] = batch[name][0]
    batch["completion_ids"][2, 100:] = batch["completion_ids"][2, 100:].flip(0)
    batch["advantages"] = torch.tensor([1.0, -0.25, 0.75, 0.5])
    tree = build("phase1", *settings, base=base)
    ours, theirs = (batch | reference_logprobs(each, batch) for each in (tree, flat))
    expected = loss_and_gradient(flat, theirs)
    assert expected[1].abs().max() > 1e-3
    torch.testing.assert_close(loss_and_gradient(tree, ours), expected, atol=1e-6, rtol=1e-4)
    lengths = batch["prompt_mask"].sum(1) + batch["completion_mask"].sum(1)
    shared = 2 * batch["prompt_mask"][0].sum() + 100
    assert tree._metrics["train"]["update_tokens"][0] <= lengths.sum() - lengths[1] - shared


def test_the_tree_update_corrects_vllms_samples_as_trl_does(build):
    flat, batch = sample(build("phase1", "update=flat"))
    batch["advantages"] = torch.tensor([1.0, -0.25, 0.75, 0.5])
    corrected = batch | {"importance_sampling_ratio": 2 * torch.rand(batch["completion_ids"].shape)}
    flat.use_vllm = flat.vllm_importance_sampling_correction = True
    expected = loss_and_gradient(flat, corrected)
    torch.testing.assert_close(loss_and_gradient(build("phase1"), corrected), expected, atol=1e-6, rtol=1e-4)
    assert not torch.allclose(loss_and_gradient(build("phase1"), batch)[1], expected[1], atol=1e-4)


def test_a_4_bit_models_adapter_stays_in_fp32(build):
    def adapter(*settings):
        return [each for each in build("phase1", *settings).model.parameters() if each.requires_grad]

    torch.testing.assert_close(adapter("load_in_4bit=true"), adapter(), atol=0, rtol=0)


def reference_logprobs(trainer, batch):
    with torch.no_grad():
        return {"ref_per_token_logps": trainer_logprobs(trainer, batch) * batch["completion_mask"]}


def test_a_rollout_with_no_advantage_is_not_computed(build):
    tree, batch = sample(build("phase1"))
    loss_and_gradient(tree, batch | {"advantages": torch.tensor([0, 1.0, 0, 0])})
    length = batch["prompt_mask"][1].sum() + batch["completion_mask"][1].sum()
    assert tree._metrics["train"]["update_tokens"] == [length - 1]  # the last token predicts nothing


def test_a_tied_batch_computes_no_tree_and_has_no_gradient(build):
    tree, batch = sample(build("phase1"))
    _, gradient = loss_and_gradient(tree, batch | {"advantages": torch.full((4,), 1e-8)})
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
    assert learned.startswith('[{"action_type":"get_network_status"}]<|im_end|>R5 room 1, 001 stopped to R5')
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
    phase = load_curriculum("shipment", ["max_tied_steps=2"]).phase1

    def advice(score, *tied):
        return tie_advice([{"tied_groups": share, "score": score} for share in tied], phase)

    assert "solved" in advice(1.0, 0, 1, 1)
    assert "never succeeds" in advice(0.0, 1, 1)
    assert advice(0.0, 1) is advice(0.0, 1, 0.5, 1) is None
