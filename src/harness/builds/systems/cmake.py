"""Drives CMake, with Make or Ninja as its build tool.

Settings are read from `CMakeCache.txt`, whose entries are lines of `NAME:TYPE=VALUE`. Targets are read
through the file API: if an empty query file exists, CMake writes a JSON description of the project as it
configures. See cmake-file-api(7).
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from harness.builds.systems.system import BuildSystem
from harness.cache.set_aside import SetAside
from harness.model import Case, Schema
from harness_hooks.reachability import reachable

_INSTRUMENT_SCRIPT = str(Path(__file__).with_name("instrument.cmake"))
_FILE_API = ".cmake/api/v1"
_CACHE_ENTRY = re.compile(r"^(?!//|#)(.+?):([A-Z]+)=(.*)", re.MULTILINE)
# The supported generators, each with the arguments that make its build tool keep going after an error.
_KEEP_GOING = {"Unix Makefiles": ["-k"], "Ninja": ["-k", "0"]}


class CMake(BuildSystem):
    """The build system of a `cmake` build."""

    display_name = "CMake"
    cache_file = "CMakeCache.txt"
    private_directory = "CMakeFiles"
    schema: ClassVar[Schema] = {
        "description": "Configures and builds with CMake, in the place of `run`.",
        "properties": {
            "defines": {
                "description": "Cache entries, as for -D.",
                "type": "object",
                "additionalProperties": {"type": "string"},
            },
            "generator": {"type": "string", "enum": list(_KEEP_GOING)},
        },
    }

    def required_tools(self) -> list[str]:
        return ["cmake"]

    def is_internal(self, path: str) -> bool:
        return (
            super().is_internal(path)
            or "/.cmake/" in path
            or bool(re.search(r"/Testing/(Temporary/|TAG$)", path))
        )

    def read_settings(self, build_dir: str) -> dict[str, str]:
        """Return the cache entries that a user can set, and the generator."""
        with suppress(OSError):
            entries = _CACHE_ENTRY.findall(
                Path(build_dir, self.cache_file).read_text(errors="surrogateescape")
            )
            return {
                name: value
                for name, entry_type, value in entries
                if entry_type not in ("INTERNAL", "STATIC") or name == "CMAKE_GENERATOR"
            }
        return {}

    def reset_configuration(self, build_dir: str, has_record: bool, set_aside: SetAside) -> list[str]:
        """Remove CMake's cache, and write the query for a description of the targets.

        In a directory with no record, nothing may pass for up to date. So its lists of tests are removed, and
        its other files get an old time stamp, which makes `file(COPY)` copy them again.
        """
        set_aside.take(f"{build_dir}/{self.cache_file}", is_replaceable=True)
        for path in () if has_record else Path(build_dir).rglob("*"):
            if path.name == "CTestTestfile.cmake":
                set_aside.take(str(path), is_replaceable=True)
            elif path.is_file() and not path.is_symlink() and path.stat().st_nlink == 1:
                # Not a link of either sort, since the other name may lie outside the build directory.
                os.utime(path, (1, 1))
        query = Path(build_dir, _FILE_API, "query/client-harness/codemodel-v2")
        new = [str(path) for path in (query, *query.parents) if not path.exists()]
        query.parent.mkdir(parents=True, exist_ok=True)
        query.touch()
        return new

    def configure_command(self, case: Case, source_dir: str, build_dir: str, reconfigure: bool) -> list[str]:
        defines = dict(case.settings.get("defines", {}))
        if case.coverage_flags:
            # Our script takes the place of any CMAKE_PROJECT_INCLUDE, and includes that in turn.
            defines |= {
                "HARNESS_PROJECT_INCLUDE": defines.get("CMAKE_PROJECT_INCLUDE", ""),
                "HARNESS_COVERAGE_FLAGS": ";".join(case.coverage_flags),
                "CMAKE_PROJECT_INCLUDE": _INSTRUMENT_SCRIPT,
            }
        generator = ["-G", case.settings["generator"]] if "generator" in case.settings else []
        return [
            "cmake",
            "-S",
            source_dir,
            "-B",
            build_dir,
            *generator,
            *(f"-D{k}={v}" for k, v in defines.items()),
        ]

    def is_download(self, path: str, used_network: bool) -> bool:
        """Say whether FetchContent downloaded the file, which is not worth fetching again."""
        return used_network and "/_deps/" in path

    def unsupported_reason(self, build_dir: str) -> str:
        generator = _read_generator(build_dir)
        if generator in _KEEP_GOING:
            return ""
        return f"the generator {generator} is not supported. Set `generator: Ninja`"

    def build_command(self, build_dir: str, targets: Sequence[str], jobs: int) -> list[str]:
        keep_going = _KEEP_GOING[_read_generator(build_dir)]
        return ["cmake", "--build", build_dir, "-j", str(jobs), "--target", *targets, "--", *keep_going]

    def clean_command(self, build_dir: str) -> list[str]:
        return ["cmake", "--build", build_dir, "--target", "clean"]

    def can_skip_built_targets(self, build_dir: str) -> bool:
        """Say yes for Make, which starts a dozen processes for each target even if it is up to date.

        Ninja is always asked: it is fast, and only it knows whether a response file has changed.
        """
        return _read_generator(build_dir) != "Ninja"

    def target_names(self, build_dir: str) -> list[str]:
        return [target["name"] for target in _read_targets(build_dir)]

    def artifacts(self, build_dir: str) -> dict[str, list[str]]:
        """Map targets to their files, but for those that need a custom command, which may write anything."""
        targets = {target["id"]: target for target in _read_targets(build_dir)}
        found = {}
        for target in targets.values():
            ids = reachable(
                [target["id"]], lambda id_: (each["id"] for each in targets[id_].get("dependencies", ()))
            )
            if all(_has_only_known_outputs(targets[each]) for each in ids):
                paths = (artifact["path"] for each in ids for artifact in targets[each]["artifacts"])
                found[target["name"]] = [os.path.join(build_dir, path) for path in paths]
        return found


def _read_generator(build_dir: str) -> str:
    return CMake().read_settings(build_dir).get("CMAKE_GENERATOR", "")


def _read_targets(build_dir: str) -> Iterator[Any]:
    """Yield each target as the latest reply of the file API describes it, or nothing if there is none."""

    def load(name: str | Path) -> Any:
        return json.loads(Path(build_dir, _FILE_API, "reply", name).read_text(errors="surrogateescape"))

    for index in sorted(Path(build_dir, _FILE_API, "reply").glob("index-*.json"))[-1:]:
        model = load(load(index)["reply"]["client-harness"]["codemodel-v2"]["jsonFile"])
        yield from (load(target["jsonFile"]) for target in model["configurations"][0]["targets"])


def _has_only_known_outputs(target: Any) -> bool:
    """Say whether a target is a program or library with no custom command (a `.rule` among its sources)."""
    return "artifacts" in target and not any(
        each["path"].endswith(".rule") for each in target.get("sources", ())
    )
