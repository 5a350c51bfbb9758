"""CMake, on Make or Ninja."""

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
_KEEP_GOING = {"Unix Makefiles": ["-k"], "Ninja": ["-k", "0"]}


class CMake(BuildSystem):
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
        """Empty the cache, and ask for a description of the targets.

        In a folder that is not known, nothing may pass for up to date. So its lists of tests are removed, and
        its other files are made old, which has `file(COPY)` copy them again.
        """
        set_aside.take(f"{build_dir}/{self.cache_file}", is_replaceable=True)
        for path in () if has_record else Path(build_dir).rglob("*"):
            if path.name == "CTestTestfile.cmake":
                set_aside.take(str(path), is_replaceable=True)
            elif path.is_file() and not path.is_symlink() and path.stat().st_nlink == 1:
                os.utime(path, (1, 1))
        query = Path(build_dir, _FILE_API, "query/client-harness/codemodel-v2")
        new = [str(path) for path in (query, *query.parents) if not path.exists()]
        query.parent.mkdir(parents=True, exist_ok=True)
        query.touch()
        return new

    def configure_command(self, case: Case, source_dir: str, build_dir: str, reconfigure: bool) -> list[str]:
        defines = dict(case.settings.get("defines", {}))
        if case.coverage_flags:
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
        """What FetchContent has downloaded is not worth fetching again."""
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
        """Make starts a dozen processes for each target. Only Ninja knows if a response file changed."""
        return _read_generator(build_dir) != "Ninja"

    def target_names(self, build_dir: str) -> list[str]:
        return [target["name"] for target in _read_targets(build_dir)]

    def artifacts(self, build_dir: str) -> dict[str, list[str]]:
        """A custom target or command may make anything, so a target that needs one is left out."""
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
    """Yield each target as CMake's file API describes it. See cmake-file-api(7)."""

    def load(name: str | Path) -> Any:
        return json.loads(Path(build_dir, _FILE_API, "reply", name).read_text(errors="surrogateescape"))

    for index in sorted(Path(build_dir, _FILE_API, "reply").glob("index-*.json"))[-1:]:
        model = load(load(index)["reply"]["client-harness"]["codemodel-v2"]["jsonFile"])
        yield from (load(target["jsonFile"]) for target in model["configurations"][0]["targets"])


def _has_only_known_outputs(target: Any) -> bool:
    return "artifacts" in target and not any(
        each["path"].endswith(".rule") for each in target.get("sources", ())
    )
