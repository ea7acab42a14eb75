import pytest
import torch

from dispatchlab.lm.masking import Mask, allowed_tensor


@pytest.mark.parametrize("last", [(2, 9), ()], ids=["menus alone", "with free text"])
def test_shared_logits_give_the_figures_and_gradients_of_copied_ones(last):
    torch.manual_seed(0)
    mask = Mask(allowed_tensor([[(0, 3, 9), (5,)], [(0, 3, 9), last]], "cpu"), temperature=0.7)
    logits, which = torch.randn(3, 10, requires_grad=True), torch.tensor([0, 1, 0, 2])
    places = torch.tensor([3, 5, 0, 9]), torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 0, 1])
    both = (
        torch.stack(mask.score_shared(logits, which, *places)),
        torch.stack(mask.score(logits[which], *places)),
    )
    slope = torch.randn(2, 4)
    torch.testing.assert_close(*((each, *torch.autograd.grad(each, logits, slope)) for each in both))
