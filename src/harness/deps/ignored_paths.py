"""Decides which observed paths are not inputs: the harness's own, tools' caches, and those in `ignore`."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from harness.deps.fingerprints import TOOL_CACHE_NAMES
from harness.deps.globs import could_match, is_glob
from harness.layout import OWN_PATHS, STATE, relative

NETWORK, DEVICES = "network", "devices"

# These cannot change a result: each is addressed by content, or is a tool's record of its own earlier runs.
_TOOL_STATE = re.compile(
    rf"""
    /(?:{"|".join(map(re.escape, sorted(TOOL_CACHE_NAMES)))}
       |harness-cache|ccache-tmp|hsperfdata_\w+|torchinductor_\w+
       |\.cache/(?:ccache|go-build|fontconfig|mesa_shader_cache\w*|kernels)|\.nv/ComputeCache|\.triton/cache
       |meson-logs|Testing/(?:Temporary|TAG)|CMakeFiles/Progress|\.cmake/api
    )(?:/|$)
    |/(?:\.ninja_(?:log|deps|lock)(?:\.\w+)?|cmake\.check_cache|CMakeRuleHashes\.txt
       |[^/]*\.dir/(?:(?:compiler_)?depend\.(?:make|internal)|progress\.make)
    )$
    |\.gcda$
    """,
    re.VERBOSE,
)


@cache
def _own_directories(root: str) -> tuple[str, ...]:
    """Return the harness's own paths as prefixes, also with links resolved, since `build` may be a link."""
    paths = [f"{root}/{path}" for path in (*OWN_PATHS, f"{STATE}/bytecode")]
    return tuple({f"{each}/" for path in paths for each in (path, os.path.realpath(path))})


class IgnoredPaths:
    """The absolute paths that one task does not depend on. Test a path with `in`.

    `entries` is the task's `ignore` key: path globs, and the words `network` and `devices`.
    """

    def __init__(self, root: str, entries: Sequence[str], environment: Mapping[str, str]) -> None:
        self._root = root
        self._own = _own_directories(root)
        self._caches: tuple[str, ...] = ()
        self._cache_entries: dict[str, Sequence[str]] = {}
        self.network, self.devices = NETWORK in entries, DEVICES in entries
        home = environment.get("HOME", "~")
        patterns = [
            home + entry[1:] if entry[:2] == "~/" else entry
            for entry in entries
            if entry not in (NETWORK, DEVICES)
        ]
        # Relative to the root if inside it. Each is also kept with its links resolved, as observed paths are.
        self.globs = sorted({each for glob in patterns for each in (relative(root, glob), self._real(glob))})

    def _real(self, glob: str) -> str:
        """Return the glob with the links in its literal directories resolved."""
        parts = os.path.join(self._root, glob).split("/")
        length = next((number for number, part in enumerate(parts) if is_glob(part)), len(parts))
        return relative(
            self._root, os.path.join(os.path.realpath("/".join(parts[:length]) or "/"), *parts[length:])
        )

    def add_caches(self, directories: Iterable[str]) -> None:
        """Also ignore these directories, which tools were given as their caches or temporary directories.

        A directory that holds the project is never ignored.
        """
        for directory in directories:
            parent, name = os.path.split(directory)
            if not f"{self._root}/".startswith(f"{directory}/") and f"{name}/" not in self.caches_in(parent):
                self._caches += (f"{directory}/",)
                self._cache_entries[parent] = (*self.caches_in(parent), f"{name}/")

    def caches_in(self, directory: str) -> Sequence[str]:
        """Return the added caches that lie directly in this directory, as entries of its listing."""
        return self._cache_entries.get(directory, ())

    def is_tool_state(self, path: str) -> bool:
        """Return whether the path belongs to a tool's cache, or to its record of its own earlier runs."""
        below = path.removeprefix(self._root)
        # A cache's settings are an input like any other.
        is_cached = (path + "/").startswith(self._caches) or _TOOL_STATE.search(below) is not None
        return is_cached and not path.endswith("/ccache.conf")

    def __contains__(self, path: str) -> bool:
        if (path + "/").startswith(self._own) or self.is_tool_state(path):
            return True
        return bool(self.globs) and self.is_listed(path)

    def is_listed(self, path: str) -> bool:
        """Return whether the task's `ignore` key covers the path."""
        return any(could_match(glob, relative(self._root, path)) for glob in self.globs)
