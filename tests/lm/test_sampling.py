from collections import Counter
from itertools import product

import pytest
import torch
from scipy.stats import chisquare

from dispatchlab.envs import play
from dispatchlab.envs.loop import demonstrate
from dispatchlab.errors import TrainingError
from dispatchlab.lm.calibration import Calibration, TokenBudget
from dispatchlab.lm.chat import ChatFormat, Tokens
from dispatchlab.lm.policy import model_policy
from dispatchlab.lm.samplers.base import Request, Sample, draw
from dispatchlab.lm.samplers.flat import FlatSampler
from dispatchlab.lm.samplers.generate import CachingGenerateSampler, GenerateSampler
from dispatchlab.lm.tree.attention import takes_tree
from dispatchlab.lm.tree.drafting import AcceptanceRecord, Drafter
from dispatchlab.lm.tree.sampler import TreeSampler
from tests.helpers import shipment_problems
from tests.tiny import tiny_model, tiny_tokenizer

# With this many ways to stop, a random model writes short replies of uneven length, over many turns.
CHAT = ChatFormat(tiny_tokenizer(), eos_ids=range(3, 100))


def rollouts(model, budget=None, count=3, tree=True, drafter=None, temperature=0.7, otherwise="flat"):
    calibration = Calibration(budget or TokenBudget(60, 700), drafter or Drafter())
    kind = "tree" if tree and takes_tree(model, print) else otherwise
    policy = model_policy(model, CHAT, calibration, kind, temperature, seeds="abcd")
    return play(
        [*shipment_problems("easy", 2)[:1] * 2, *shipment_problems("easy", 2)][:count], policy
    ), policy.tokens


@pytest.mark.parametrize("sampler", ["tree", "flat", "generate", "caching_generate"])
@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "llama"},
        {"kind": "qwen2"},
        {"kind": "qwen3"},
        {"kind": "mistral", "sliding_window": 16},
        {"kind": "gpt2"},
    ],
    ids=lambda settings: settings["kind"],
)
def test_logprobs_sampled_across_turns_equal_one_plain_forward_pass(settings, sampler):
    model = tiny_model(**settings)
    transcripts, episodes = rollouts(
        model, count=4, tree=sampler == "tree", otherwise=sampler.replace("tree", "flat")
    )
    assert min(len(each.replies) for each in transcripts) >= 3
    for tokens in episodes.values():
        ids, written = torch.tensor(tokens.ids), torch.tensor(tokens.written)
        plain = (
            (tiny_model(**settings)(ids[None]).logits[0, :-1] / 0.7)
            .log_softmax(-1)
            .gather(-1, ids[1:, None])[:, 0]
        )
        torch.testing.assert_close(
            torch.tensor(tokens.logprobs)[written], plain[written[1:]], atol=1e-4, rtol=0
        )


@pytest.mark.parametrize("tree", [True, False], ids=["tree", "flat"])
def test_rollouts_are_the_same_with_gradient_checkpointing_and_dropout_on(tree):
    model = tiny_model(attention_dropout=0.5)
    without = rollouts(model, tree=tree)
    model.gradient_checkpointing_enable()
    model.train()
    assert rollouts(model, tree=tree) == without
    assert model.training


def test_attending_in_all_lanes_at_once_as_on_a_gpu_gives_the_same_rollouts(monkeypatch):
    def sampled():
        _, episodes = rollouts(tiny_model(), count=4, temperature=0.2)
        return [each.ids for each in episodes.values()], [each.logprobs for each in episodes.values()]

    ids, logprobs = sampled()
    monkeypatch.setattr("dispatchlab.lm.tree.kv_cache.pads_queries", lambda _: True)
    assert sampled() == (ids, [pytest.approx(each, abs=1e-4) for each in logprobs])


def test_replies_on_drafted_nodes_follow_the_models_own_distribution():
    model, prompt, count = tiny_model(vocab_size=4, initializer_range=0.05), (0, 1, 2), 1_000
    always_ones = Drafter([Tokens([*prompt, 1, 1, 1], [False] * 3 + [True] * 3)] * 20)
    assert [each.token for each in always_ones.draft(prompt, 2, AcceptanceRecord())] == [1, 1]
    assert takes_tree(model, print)
    requests = [Request(slot, prompt, 3, f"seed {slot}") for slot in range(count)]
    seen = Counter(
        tuple(each.ids) for each in TreeSampler(model, frozenset(), 1.0, always_ones).sample(requests)
    )
    replies = list(product(range(4), repeat=3))
    ids = torch.tensor([[*prompt, *reply] for reply in replies])
    odds = model(ids).logits[:, 2:-1].double().softmax(-1).gather(-1, ids[:, 3:, None]).prod(dim=1)[:, 0]
    assert chisquare([seen[reply] for reply in replies], (odds * count).tolist()).pvalue > 0.01
    assert chisquare([seen[reply] for reply in replies]).pvalue < 0.01  # so the test can tell


def test_an_episode_does_not_depend_on_its_batch():
    model = tiny_model()
    assert rollouts(model, count=1)[1][0].ids == rollouts(model, count=3)[1][0].ids


def test_any_stop_id_ends_a_reply_and_nothing_else_does():
    requests = [Request(slot, (5, 6), 200, str(slot)) for slot in range(8)]
    samples = FlatSampler(tiny_model(), CHAT.stop_ids, 1.0).sample(requests)
    assert len({sample.ids[-1] for sample in samples}) > 1
    for sample in samples:
        assert [token in CHAT.stop_ids for token in sample.ids] == [False] * (len(sample.ids) - 1) + [True]


def test_a_cut_off_reply_or_a_spent_budget_ends_the_episode():
    for tokens in rollouts(tiny_model(), TokenBudget(reply=1, episode=700))[1].values():
        *earlier, last = (token for token, mine in zip(tokens.ids, tokens.written, strict=True) if mine)
        assert CHAT.stop_ids >= {*earlier} and last not in CHAT.stop_ids
    assert all(len(tokens.ids) <= 400 for tokens in rollouts(tiny_model(), TokenBudget(60, 400))[1].values())


def test_draws_follow_the_tempered_distribution():
    logits, count = torch.tensor([2.0, 1.0, 0.0, -1.0, -torch.inf]), 5_000
    uniforms = [Request(0, (), 1, "test").uniform(position) for position in range(count)]
    tokens = [token for token, _ in draw(logits[None], 2.0, [uniforms])[0]]
    expected = (logits[:4].double() / 2).softmax(-1) * count
    assert chisquare(torch.tensor(tokens).bincount().numpy(), expected.numpy()).pvalue > 0.01


def test_drafts_save_passes_and_never_change_a_sample():
    model, passes = tiny_model(), []
    model.model.embed_tokens.register_forward_hook(lambda *_: passes.append(1))

    def run(**options):
        passes.clear()
        _, episodes = rollouts(model, count=4, temperature=0.2, **options)
        return episodes, [tokens.ids for tokens in episodes.values()], len(passes)

    episodes, flat, flat_passes = run(tree=False)
    _, clairvoyant, few_passes = run(drafter=Drafter(list(episodes.values()) * 10))
    _, misled, _ = run(
        drafter=Drafter(CHAT.episode(demonstrate(each).messages) for each in shipment_problems("easy", 9))
    )
    assert flat == clairvoyant == misled
    assert few_passes < flat_passes / 2


def test_a_models_own_replies_draft_its_later_ones_and_no_other_models():
    model, passes, references = tiny_model(), [], Drafter()
    assert takes_tree(model, print)
    model.model.embed_tokens.register_forward_hook(lambda *_: passes.append(1))

    def passes_of(sampler):
        passes.clear()
        sampler.sample([Request(0, (5, 6, 7), 40, "seed")])
        return len(passes)

    sampler = TreeSampler(model, frozenset(), 1.0, references)
    first, *_, last = (passes_of(sampler) for _ in range(4))
    assert last < first / 3
    assert passes_of(TreeSampler(model, frozenset(), 1.0, references)) == first


def test_a_group_computes_its_prompt_once():
    model, widths = tiny_model(), []
    model.model.embed_tokens.register_forward_hook(lambda _, ids, __: widths.append(ids[0].numel()))
    _, episodes = rollouts(model, TokenBudget(reply=1, episode=700), count=3)
    assert widths[1] == episodes[0].written.index(True)  # the first pass is the probe of `takes_tree`


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"kind": "mistral", "sliding_window": 16}, "sliding windows"),
        ({"kind": "lfm2", "layer_types": ["conv", "full_attention"]}, "recurrent layers"),
        (
            {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}},
            "position encoding",
        ),
    ],
)
def test_a_model_that_the_tree_cannot_serve_falls_back_and_says_why(settings, reason):
    said = []
    assert not takes_tree(tiny_model(**settings), said.append)
    assert reason in said[0]


def test_a_kind_of_draft_that_keeps_missing_is_no_longer_made():
    drafter, record = Drafter(), AcceptanceRecord()
    (draft,) = drafter.draft([1, 2, 3, 1, 2], 1, record)
    for _ in range(3):
        record.note(draft, right=False)
    assert drafter.draft([1, 2, 3, 1, 2], 1, record) == []


@pytest.mark.parametrize("vocabulary", [5, 128, 1000])
def test_drawing_by_blocks_equals_one_running_sum(vocabulary):
    logits = torch.randn(20, vocabulary, generator=torch.Generator().manual_seed(0)) * 3
    logits[:, [0, -1]] = -torch.inf
    uniforms = [0.0, 0.1, 0.37, 0.9, 1 - 2**-53]
    logprobs = (logits.double() / 0.7).log_softmax(-1)
    for row, drawn in zip(logprobs, draw(logits, 0.7, [uniforms] * 20), strict=True):
        tokens = [token for token, _ in drawn]
        assert (
            tokens[:-1]
            == torch.searchsorted(row.exp().cumsum(0), torch.tensor(uniforms[:-1]), right=True).tolist()
        )
        assert [logprob for _, logprob in drawn] == pytest.approx(row[tokens].tolist(), abs=1e-4)
        assert row[tokens].isfinite().all()


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("spoilt", [torch.nan, torch.inf])
def test_logits_that_are_not_finite_stop_the_run(temperature, spoilt):
    ((drawn,),) = draw(torch.tensor([[0.0, spoilt, 1.0]]), temperature, [[0.5]])
    with pytest.raises(TrainingError, match="aren't finite"):
        Sample().append(*drawn, Request(0, (1,), 5, ""), frozenset())


@pytest.mark.parametrize("as_pairs", [False, True], ids=["a cache", "pairs, as from Unsloth"])
def test_generate_with_a_cache_reads_little_twice_and_draws_the_same(as_pairs):
    model, widths = tiny_model(), []
    model.model.embed_tokens.register_forward_hook(lambda _, ids, __: widths.append(ids[0].shape[1]))
    generate = model.generate

    def with_pairs(**arguments):
        output = generate(**arguments)
        if arguments.get("return_dict_in_generate"):
            output.past_key_values = [(each.keys, each.values) for each in output.past_key_values.layers]
        return output

    model.generate = with_pairs if as_pairs else generate

    def run(kind):
        widths.clear()
        _, episodes = rollouts(model, count=4, tree=False, otherwise=kind)
        return [each.ids for each in episodes.values()], sum(widths)

    (anew, read_anew), (cached, read_once) = run("generate"), run("caching_generate")
    assert cached == anew
    assert read_once < read_anew / 3


def test_generate_with_a_cache_finds_a_forked_context_in_another_row():
    model, trunk = tiny_model(), tuple(range(100, 140))
    caching, plain = (each(model, frozenset({0}), 1.0) for each in (CachingGenerateSampler, GenerateSampler))
    _, second = caching.sample([Request(0, trunk[:5], 6, "a"), Request(1, trunk, 3, "b")])
    forks = [Request(slot, (*trunk, *second.ids, *[7] * (slot + 1)), 5, str(slot)) for slot in range(3)]
    for cached, anew in zip(caching.sample(forks), plain.sample(forks), strict=True):
        assert (cached.ids, cached.logprobs) == (anew.ids, pytest.approx(anew.logprobs, abs=1e-4))
