import pytest
import torch
from scipy.stats import chisquare

from dispatchlab.envs import play
from dispatchlab.lm.budget import Budget
from dispatchlab.lm.chat import ChatFormat
from dispatchlab.lm.policy import ModelPolicy
from dispatchlab.lm.sampling import FlatSampler, Request, draw
from tests.helpers import shipment_problems
from tests.tiny import tiny_model, tiny_tokenizer

# With this many ways to stop, a random model writes short replies of uneven length, over many turns.
CHAT = ChatFormat(tiny_tokenizer(), eos_ids=range(3, 100))


def rollouts(model, budget=None, count=3):
    policy = ModelPolicy(FlatSampler(model, CHAT.stop_ids, 0.7), CHAT, budget or Budget(60, 700), seed="test")
    return play(shipment_problems("easy", count), policy), policy.tokens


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
def test_logprobs_sampled_across_turns_equal_one_plain_forward_pass(settings):
    model = tiny_model(**settings)
    transcripts, episodes = rollouts(model)
    assert min(len(each.replies) for each in transcripts) >= 3
    for tokens in episodes.values():
        ids, written = torch.tensor(tokens.ids), torch.tensor(tokens.written)
        plain = (model(ids[None]).logits[0, :-1] / 0.7).log_softmax(-1).gather(-1, ids[1:, None])[:, 0]
        torch.testing.assert_close(
            torch.tensor(tokens.logprobs)[written], plain[written[1:]], atol=1e-4, rtol=0
        )


def test_rollouts_are_the_same_with_gradient_checkpointing_and_dropout_on():
    model = tiny_model(attention_dropout=0.5)
    without = rollouts(model)
    model.gradient_checkpointing_enable()
    model.train()
    assert rollouts(model) == without
    assert model.training and model.config._attn_implementation == "sdpa"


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
    for tokens in rollouts(tiny_model(), Budget(reply=1, episode=700))[1].values():
        *earlier, last = (token for token, mine in zip(tokens.ids, tokens.written, strict=True) if mine)
        assert CHAT.stop_ids >= {*earlier} and last not in CHAT.stop_ids
    assert all(len(tokens.ids) <= 400 for tokens in rollouts(tiny_model(), Budget(60, 400))[1].values())


def test_draws_follow_the_tempered_distribution():
    logits, count = torch.tensor([2.0, 1.0, 0.0, -1.0, -torch.inf]), 5_000
    tokens, _ = draw(logits.expand(count, -1), 2.0, [str(key) for key in range(count)])
    expected = (logits[:4].double() / 2).softmax(-1) * count
    assert chisquare(torch.tensor(tokens).bincount().numpy(), expected.numpy()).pvalue > 0.01
