"""The `pytest` kind's schema and requirements. A run with nothing to do imports this, so it stays light."""

import os
import sys
from collections.abc import Sequence
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from harness.deps.globs import could_match, is_glob
from harness.deps.installed import own_python
from harness.kinds.inner.items import Launch, is_within
from harness.kinds.inner.runner import Runner
from harness.kinds.wrapper import WRAPPER_SCHEMA, wrapper_command, wrapper_tools
from harness.layout import relative
from harness.model import Case, Context, Outcome, Requirements, Schema

if TYPE_CHECKING:
    from harness.process.job import JobContext


class PytestKind(Runner):
    """The kind of a case that runs pytest under the harness's own Python.

    One session both lists and runs the tests, so this class overrides `run` and has no `list_tests`.
    """

    schema: ClassVar[Schema] = {
        "properties": {
            "paths": {
                "description": "Files, directories, globs and node ids. Without it, pytest's own default.",
                "type": "array",
                "items": {"type": "string", "minLength": 1},
                "minItems": 1,
            },
            "args": {
                "description": "Further arguments for pytest.",
                "type": "array",
                "items": {"type": "string"},
            },
            "wrapper": WRAPPER_SCHEMA,
        },
    }
    advice = "Check `paths` and `args`"

    def requirements(self, case: Case) -> Requirements:
        files = () if case.observe else _path_patterns(case)
        return Requirements(files=files, tools=[own_python(), *wrapper_tools(case)], packages=["pytest"])

    def command(self, case: Case, root: Path) -> list[str]:
        """Return the pytest command line, with globs expanded and paths relative to the case's `cwd`."""
        paths = []
        for entry in case.settings.get("paths", ()):
            pattern, separator, test = entry.partition("::")
            is_pattern = is_glob(pattern) and not os.path.lexists(root / pattern)
            matches = sorted(glob(pattern, root_dir=root, recursive=True)) if is_pattern else []
            for match in matches or [pattern]:
                path = os.path.relpath(root / match, root / case.cwd)
                # pytest would take it for an option, or for a file of arguments.
                if path.startswith(("-", "@")):
                    path = f"./{path}"
                paths.append(path + separator + test)
        # -P keeps the current directory off `sys.path`, as the `pytest` script does.
        pytest = [sys.executable, "-P", "-m", "pytest"]
        return [*wrapper_command(case, root), *pytest, *paths, *case.settings.get("args", ())]

    def may_hold(self, case: Case, path: str, root: Path) -> bool:
        patterns = [relative(str(root), each) for each in _path_patterns(case)]
        return not patterns or any(
            could_match(each, path) or is_within(path, each) or is_within(each, path) for each in patterns
        )

    def launch_test(self, case: Case, context: Context, name: str, wrapper: Sequence[str]) -> Launch:
        from harness.kinds.pytest.session import launch

        return launch(cast("JobContext", context), [*wrapper, *self.command(case, context.root)], name)

    def run(self, case: Case, context: Context) -> Outcome:
        if context.build_only:
            return Outcome(True)
        from harness.kinds.pytest.driver import run_case

        globs = [pattern for pattern in _path_patterns(case) if is_glob(pattern)]
        command = self.command(case, context.root)
        return run_case(case, cast("JobContext", context), command, globs, self.advice)


def _path_patterns(case: Case) -> list[str]:
    """Return the paths and globs of the key `paths`, without any `::test` after them."""
    return [each.partition("::")[0] for each in case.settings.get("paths", ())]
