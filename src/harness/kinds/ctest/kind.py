"""The `ctest` kind's keys and requirements. Every run imports this module, so it stays light."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from harness.model import Case, Context, Outcome, Requirements, Schema

if TYPE_CHECKING:
    from harness.process.job import JobContext

_TEXT: Schema = {"type": "string", "minLength": 1}


class CTestKind:
    schema: ClassVar[Schema] = {
        "required": ["dir"],
        "properties": {
            "dir": {**_TEXT, "description": "The build folder, or a folder in it."},
            "labels": {"type": "array", "items": _TEXT, "description": "Whole labels. A test must have all."},
            "filter": {**_TEXT, "description": "A regular expression for the tests' names, as for -R."},
            "args": {"type": "array", "items": {"type": "string"}, "description": "Further arguments."},
        },
    }

    def requirements(self, case: Case) -> Requirements:
        # Fixtures, RUN_SERIAL and RESOURCE_LOCK hold only within one ctest.
        exclusive = [f"ctest in {os.path.normpath(case.settings['dir'])}"]
        return Requirements(tools=["ctest"], exclusive=exclusive)

    def command(self, case: Case, root: Path) -> list[str]:
        settings = case.settings
        labels = (re.sub(r"[][\\^$.|?*+()]", r"\\\g<0>", label) for label in settings.get("labels", ()))
        return [
            *("ctest", "--test-dir", os.path.normpath(root / settings["dir"])),
            *("--output-on-failure", "--no-tests=error"),
            *(word for label in labels for word in ("-L", f"^{label}$")),
            *(("-R", settings["filter"]) if "filter" in settings else ()),
            *settings.get("args", ()),
        ]

    def run(self, case: Case, context: Context) -> Outcome:
        if context.build_only:
            return Outcome(True)
        from harness.kinds.ctest.outcome import run_case

        return run_case(
            case, cast("JobContext", context), [*self.command(case, context.root), *context.arguments]
        )
