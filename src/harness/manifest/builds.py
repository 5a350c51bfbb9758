"""Ties cases to builds: reads needs of the form BUILD:TARGET, and keeps instrumented folders apart."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

from harness.layout import OWN_PATHS, STATE, relative
from harness.manifest.nodes import Problems
from harness.model import BUILD_PREFIX, Case

# The keys that name what a build made, by kind.
_BUILT_PATH_KEYS = {"gtest": "binary", "ctest": "dir", "meson": "dir"}


def instrumented_folder(plain: str) -> str:
    """Beside the plain one, so that relative paths out of it still hold."""
    return f"{plain}/cov" if plain == os.path.dirname(STATE) else f"{plain}-cov"


def check_build_directories(builds: Iterable[Case], problems: Problems) -> None:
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
        # Builds that share a folder may differ only in their targets.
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
    """Each need of a target becomes a need of its build. The empty target stands for the whole build."""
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
    """The program or folder that a test case runs. Whatever makes it is needed."""
    key = _BUILT_PATH_KEYS.get(case.kind)
    return relative(root, case.settings[key]) if key and key in case.settings else None


def redirect_for_coverage(case: Case, builds: Iterable[Case], root: str, problems: Problems) -> Case:
    """Under --cov nothing keeps a plain folder up to date, so no case may run what is in it."""
    for build in builds:
        plain, instrumented = build.settings["plain"], build.settings["build"]
        path = (built_path(case, root) or "") + "/"
        if path.startswith(plain + "/") and not path.startswith(instrumented + "/"):
            moved = instrumented + path.removeprefix(plain)[:-1]
            case = replace(case, settings={**case.settings, _BUILT_PATH_KEYS[case.kind]: moved})
        written = json.dumps(
            [case.settings, case.env, case.prepend, case.cwd, case.tools], ensure_ascii=False
        )
        is_named = any(plain + end in written for end in '/" :') and not STATE.startswith(plain + "/")
        if is_named and build.id in case.needs:
            advice = f" Write ${{{{ builds.{build.name}.dir }}}} instead."
            problems.add(case.locate(), f"{case.id} names {plain}, which is not built under --cov", advice)
    return case
