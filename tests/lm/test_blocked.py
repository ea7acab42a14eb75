import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from dispatchlab.lm.tree.attention import install_attention
from dispatchlab.lm.tree.backward import _SubtreePass
from dispatchlab.lm.tree.blocked import attend_in_blocks, pays_to_block
from dispatchlab.lm.tree.trie import TokenTree
from tests.tiny import tiny_model


@pytest.mark.parametrize("branching", [False, True])
@pytest.mark.parametrize(("width", "length"), [(1, 1), (64, 64), (150, 150), (70, 201), (3, 129), (64, 192)])
def test_output_and_gradients_are_those_of_plain_attention(width, length, branching):
    torch.manual_seed(0)
    shapes = (2, 6, width, 8), (2, 2, length, 8), (2, 2, length, 5)
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    mask = torch.full((width, length), -torch.inf).triu(length - width + 1)
    own = mask[:, -width:]
    own.masked_fill_((torch.rand(width, width) < 0.5 * branching).tril(-1), -torch.inf)
    outputs = (
        attend_in_blocks(*inputs, 0.3, own if branching else None),
        scaled_dot_product_attention(*inputs, mask, scale=0.3, enable_gqa=True),
    )
    slope = torch.randn_like(outputs[0])
    torch.testing.assert_close(*((each, *torch.autograd.grad(each, inputs, slope)) for each in outputs))


@pytest.mark.parametrize("padding", [0, 7])
def test_a_warm_starts_batch_gives_the_same_logits_in_blocks(padding, monkeypatch):
    monkeypatch.setattr("dispatchlab.lm.tree.attention.pays_to_block", lambda _: True)
    model, ids = tiny_model(), torch.arange(200).view(2, 100)
    mask = torch.ones_like(ids)
    mask[0, :padding] = 0
    stock = model(ids, attention_mask=mask).logits
    assert install_attention(model)
    torch.testing.assert_close(model(ids, attention_mask=mask).logits[:, padding:], stock[:, padding:])


@pytest.mark.parametrize("amx", [False, True])
def test_with_amx_only_a_pass_with_gradients_goes_in_blocks(amx, monkeypatch):
    monkeypatch.setattr("dispatchlab.lm.tree.blocked._has_amx", lambda: amx)
    query = torch.zeros(1, 2, 64, 8, dtype=torch.bfloat16)
    assert pays_to_block(query)
    with torch.no_grad():
        assert pays_to_block(query) is not amx


@pytest.mark.parametrize("order", [(False, True), (True, False)])
def test_a_branching_pass_under_a_trunk_may_change_kernels_between_layers(order, monkeypatch):
    torch.manual_seed(0)
    tree, trunk = TokenTree(), list(range(9))
    for branch in ([10, 11, 12], [10, 13, 14]):
        tree.add(trunk + branch, len(trunk))
    forward = _SubtreePass(tree, torch.device("cpu"), {0: torch.randn(2, 2, len(trunk), 8)})
    inputs, outputs = [torch.randn(1, heads, len(tree), 8) for heads in (6, 2, 2)], []
    for in_blocks in order:
        monkeypatch.setattr("dispatchlab.lm.tree.backward.pays_to_block", lambda _, answer=in_blocks: answer)
        outputs.append(forward.attend(0, *inputs, None))
    torch.testing.assert_close(*outputs)
