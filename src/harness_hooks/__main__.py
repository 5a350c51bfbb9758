"""Runs a test runner that is a Python script, and attaches hooks to one of its modules once that has loaded.

Usage: python __main__.py MODULE HOOKS SCRIPT [ARGUMENT...]

When SCRIPT has imported MODULE, `attach(module)` of `harness_hooks.HOOKS` is called.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Attacher:
    """An import finder that waits for one module, and attaches the hooks once it has been executed.

    The module cannot be imported beforehand, since the script may have to set `sys.path` up first.
    """

    def __init__(self, module: str, hooks: str) -> None:
        self._module, self._hooks = module, hooks

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name != self._module:
            return None
        sys.meta_path.remove(self)
        if spec := importlib.util.find_spec(name):
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_attach(module: ModuleType) -> None:
                execute(module)
                # A loader may serve other modules too.
                if module.__name__ == name:
                    importlib.import_module(f"harness_hooks.{self._hooks}").attach(module)

            loader.exec_module = execute_and_attach
        return spec


def main() -> None:
    """Run the script as `python SCRIPT` would, with the finder installed."""
    module, hooks, *sys.argv = sys.argv[1:]
    # This Python may not have the package installed. It is registered by hand, because its parent directory
    # on `sys.path` would expose all the packages beside it.
    package = sys.modules["harness_hooks"] = ModuleType("harness_hooks")
    package.__path__ = [os.path.dirname(__file__)]
    sys.path[:] = [entry for entry in sys.path if entry != package.__path__[0]]
    sys.path.insert(0, os.path.dirname(os.path.realpath(sys.argv[0])))
    sys.meta_path.insert(0, _Attacher(module, hooks))
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
