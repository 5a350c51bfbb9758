"""Tie cases to configured builds."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

from harness.layout import OWN_PATHS, STATE, relative
from harness.manifest.nodes import Problems
from harness.model import BUILD_PREFIX, Case

# For each kind that runs what a build made, the key that names it.
_BUILT_PATH_KEYS = {"gtest": "binary", "ctest": "dir", "meson": "dir"}


def instrumented_folder(plain: str) -> str:
    """Return the directory that a build uses under --cov, given its plain one.

    It lies beside the plain one, so that relative paths out of it stay valid. The exception is `build`, whose
    instrumented directory is `build/cov`.
    """
    return f"{plain}/cov" if plain == os.path.dirname(STATE) else f"{plain}-cov"


def check_build_directories(builds: Iterable[Case], problems: Problems) -> None:
    """Report each configured build whose directory is unsafe or is shared with a different build.

    A directory is unsafe if it contains the sources or lies among the harness's own files.
    """
    first: dict[str, Case] = {}
    for build in builds:
        directory, source = build.settings["plain"], build.settings["source"]
        other, system = first.setdefault(directory, build), build.kind.removeprefix(BUILD_PREFIX)
        if (source + "/").startswith(directory + "/") or directory == ".":
            message = f"the build folder '{directory}' holds the sources"
            problems.add(
                build.locate(system, "build"), message, f" Choose another, such as build/{build.name}."
            )
        if own := next((path for path in OWN_PATHS if f"{directory}/".startswith(f"{path}/")), None):
            message = f"the build folder '{directory}' is in {own}, which is the harness's own"
            problems.add(build.locate(system, "build"), message, " Choose another.")
        # Builds that share a directory may differ only in their targets.
        for key in (system, *sorted({*build.settings, *other.settings} - {"build", "targets"})):
            is_other_system = key == system and build.kind != other.kind
            if is_other_system or (build.settings.get(key) or None) != (other.settings.get(key) or None):
                message = (
                    f"the builds '{other.name}' and '{build.name}' share {directory}, but differ in '{key}'"
                )
                problems.add(
                    build.locate(system, key),
                    message,
                    f" Make it as at {other.locate()}, or use two folders.",
                )


def resolve_target_needs(case: Case, tasks: Mapping[str, Case]) -> Case:
    """Return the case with each need of `BUILD:TARGET` split into a need of the build and a target.

    A need of a whole configured build gets the empty target.
    """
    needs, targets = [], []
    for need in case.needs:
        name, _, target = need.removeprefix(BUILD_PREFIX).partition(":")
        build = tasks.get(BUILD_PREFIX + name)
        is_target = build is not None and build.is_configured and (need == build.id or need not in tasks)
        needs.append(BUILD_PREFIX + name if is_target else need)
        if is_target:
            targets.append((needs[-1], target))
    return replace(case, needs=tuple(needs), targets=tuple(targets)) if targets else case


def built_path(case: Case, root: str) -> str | None:
    """Return the program or directory that a test runner's case runs, or None for other kinds."""
    key = _BUILT_PATH_KEYS.get(case.kind)
    return relative(root, case.settings[key]) if key and key in case.settings else None


def redirect_for_coverage(case: Case, builds: Iterable[Case], root: str, problems: Problems) -> Case:
    """Return the case with its `built_path` moved into the instrumented build directory.

    Under --cov nothing keeps a plain directory up to date, so no case may run what is in it. A case that
    needs a build and names its plain directory in any other way is reported.
    """
    for build in builds:
        plain, instrumented = build.settings["plain"], build.settings["build"]
        path = (built_path(case, root) or "") + "/"
        if path.startswith(plain + "/") and not path.startswith(instrumented + "/"):
            moved = instrumented + path.removeprefix(plain)[:-1]
            case = replace(case, settings={**case.settings, _BUILT_PATH_KEYS[case.kind]: moved})
        # As JSON, all of its strings can be searched at once. In it a path ends in /, a quote, a space or a
        # colon.
        written = json.dumps(
            [case.settings, case.env, case.prepend, case.cwd, case.tools], ensure_ascii=False
        )
        is_named = any(plain + end in written for end in '/" :') and not STATE.startswith(plain + "/")
        if is_named and build.id in case.needs:
            advice = f" Write ${{{{ builds.{build.name}.dir }}}} instead."
            problems.add(case.locate(), f"{case.id} names {plain}, which is not built under --cov", advice)
    return case
