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

_INSTRUMENTING = str(Path(__file__).with_name("instrument.cmake"))
_FILE_API = ".cmake/api/v1"
_CACHE_ENTRY = re.compile(r"^(?!//|#)(.+?):([A-Z]+)=(.*)", re.MULTILINE)
_KEEP_GOING = {"Unix Makefiles": ["-k"], "Ninja": ["-k", "0"]}


class CMake(BuildSystem):
    title = "CMake"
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

    def tools(self) -> list[str]:
        return ["cmake"]

    def is_internal(self, path: str) -> bool:
        return (
            super().is_internal(path)
            or "/.cmake/" in path
            or bool(re.search(r"/Testing/(Temporary/|TAG$)", path))
        )

    def settings(self, folder: str) -> dict[str, str]:
        with suppress(OSError):
            entries = _CACHE_ENTRY.findall(Path(folder, self.cache_file).read_text(errors="surrogateescape"))
            return {
                name: value
                for name, sort, value in entries
                if sort not in ("INTERNAL", "STATIC") or name == "CMAKE_GENERATOR"
            }
        return {}

    def prepare(self, folder: str, is_known: bool, set_aside: SetAside) -> list[str]:
        """Empty the cache, and ask for a description of the targets.

        In a folder that is not known, nothing may pass for up to date. So its lists of tests are removed, and
        its other files are made old, which has `file(COPY)` copy them again.
        """
        set_aside.take(f"{folder}/{self.cache_file}", is_replaceable=True)
        for path in () if is_known else Path(folder).rglob("*"):
            if path.name == "CTestTestfile.cmake":
                set_aside.take(str(path), is_replaceable=True)
            elif path.is_file() and not path.is_symlink() and path.stat().st_nlink == 1:
                os.utime(path, (1, 1))
        query = Path(folder, _FILE_API, "query/client-harness/codemodel-v2")
        new = [str(path) for path in (query, *query.parents) if not path.exists()]
        query.parent.mkdir(parents=True, exist_ok=True)
        query.touch()
        return new

    def configure_command(self, case: Case, source: str, folder: str, is_again: bool) -> list[str]:
        defines = dict(case.settings.get("defines", {}))
        if case.coverage_flags:
            defines |= {
                "HARNESS_PROJECT_INCLUDE": defines.get("CMAKE_PROJECT_INCLUDE", ""),
                "HARNESS_COVERAGE_FLAGS": ";".join(case.coverage_flags),
                "CMAKE_PROJECT_INCLUDE": _INSTRUMENTING,
            }
        generator = ["-G", case.settings["generator"]] if "generator" in case.settings else []
        return ["cmake", "-S", source, "-B", folder, *generator, *(f"-D{k}={v}" for k, v in defines.items())]

    def keeps_track_of(self, path: str, used_the_network: bool) -> bool:
        """What FetchContent has downloaded is not worth fetching again."""
        return used_the_network and "/_deps/" in path

    def objection(self, folder: str) -> str:
        generator = _generator_of(folder)
        return (
            ""
            if generator in _KEEP_GOING
            else f"the generator {generator} is not supported. Set `generator: Ninja`"
        )

    def build_command(self, folder: str, targets: Sequence[str], jobs: int) -> list[str]:
        keep_going = _KEEP_GOING[_generator_of(folder)]
        return ["cmake", "--build", folder, "-j", str(jobs), "--target", *targets, "--", *keep_going]

    def clean_command(self, folder: str) -> list[str]:
        return ["cmake", "--build", folder, "--target", "clean"]

    def is_quick(self, folder: str) -> bool:
        """Make starts a dozen processes for each target. Only Ninja knows if a response file changed."""
        return _generator_of(folder) == "Ninja"

    def target_names(self, folder: str) -> list[str]:
        return [target["name"] for target in _described_targets(folder)]

    def artifacts(self, folder: str) -> dict[str, list[str]]:
        """A custom target or command may make anything, so a target that needs one is left out."""
        targets = {target["id"]: target for target in _described_targets(folder)}
        found = {}
        for target in targets.values():
            ids = reachable(
                [target["id"]], lambda id_: (each["id"] for each in targets[id_].get("dependencies", ()))
            )
            if all(_is_plain(targets[each]) for each in ids):
                paths = (artifact["path"] for each in ids for artifact in targets[each]["artifacts"])
                found[target["name"]] = [os.path.join(folder, path) for path in paths]
        return found


def _generator_of(folder: str) -> str:
    return CMake().settings(folder).get("CMAKE_GENERATOR", "")


def _described_targets(folder: str) -> Iterator[Any]:
    """Yield each target as CMake's file API describes it. See cmake-file-api(7)."""

    def load(name: str | Path) -> Any:
        return json.loads(Path(folder, _FILE_API, "reply", name).read_text(errors="surrogateescape"))

    for index in sorted(Path(folder, _FILE_API, "reply").glob("index-*.json"))[-1:]:
        model = load(load(index)["reply"]["client-harness"]["codemodel-v2"]["jsonFile"])
        yield from (load(target["jsonFile"]) for target in model["configurations"][0]["targets"])


def _is_plain(target: Any) -> bool:
    return "artifacts" in target and not any(
        each["path"].endswith(".rule") for each in target.get("sources", ())
    )
