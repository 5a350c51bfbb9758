"""Make a `Case` from the typed keys of a case or a build, and check the names that go into its id.

This is where the keys that all tasks take stop being a dictionary. Only a kind's own keys stay one, in
`Case.settings`.
"""

import os
from collections.abc import Collection, Mapping
from typing import Any

from harness.layout import IN_TMPDIR, relative
from harness.manifest.nodes import MAX_DEPTH, Problems
from harness.manifest.schema import CASE_KEYS
from harness.model import BUILD_PREFIX, DEFAULT_TIMEOUT, Case


def check_name(name: str, place: str, problems: Problems) -> None:
    """Report a name of a case, build or variant that cannot be part of an id."""
    if not name or ":" in name or "${{" in name or not name.isprintable():
        problems.add(place, f"invalid name {name!r}", " A name is printable text without ':' or ${{ }}.")


def check_suite(suite: str, place: str, problems: Problems) -> None:
    """Report a suite name that has an invalid part, is nested too deeply, or would look like a build's id."""
    if suite.count(":") >= MAX_DEPTH:
        problems.abort(place, f"the suite's name is over the limit of {MAX_DEPTH} levels of nesting")
    for part in suite.split(":"):
        check_name(part, place, problems)
    if f"{suite}:".startswith(BUILD_PREFIX):
        problems.add(place, "the suite name 'build' is kept for builds", " Choose another.")


def required_paths(when: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the paths that a `when` key requires to exist."""
    paths = when.get("exists", ())
    return (paths,) if isinstance(paths, str) else tuple(paths)


def make_case(
    keys: Mapping[str, Any],
    shared_env: Mapping[str, Any],
    root: str,
    *,
    after: tuple[str, ...] = (),
    when_exists: tuple[str, ...] = (),
    overridden: Collection[str] = (),
    **fields: Any,
) -> Case:
    """Return the `Case` for a task's typed keys, with paths made relative to the root.

    `shared_env` is the top-level `env`. `after` adds needs, and `when_exists` adds conditions. `overridden`
    names the common keys that the kind uses for its own purposes. `fields` are the fields of `Case` that no
    key gives, such as its id.
    """
    settings = {key: value for key, value in keys.items() if key not in CASE_KEYS or key in overridden}
    keys = {key: value for key, value in keys.items() if key not in overridden} if overridden else keys

    def paths(key: str) -> tuple[str, ...]:
        return tuple([relative(root, path) for path in keys.get(key, ())])

    env, prepend = _merge_env(root, shared_env, keys.get("env", {}))
    # A case's id always has a colon, so a bare name is a build's.
    needs = [need if ":" in need else BUILD_PREFIX + need for need in keys.get("needs", ())]
    outputs = paths("outputs")
    if fields["kind"] == "command":
        outputs += tuple(_expected_files(keys, root))
    return Case(
        **fields,
        settings=settings,
        needs=(*needs, *after),
        inputs=paths("inputs") if "inputs" in keys else None,
        outputs=outputs,
        tools=tuple(keys.get("tools", ())),
        ignore=tuple(keys.get("ignore", ())),
        cache=keys.get("cache"),
        observe=keys.get("observe", True),
        cwd=relative(root, keys["cwd"]) if "cwd" in keys else ".",
        env=env,
        prepend=prepend,
        pass_env=tuple(keys.get("pass_env", ())),
        tags=tuple(keys.get("tags", ())),
        timeout=keys.get("timeout", DEFAULT_TIMEOUT),
        retries=keys.get("retries", 0),
        uses=tuple(keys.get("uses", ())),
        when_exists=(*when_exists, *required_paths(keys.get("when", {}))),
        skip=keys.get("skip", ""),
        xfail=keys.get("xfail", ""),
    )


def _expected_files(keys: Mapping[str, Any], root: str) -> list[str]:
    """Return the files in `expect.files`. They count as outputs, so that no stale one can pass."""
    names = keys.get("expect", {}).get("files", ())
    return [relative(root, name) for name in names if not name.startswith(IN_TMPDIR)]


def _merge_env(
    root: str, *layers: Mapping[str, Any]
) -> tuple[dict[str, str | None], dict[str, tuple[str, ...]]]:
    """Merge `env` mappings in order, and return the values to set and the directories to prepend.

    A later `prepend` goes in front of an earlier one. Setting a variable discards what was prepended before.
    """
    env: dict[str, str | None] = {}
    prepend: dict[str, tuple[str, ...]] = {}
    for layer in layers:
        for name, value in layer.items():
            if isinstance(value, dict):
                directories = [os.path.join(root, directory) for directory in value.get("prepend", ())]
                prepend[name] = (*directories, *prepend.get(name, ()))
            else:
                env[name] = value
                prepend.pop(name, None)
    return env, prepend
