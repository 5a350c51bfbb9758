"""The `lit` kind's schema and requirements. A run with nothing to do imports this, so it stays light."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from harness.deps.installed import python_tool_command
from harness.kinds.inner.items import Item, Launch, Verdict, is_within
from harness.kinds.inner.runner import Runner
from harness.kinds.wrapper import WRAPPER_SCHEMA, wrapper_tools
from harness.layout import relative
from harness.model import Case, Context, Requirements, Schema

if TYPE_CHECKING:
    from harness.kinds.lit.driver import LitDriver
    from harness.process.job import JobContext

_TEXT: Schema = {"type": "string", "minLength": 1}
_SITE_CONFIGS = ("lit.site.cfg.py", "lit.site.cfg")


class LitKind(Runner):
    """The kind of a case that runs lit on some suites, directories or tests."""

    schema: ClassVar[Schema] = {
        "required": ["paths"],
        "properties": {
            "paths": {
                "type": "array",
                "items": _TEXT,
                "minItems": 1,
                "description": "Suites, directories and tests.",
            },
            "args": {
                "type": "array",
                "items": {"type": "string"},
                "description": "Further arguments for lit.",
            },
            "program": {**_TEXT, "description": "The lit to run, such as a build's llvm-lit."},
            "wrapper": WRAPPER_SCHEMA,
        },
    }
    advice = "Check `paths` and `args`"

    def requirements(self, case: Case) -> Requirements:
        program = case.settings.get("program") or python_tool_command("lit")
        # A program with a path is no required tool, since a build may have yet to make it.
        tools = [] if "/" in program else [program]
        return Requirements(
            tools=[*tools, *wrapper_tools(case)], files=() if case.observe else case.settings["paths"]
        )

    def command(self, case: Case, root: Path) -> list[str]:
        """Return the lit command line that runs all the tests of the case."""
        program = case.settings.get("program") or python_tool_command("lit")
        paths = (os.path.normpath(root / path) for path in case.settings["paths"])
        return [
            str(root / program) if "/" in program else program,
            "-v",
            *case.settings.get("args", ()),
            *paths,
        ]

    def may_hold(self, case: Case, path: str, root: Path) -> bool:
        """Return whether `path` overlaps the case's `paths`, or its tests may lie anywhere.

        A suite that a build has configured, or has yet to, keeps its test files outside its own directory.
        """
        paths = [relative(str(root), each) for each in case.settings["paths"]]
        is_elsewhere = any(
            not (root / each).exists() or any((root / each / name).exists() for name in _SITE_CONFIGS)
            for each in paths
        )
        return is_elsewhere or any(is_within(path, each) or is_within(each, path) for each in paths)

    def list_tests(self, case: Case, context: Context) -> list[Item]:
        return self._driver(case, context).list_tests()

    def run_tests(self, case: Case, context: Context, tests: Sequence[Item]) -> Iterable[Verdict]:
        return self._driver(case, context).run(tests)

    def launch_test(self, case: Case, context: Context, name: str, wrapper: Sequence[str]) -> Launch:
        return self._driver(case, context).launch(self.find_test(case, context, name), wrapper)

    def _driver(self, case: Case, context: Context) -> "LitDriver":
        from harness.kinds.lit.driver import LitDriver

        return LitDriver(case, cast("JobContext", context), self.command(case, context.root))
