"""A plug-in that lives in the test's own process."""

import sys
from importlib.metadata import EntryPoint
from types import SimpleNamespace

import pytest

from kernels.device import plugins


@pytest.fixture
def install(monkeypatch):
    """Makes an object the target `mine`."""

    def install(target):
        monkeypatch.setitem(sys.modules, "mine", SimpleNamespace(Mine=lambda: target))
        monkeypatch.setattr(
            plugins, "installed_plugins", lambda: {"mine": EntryPoint("mine", "mine:Mine", "")}
        )

    return install
