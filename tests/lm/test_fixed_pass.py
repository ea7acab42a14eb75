"""The sampling pass for a GPU. A CPU can check what it draws, and count its operations and shapes."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch.utils._python_dispatch import TorchDispatchMode

from dispatchlab.config import Profile
from dispatchlab.lm.linear import quicken_linear_layers
from dispatchlab.lm.samplers.base import Request
from dispatchlab.lm.tree.attention import takes_tree
from dispatchlab.lm.tree.drafting import Drafter
from dispatchlab.lm.tree.sampler import FixedSampler
from dispatchlab.train.backends.plain import Backend
from tests.lm.test_sampling import rollouts
from tests.tiny import tiny_model


class Dispatches(TorchDispatchMode):
    """Counts all operations, views too, and notes the shapes that the first layer's attention and MLP see."""

    def __init__(self):
        super().__init__()
        self.count, self.shapes = 0, {}

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.count += 1
        if "attention" in operation.__name__ or "silu" in operation.__name__:
            self.shapes.setdefault(
                operation, tuple(each.shape for each in arguments if torch.is_tensor(each))
            )
        return operation(*arguments, **options or {})


class Watched(FixedSampler):
    passes: list[Dispatches]

    def _advance(self, live):
        with Dispatches() as dispatches:
            super()._advance(live)
        self.passes.append(dispatches)


@pytest.mark.parametrize(
    ("sampler", "family"),
    [
        ("fixed", "llama"),
        ("fixed", "qwen2"),
        ("fixed", "qwen3"),
        pytest.param("compiled", "qwen3", marks=pytest.mark.slow),
    ],
)
def test_it_draws_what_the_flat_sampler_draws(sampler, family):
    def play(kind):
        _, episodes = rollouts(tiny_model(family), count=4, temperature=0.2, tree=False, otherwise=kind)
        return [each.ids for each in episodes.values()], [each.logprobs for each in episodes.values()]

    ids, logprobs = play("flat")
    assert play(sampler) == (ids, [pytest.approx(each, abs=1e-4) for each in logprobs])


def watched(model):
    model = get_peft_model(model, LoraConfig(target_modules="all-linear"))
    quicken_linear_layers(model)
    assert takes_tree(model, print)
    sampler = Watched(model, frozenset(), 0.2, Drafter())
    sampler.passes = []
    return sampler


def test_a_pass_of_a_28_layer_qwen2_has_at_most_800_operations():
    sampler = watched(tiny_model("qwen2", num_hidden_layers=28))
    sampler.sample([Request(slot, (5, 6, 7), 4, str(slot)) for slot in range(4)])
    # The first pass also makes the cache.
    assert 28 * 10 < max(each.count for each in sampler.passes[1:]) <= 800


def test_a_hundred_passes_have_at_most_12_shapes():
    sampler, torch_random = watched(tiny_model("qwen2")), torch.Generator().manual_seed(0)
    contexts = dict.fromkeys(range(8), ())
    for length in (450, 30, 170, 20, 200, 60, 150, 400):  # as the answers of a medium episode are
        answer = torch.randint(3, 500, [length], generator=torch_random).tolist()
        requests = [
            Request(slot, (*ids, *answer), 10 + 5 * slot, str(slot)) for slot, ids in contexts.items()
        ]
        contexts = {
            each.slot: (*each.context, *drawn.ids)
            for each, drawn in zip(requests, sampler.sample(requests), strict=True)
        }
    assert len(sampler.passes) >= 100
    assert 1 < len({tuple(each.shapes.values()) for each in sampler.passes}) <= 12


def test_a_model_that_cannot_be_merged_is_sampled_on_the_tree_and_says_so():
    backend, said = Backend(None, Profile(model="any", sampler="fixed"), {}, 100), []
    assert (backend.methods(tiny_model(), said.append).sampler, said) == ("fixed", [])
    assert backend.methods(tiny_model("gemma"), said.append).sampler == "tree"
    assert "uses sampler=tree" in said[0]
