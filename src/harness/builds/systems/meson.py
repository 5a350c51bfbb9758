"""Drives Meson, with Ninja as its build tool.

Settings and targets are read from the introspection files, `meson-info/intro-*.json`, which `meson setup`
writes.
"""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from harness.builds.systems.system import BuildSystem
from harness.cache.set_aside import SetAside
from harness.deps.installed import python_tool_command
from harness.model import ALL_TARGETS, Case, Schema

# Since Meson 1.7, `all` leaves out the programs that only tests need.
_TEST_PREREQUISITES = "meson-test-prereq"
_OPTIONS_FILE = "meson-info/intro-buildoptions.json"


class Meson(BuildSystem):
    """The build system of a `meson` build."""

    display_name = "Meson"
    cache_file = "meson-private/coredata.dat"
    private_directory = "meson-private"
    supports_globs = False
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

    def required_tools(self) -> list[str]:
        return [python_tool_command("meson"), python_tool_command("ninja")]

    def read_settings(self, build_dir: str) -> dict[str, str]:
        """Return the build options, each as JSON, and the command of each compiler."""
        if not all(os.path.exists(f"{build_dir}/{name}") for name in (self.cache_file, _OPTIONS_FILE)):
            return {}
        options = _read_introspection(build_dir, "buildoptions")
        settings = {each["name"]: json.dumps(each["value"], ensure_ascii=False) for each in options}
        with suppress(FileNotFoundError):  # `clean` leaves only the files that the user has changed.
            for language, compiler in _read_introspection(build_dir, "compilers")["host"].items():
                settings[f"the {language} compiler"] = " ".join(compiler["exelist"])
        return settings

    def reset_configuration(self, build_dir: str, has_record: bool, set_aside: SetAside) -> list[str]:
        """Remove Meson's cache, and its record of the command line, which would bring old options back."""
        for name in (self.cache_file, "meson-private/cmd_line.txt"):
            set_aside.take(f"{build_dir}/{name}", is_replaceable=True)
        return []

    def configure_command(self, case: Case, source_dir: str, build_dir: str, reconfigure: bool) -> list[str]:
        options = dict(case.settings.get("options", {}))
        if case.coverage_flags:
            options["b_coverage"] = "true"
        command = [python_tool_command("meson"), "setup"]
        if reconfigure:
            command.append("--reconfigure")
        command += case.settings.get("args", ())
        return [*command, *(f"-D{name}={value}" for name, value in options.items()), build_dir, source_dir]

    def is_download(self, path: str, used_network: bool) -> bool:
        """Say whether the file is part of a subproject.

        Meson unpacks a wrap among the sources, and only if no directory of that name exists.
        """
        return "/subprojects/" in f"/{path}"

    def unsupported_reason(self, build_dir: str) -> str:
        return (
            "" if os.path.exists(f"{build_dir}/build.ninja") else "only Meson's Ninja back end is supported"
        )

    def build_command(self, build_dir: str, targets: Sequence[str], jobs: int) -> list[str]:
        outputs = {**_ninja_targets(build_dir), ALL_TARGETS: [ALL_TARGETS, _TEST_PREREQUISITES]}
        names = (name for target in targets for name in outputs.get(target, [target]))
        return [python_tool_command("ninja"), "-C", build_dir, "-j", str(jobs), "-k", "0", *names]

    def clean_command(self, build_dir: str) -> list[str]:
        return [python_tool_command("ninja"), "-C", build_dir, "-t", "clean"]

    def target_names(self, build_dir: str) -> list[str]:
        return list(_ninja_targets(build_dir))


def _read_introspection(build_dir: str, subject: str) -> Any:
    return json.loads(Path(build_dir, f"meson-info/intro-{subject}.json").read_bytes())


def _ninja_targets(build_dir: str) -> dict[str, list[str]]:
    """Map each of Meson's targets to Ninja's names for what it makes.

    Targets in different directories may share a name, which then stands for them all.
    """
    outputs: dict[str, list[str]] = defaultdict(list)
    for target in _read_introspection(build_dir, "targets"):
        is_phony = target["type"] in ("run", "alias")
        outputs[target["name"]] += (
            [target["name"]]
            if is_phony
            else (os.path.relpath(each, build_dir) for each in target["filename"])
        )
    return outputs
