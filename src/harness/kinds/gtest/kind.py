"""The `gtest` kind's keys and requirements. Every run imports this module, so it stays light."""

from pathlib import Path
from typing import ClassVar

from harness.model import Case, Context, Outcome, Requirements, Schema


class GTestKind:
    schema: ClassVar[Schema] = {
        "required": ["binary"],
        "properties": {
            "binary": {"type": "string", "minLength": 1, "description": "A GoogleTest program."},
            "filter": {"type": "string", "minLength": 1, "description": "As for --gtest_filter."},
            "args": {"type": "array", "items": {"type": "string"}, "description": "Further arguments."},
        },
    }

    def requirements(self, case: Case) -> Requirements:
        return Requirements(files=[case.settings["binary"]])

    def command(self, case: Case, root: Path) -> list[str]:
        settings = case.settings
        chosen = [f"--gtest_filter={settings['filter']}"] if "filter" in settings else []
        return [str(root / settings["binary"]), *chosen, *settings.get("args", ())]

    def run(self, case: Case, context: Context) -> Outcome:
        if context.build_only:
            return Outcome(True)
        from harness.kinds.gtest.outcome import run_case

        return run_case(case, context, [*self.command(case, context.root), *context.arguments])
