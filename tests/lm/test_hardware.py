import pytest
import torch

from dispatchlab.lm.hardware import denormals_as_zero
from dispatchlab.lm.tree.attention import install_attention
from dispatchlab.train.backends.startup import require_training_stack
from tests.tiny import tiny_model


def denormal():
    return (torch.tensor(1e-30) * 1e-10).item()


def test_denormals_are_zero_within_and_come_back_after_an_error():
    with pytest.raises(KeyboardInterrupt), denormals_as_zero():
        within = denormal()
        raise KeyboardInterrupt
    assert within == 0 < denormal()


def test_cudnn_is_left_out_of_attention():
    torch.backends.cuda.enable_cudnn_sdp(True)
    require_training_stack()
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_without_flash_attention_an_unpadded_batch_gets_its_shared_heads_repeated(monkeypatch):
    model, ids, calls = tiny_model(), torch.arange(40).view(2, 20), []
    usual, attend = model(ids).logits, torch.nn.functional.scaled_dot_product_attention

    def noted(query, key, *rest, **options):
        calls.append((key.shape[1] == query.shape[1], options.get("enable_gqa", False)))
        return attend(query, key, *rest, **options)

    install_attention(model)
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", noted)
    monkeypatch.setattr("dispatchlab.lm.tree.attention.falls_to_math_kernel", lambda _: True)
    torch.testing.assert_close(model(ids).logits, usual)
    assert set(calls) == {(True, False)}
