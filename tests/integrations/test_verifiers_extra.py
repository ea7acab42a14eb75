"""The tests that need Verifiers itself are in tests/verifiers."""

import sys
from importlib import import_module

import pytest


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "verifiers", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[verifiers\]"'):
        import_module("dispatchlab.integrations.verifiers")
