"""Has CMake configure a build folder as it would a new one, whenever anything that it read has changed."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.builds.accesses import BuildAccesses
from harness.builds.staleness import remove_products
from harness.builds.state import BuildState, Step, product_dependencies, reachable
from harness.cache.digests import digest_data
from harness.cache.storage import remove_tree
from harness.deps.dependencies import STAT_KINDS, always, masked
from harness.deps.observer import trace
from harness.deps.recorder import Recorder
from harness.layout import relative
from harness.model import Case, Completed, Dependency
from harness.process.job import JobContext

_INSTRUMENTING = str(Path(__file__).with_name("instrument.cmake"))
_FILE_API = ".cmake/api/v1"
# The build tool runs CMake again if these are older than a CMakeLists.txt.
_KEPT_NEW = ("Makefile", "build.ninja")


class Configuration:
    """Of an observed build."""

    def __init__(
        self, case: Case, context: JobContext, recorder: Recorder, state: BuildState, folder: str
    ) -> None:
        self._context, self._recorder, self._state, self._folder = context, recorder, state, folder
        self._root, self._arguments = context.job.root, configure_command(case, context, folder)
        self._signature = digest_data([self._arguments, context.job.setup])

    def dependencies(self) -> list[Dependency]:
        step = self._state.configure
        return (
            [*step.dependencies, *product_dependencies(step.products)]
            if step
            else [always("it is not configured")]
        )

    def reason_to_run(self, is_first: bool) -> str:
        """A reason that always holds counts only for the first call of a run."""
        if self._state.configure and self._state.configure.signature != self._signature:
            return "its settings changed"
        counted = (each for each in self.dependencies() if is_first or each.kind != "always")
        return next(self._recorder.translator.check().changes(counted), "")

    def update(self) -> Completed:
        """Configure again and remove nothing, since cases are running. The next run starts from nothing."""
        earlier = self._state.configure.products if self._state.configure else {}
        self._state.calls = []
        try:
            return self._context.execute(self._arguments, capture=True)
        finally:
            step = self._record(has_failed=False)
            dependencies = [*step.dependencies, always("it was configured again in the middle of a run")]
            current = self._recorder.translator.current
            products = {
                path: own._replace(fingerprint=current("product", path).fingerprint)
                for path, own in {**step.products, **earlier}.items()
                if os.path.lexists(os.path.join(self._root, path))
            }
            self._state.configure = step._replace(dependencies=dependencies, products=products)

    def run(self) -> Completed:
        """All that the last run wrote is removed first. What comes out the same gets its old time back."""
        state, check = self._state, self._recorder.translator.check()
        earlier = state.configure.products if state.configure else {}
        times = {
            each: os.stat(os.path.join(self._root, each.path), follow_symlinks=False).st_mtime_ns
            for each in product_dependencies(earlier)
            if not check.change(each) and os.path.basename(each.path) not in _KEPT_NEW
        }
        remove_products(self._root, earlier, check, self._folder)
        prepare_folder(self._folder, is_known=state.configure is not None)
        state.configure, state.calls, status = None, [], 1
        try:
            ended = self._context.execute(self._arguments, capture=True)
            status = ended.status
        finally:
            self._record(has_failed=bool(status))
        check = self._recorder.translator.check()
        for each, time_ns in times.items():
            if not check.change(each):
                os.utime(os.path.join(self._root, each.path), ns=(time_ns, time_ns), follow_symlinks=False)
        return ended

    def _record(self, has_failed: bool) -> Step:
        observed, translator = self._recorder.take(), self._recorder.translator
        accesses = BuildAccesses(observed, translator, BuildState(steps=self._state.steps), self._folder)
        indices = range(len(observed.accesses))
        products = accesses.products(indices)
        if any(each[0] == trace.NETWORK for each in observed.accesses):
            # FetchContent keeps track of its downloads itself, and they are not worth fetching again.
            products = {path: own for path, own in products.items() if "/_deps/" not in path}
        found = [
            each
            for each in accesses.dependencies(indices)
            if each.path not in products and not _is_cmakes_own(each)
        ]
        # CMake derives prefixes from PATH, so a new directory there may change what `find_package` finds.
        found.append(
            Dependency("PATH", "", masked(self._context.environment.get("PATH", os.defpath), self._root))
        )
        if has_failed or observed.interruptions:
            found.append(always("it could not configure"))
        self._state.configure = Step(translator.completed(found), products, signature=self._signature)
        self._state.artifacts = {} if has_failed else _artifacts(self._root, self._folder)
        return self._state.configure


def _is_cmakes_own(dependency: Dependency) -> bool:
    """CMake looks at what is in its own directories, which in a new folder is nothing."""
    return dependency.kind in (*STAT_KINDS, "names") and "/CMakeFiles/" in f"{dependency.path}/"


def prepare_folder(folder: str, is_known: bool) -> None:
    """Empty CMake's cache, and ask for a description of the targets.

    Of a folder that is not known, nothing may pass for up to date. So its lists of tests are removed, and its
    other files are made old, which has `file(COPY)` copy them again.
    """
    remove_tree(f"{folder}/CMakeCache.txt")
    for path in () if is_known else Path(folder).rglob("*"):
        if path.name == "CTestTestfile.cmake":
            path.unlink()
        elif path.is_file() and not path.is_symlink() and path.stat().st_nlink == 1:
            os.utime(path, (1, 1))
    query = Path(folder, _FILE_API, "query/client-harness/codemodel-v2")
    query.parent.mkdir(parents=True, exist_ok=True)
    query.touch()


def configure_command(case: Case, context: JobContext, folder: str) -> list[str]:
    settings = case.settings
    defines = dict(settings.get("defines", {}))
    if case.coverage_flags:
        defines |= {
            "HARNESS_PROJECT_INCLUDE": defines.get("CMAKE_PROJECT_INCLUDE", ""),
            "HARNESS_COVERAGE_FLAGS": ";".join(case.coverage_flags),
            "CMAKE_PROJECT_INCLUDE": _INSTRUMENTING,
        }
    generator = ["-G", settings["generator"]] if "generator" in settings else []
    source = os.path.normpath(context.root / settings["source"])
    return ["cmake", "-S", source, "-B", folder, *generator, *(f"-D{k}={v}" for k, v in defines.items())]


def generator_of(folder: str) -> str:
    with suppress(OSError):
        text = Path(folder, "CMakeCache.txt").read_text(errors="surrogateescape")
        return "".join(re.findall(r"^CMAKE_GENERATOR:\w+=(.*)", text, re.MULTILINE))
    return ""


def described_targets(folder: str) -> Iterator[Any]:
    """Yield each target as CMake's file API describes it. See cmake-file-api(7)."""

    def load(name: str | Path) -> Any:
        return json.loads(Path(folder, _FILE_API, "reply", name).read_text(errors="surrogateescape"))

    for index in sorted(Path(folder, _FILE_API, "reply").glob("index-*.json"))[-1:]:
        model = load(load(index)["reply"]["client-harness"]["codemodel-v2"]["jsonFile"])
        yield from (load(target["jsonFile"]) for target in model["configurations"][0]["targets"])


def _artifacts(root: str, folder: str) -> dict[str, Sequence[str]]:
    """A custom target or command may make anything, so a target that needs one is left out."""
    targets = {target["id"]: target for target in described_targets(folder)}
    found = {}
    for target in targets.values():
        ids = reachable(
            [target["id"]], lambda id_: (each["id"] for each in targets[id_].get("dependencies", ()))
        )
        if all(_is_plain(targets[each]) for each in ids):
            paths = (artifact["path"] for each in ids for artifact in targets[each]["artifacts"])
            found[target["name"]] = sorted(relative(root, os.path.join(folder, path)) for path in paths)
    return dict(found)


def _is_plain(target: Any) -> bool:
    return "artifacts" in target and not any(
        each["path"].endswith(".rule") for each in target.get("sources", ())
    )
