"""The `gtest` kind's schema and requirements. A run with nothing to do imports this, so it stays light."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from harness.kinds.inner.items import Item, Launch, Verdict
from harness.kinds.inner.runner import Runner
from harness.kinds.wrapper import WRAPPER_SCHEMA, wrapper_command, wrapper_tools
from harness.model import Case, Context, Outcome, Requirements, Schema

if TYPE_CHECKING:
    from harness.kinds.gtest.driver import GTestDriver
    from harness.process.job import JobContext


class GTestKind(Runner):
    """The kind of a case that runs one GoogleTest program."""

    built = ("binary",)
    schema: ClassVar[Schema] = {
        "required": ["binary"],
        "properties": {
            "binary": {"type": "string", "minLength": 1, "description": "A GoogleTest program."},
            "filter": {"type": "string", "minLength": 1, "description": "As for --gtest_filter."},
            "args": {"type": "array", "items": {"type": "string"}, "description": "Further arguments."},
            "isolate": {"type": "boolean", "description": "Gives each test a process of its own."},
            "wrapper": WRAPPER_SCHEMA,
        },
    }
    advice = "Check `filter`"

    def requirements(self, case: Case) -> Requirements:
        return Requirements(files=[case.settings["binary"]], tools=wrapper_tools(case))

    def command(self, case: Case, root: Path) -> list[str]:
        """Return the program's command line, behind the case's wrapper."""
        settings = case.settings
        filters = [f"--gtest_filter={settings['filter']}"] if "filter" in settings else []
        return [
            *wrapper_command(case, root),
            str(root / settings["binary"]),
            *filters,
            *settings.get("args", ()),
        ]

    def list_tests(self, case: Case, context: Context) -> list[str]:
        return self._driver(case, context).list_tests()

    def run_test(self, case: Case, context: Context, test: Item) -> Verdict:
        return self._driver(case, context).run_isolated(test.name)

    def launch_test(self, case: Case, context: Context, name: str, wrapper: Sequence[str]) -> Launch:
        test = self.find_test(case, context, name)
        return Launch([*wrapper, *self.command(case, context.root), f"--gtest_filter={test.name}"])

    def run(self, case: Case, context: Context) -> Outcome:
        """Run all the tests in one process, or with `isolate` each on its own, as any `Runner` does."""
        if context.build_only or case.settings.get("isolate"):
            return super().run(case, context)
        return self._driver(case, context).run_together(self.advice)

    def _driver(self, case: Case, context: Context) -> "GTestDriver":
        from harness.kinds.gtest.driver import GTestDriver

        return GTestDriver(case, cast("JobContext", context), self.command(case, context.root))
