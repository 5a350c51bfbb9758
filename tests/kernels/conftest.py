"""A plug-in that lives in the test's own process."""

from importlib.metadata import EntryPoint

import pytest

from kernels.device import plugins


@pytest.fixture
def install(monkeypatch):
    """Makes an object the target `mine`."""

    def install(target):
        class Point(EntryPoint):
            def load(self):
                return lambda: target

        monkeypatch.setattr(plugins, "installed_plugins", lambda: {"mine": Point("mine", "mine:Mine", "")})

    return install
