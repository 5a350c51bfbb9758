"""The `ctest` kind's schema and requirements. A run with nothing to do imports this, so it stays light."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from harness.kinds.inner.items import Item, Verdict
from harness.kinds.inner.runner import Runner
from harness.kinds.wrapper import WRAPPER_SCHEMA, wrapper_tools
from harness.model import Case, Context, Requirements, Schema

if TYPE_CHECKING:
    from harness.kinds.ctest.driver import CTestDriver
    from harness.process.job import JobContext

_TEXT: Schema = {"type": "string", "minLength": 1}


class CTestKind(Runner):
    """The kind of a case that runs ctest in a build directory."""

    built = ("dir",)
    schema: ClassVar[Schema] = {
        "required": ["dir"],
        "properties": {
            "dir": {**_TEXT, "description": "The build directory, or a directory in it."},
            "labels": {"type": "array", "items": _TEXT, "description": "Whole labels. A test must have all."},
            "filter": {**_TEXT, "description": "A regular expression for the tests' names, as for -R."},
            "args": {"type": "array", "items": {"type": "string"}, "description": "Further arguments."},
            "wrapper": WRAPPER_SCHEMA,
        },
    }
    advice = "Check `dir`, `labels` and `filter`"

    def requirements(self, case: Case) -> Requirements:
        # Fixtures, RUN_SERIAL and RESOURCE_LOCK work only within one ctest process.
        exclusive = [f"ctest in {os.path.normpath(case.settings['dir'])}"]
        return Requirements(tools=["ctest", *wrapper_tools(case)], exclusive=exclusive)

    def command(self, case: Case, root: Path) -> list[str]:
        """Return the ctest command line that runs all the tests of the case."""
        settings = case.settings
        # -L takes a regular expression, and `labels` are literal.
        labels = (re.sub(r"[][\\^$.|?*+()]", r"\\\g<0>", label) for label in settings.get("labels", ()))
        return [
            *("ctest", "--test-dir", os.path.normpath(root / settings["dir"])),
            *("--output-on-failure", "--no-tests=error"),
            *(word for label in labels for word in ("-L", f"^{label}$")),
            *(("-R", settings["filter"]) if "filter" in settings else ()),
            *settings.get("args", ()),
        ]

    def list_tests(self, case: Case, context: Context) -> list[Item]:
        return self._driver(case, context).list_tests()

    def run_tests(self, case: Case, context: Context, tests: Sequence[Item]) -> Iterable[Verdict]:
        return self._driver(case, context).run(tests)

    def _driver(self, case: Case, context: Context) -> "CTestDriver":
        from harness.kinds.ctest.driver import CTestDriver

        return CTestDriver(case, cast("JobContext", context), self.command(case, context.root))
