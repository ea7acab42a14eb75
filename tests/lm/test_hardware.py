import pytest
import torch

from dispatchlab.lm.hardware import denormals_as_zero


def denormal():
    return (torch.tensor(1e-30) * 1e-10).item()


def test_denormals_are_zero_within_and_come_back_after_an_error():
    with pytest.raises(KeyboardInterrupt), denormals_as_zero():
        within = denormal()
        raise KeyboardInterrupt
    assert within == 0 < denormal()
