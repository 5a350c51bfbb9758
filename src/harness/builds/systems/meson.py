"""Meson, on Ninja."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from harness.builds.systems.system import BuildSystem
from harness.cache.set_aside import SetAside
from harness.deps.installed import beside_own_python
from harness.model import ALL_TARGETS, Case, Schema

# Since Meson 1.7, `all` leaves out the programs that only tests need.
_FOR_TESTS = "meson-test-prereq"
_OPTIONS = "meson-info/intro-buildoptions.json"


class Meson(BuildSystem):
    title = "Meson"
    cache_file = "meson-private/coredata.dat"
    private_directory = "meson-private"
    has_globs = False
    schema: ClassVar[Schema] = {
        "description": "Configures and builds with Meson, in the place of `run`.",
        "properties": {
            "options": {
                "description": "Options, as for -D.",
                "type": "object",
                "additionalProperties": {"type": "string"},
            },
            "args": {
                "description": "Further arguments for `meson setup`, such as a cross file.",
                "type": "array",
                "items": {"type": "string", "minLength": 1},
            },
        },
    }

    def tools(self) -> list[str]:
        return [beside_own_python("meson"), beside_own_python("ninja")]

    def settings(self, folder: str) -> dict[str, str]:
        if not all(os.path.exists(f"{folder}/{name}") for name in (self.cache_file, _OPTIONS)):
            return {}
        options = _introspected(folder, "buildoptions")
        settings = {each["name"]: json.dumps(each["value"], ensure_ascii=False) for each in options}
        with suppress(FileNotFoundError):  # `clean` leaves only the files that a person has changed.
            for language, own in _introspected(folder, "compilers")["host"].items():
                settings[f"the {language} compiler"] = " ".join(own["exelist"])
        return settings

    def prepare(self, folder: str, is_known: bool, set_aside: SetAside) -> list[str]:
        for name in (self.cache_file, "meson-private/cmd_line.txt"):
            set_aside.take(f"{folder}/{name}", is_replaceable=True)
        return []

    def configure_command(self, case: Case, source: str, folder: str, is_again: bool) -> list[str]:
        options = {
            **case.settings.get("options", {}),
            **({"b_coverage": "true"} if case.coverage_flags else {}),
        }
        command = [
            beside_own_python("meson"),
            "setup",
            *["--reconfigure"] * is_again,
            *case.settings.get("args", ()),
        ]
        return [*command, *(f"-D{name}={value}" for name, value in options.items()), folder, source]

    def keeps_track_of(self, path: str, used_the_network: bool) -> bool:
        """It unpacks a wrap among the sources, and only if no directory of that name is there."""
        return "/subprojects/" in f"/{path}"

    def objection(self, folder: str) -> str:
        return "" if os.path.exists(f"{folder}/build.ninja") else "only Meson's Ninja back end is supported"

    def build_command(self, folder: str, targets: Sequence[str], jobs: int) -> list[str]:
        outputs = {**_outputs(folder), ALL_TARGETS: [ALL_TARGETS, _FOR_TESTS]}
        names = (name for target in targets for name in outputs.get(target, [target]))
        return [beside_own_python("ninja"), "-C", folder, "-j", str(jobs), "-k", "0", *names]

    def clean_command(self, folder: str) -> list[str]:
        return [beside_own_python("ninja"), "-C", folder, "-t", "clean"]

    def target_names(self, folder: str) -> list[str]:
        return list(_outputs(folder))


def _introspected(folder: str, subject: str) -> Any:
    return json.loads(Path(folder, f"meson-info/intro-{subject}.json").read_bytes())


def _outputs(folder: str) -> dict[str, list[str]]:
    """Return Ninja's names for what each target makes. Targets in different directories may share a name."""
    outputs: dict[str, list[str]] = defaultdict(list)
    for target in _introspected(folder, "targets"):
        is_phony = target["type"] in ("run", "alias")
        outputs[target["name"]] += (
            [target["name"]] if is_phony else (os.path.relpath(each, folder) for each in target["filename"])
        )
    return outputs
