"""The `pytest` kind's keys and requirements. Every run imports this module, so it stays light."""

import sys
from glob import glob
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from harness.cache.installed import own_python
from harness.model import Case, Context, Outcome, Requirements, Schema


class PytestKind:
    schema: ClassVar[Schema] = {
        "properties": {
            "paths": {
                "description": "Files, folders, globs and node ids. Without it, pytest's own default.",
                "type": "array",
                "items": {"type": "string", "minLength": 1},
                "minItems": 1,
            },
            "args": {
                "description": "Further arguments for pytest.",
                "type": "array",
                "items": {"type": "string"},
            },
        },
    }

    def requirements(self, case: Case) -> Requirements:
        if find_spec("pytest") is None:
            return Requirements(
                lacking=f"pytest is not installed. Run: {sys.executable} -m pip install pytest"
            )
        # Its sessions watch themselves.
        return Requirements(tools=[own_python()], packages=["pytest"], observe=False)

    def command(self, case: Case, root: Path) -> list[str]:
        written = case.settings.get("paths", ())
        paths = [
            path for each in written for path in sorted(glob(each, root_dir=root, recursive=True)) or [each]
        ]
        arguments = [*(str(root / path) for path in paths), *case.settings.get("args", ())]
        return [sys.executable, "-P", "-m", "pytest", *arguments]

    def run(self, case: Case, context: Context) -> Outcome:
        if context.build_only:
            return Outcome(True)
        from harness.kinds.pytest.outcome import run_case

        return run_case(case, context)
