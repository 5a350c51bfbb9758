"""The `meson` kind's schema and requirements. A run with nothing to do imports this, so it stays light."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from harness.deps.installed import python_tool_command
from harness.kinds.inner.items import Item, Launch, Verdict
from harness.kinds.inner.runner import Runner
from harness.kinds.wrapper import WRAPPER_SCHEMA, wrapper_command, wrapper_tools
from harness.model import Case, Context, Requirements, Schema

if TYPE_CHECKING:
    from harness.kinds.meson.driver import MesonDriver
    from harness.process.job import JobContext


class MesonKind(Runner):
    """The kind of a case that runs `meson test` in a build directory."""

    built = ("dir",)
    schema: ClassVar[Schema] = {
        "required": ["dir"],
        "properties": {
            "dir": {"type": "string", "minLength": 1, "description": "The build directory."},
            "args": {
                "type": "array",
                "items": {"type": "string"},
                "description": "Arguments for `meson test`.",
            },
            "wrapper": WRAPPER_SCHEMA,
        },
    }
    advice = "Check `dir` and `args`"

    def requirements(self, case: Case) -> Requirements:
        # `is_parallel: false` works only within one `meson test`, and two would write the same log files.
        exclusive = [f"meson test in {os.path.normpath(case.settings['dir'])}"]
        return Requirements(tools=[python_tool_command("meson"), *wrapper_tools(case)], exclusive=exclusive)

    def command(self, case: Case, root: Path) -> list[str]:
        """Return the `meson test` command line that runs all the tests of the case, and builds nothing."""
        directory = os.path.normpath(root / case.settings["dir"])
        options = ["-C", directory, "--no-rebuild", "--print-errorlogs"]
        return [python_tool_command("meson"), "test", *options, *case.settings.get("args", ())]

    def list_tests(self, case: Case, context: Context) -> list[Item]:
        return self._driver(case, context).list_tests()

    def run_tests(self, case: Case, context: Context, tests: Sequence[Item]) -> Iterable[Verdict]:
        return self._driver(case, context).run(tests)

    def launch_test(self, case: Case, context: Context, name: str, wrapper: Sequence[str]) -> Launch:
        return super().launch_test(case, context, name, [*wrapper, *wrapper_command(case, context.root)])

    def _driver(self, case: Case, context: Context) -> "MesonDriver":
        from harness.kinds.meson.driver import MesonDriver

        return MesonDriver(case, cast("JobContext", context), self.command(case, context.root))
