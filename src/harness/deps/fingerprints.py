"""The kinds of dependency, and how to compute their fingerprints.

A dependency is up to date as long as computing its fingerprint again gives the same text. Each kind captures
no more than the task could have learnt, so that an irrelevant change reruns nothing.

| Kind          | The fingerprint is                                                                    |
|---------------|---------------------------------------------------------------------------------------|
| `content`     | the digest of a file                                                                  |
| `type`        | whether the path is a file, a directory or missing, and a link's target               |
| `permissions` | the type, and the owner's permissions on a file                                       |
| `mode`        | the type, the permissions, and whether the file is empty                              |
| `status`      | the type, the permissions, and the file's size                                        |
| `link`        | a symbolic link's target                                                              |
| `names`       | a directory's entries                                                                 |
| `imports`     | those of a directory's entries that Python could import                               |
| `module`      | the files that Python could import for the path `DIRECTORY/NAME`                      |
| `leftover`    | the digest of a file that the task wrote and read back. The file may also be missing  |
| `product`     | the digest of a file that a build made, or a link's target                            |
| `program`     | the files of that name on PATH, as far as the task searched                           |
| `PATH`        | a digest of the whole environment variable, where `program` cannot stand for it       |
| `root`        | the project's root, for a build whose products embed it                               |
| `always`      | the reason why the task cannot be cached. It never matches                            |

A path is relative to the project's root, or absolute, or starts with `$HOME/`. A fingerprint with several
names joins them by NUL. A listing starts with its optional entries: `/NAME` may be present or not, and so may
whatever matches `//GLOB`.

`DependencyCheck.fingerprint` computes every kind, with the help of this module.
"""

import os
import stat
from collections.abc import Iterable
from importlib.machinery import all_suffixes

from harness.deps.digests import digest_data
from harness.deps.file_digests import DIRECTORY, MISSING
from harness.deps.observer.trace import list_directory
from harness.layout import OWN_PATHS
from harness.model import Dependency
from harness.temporary import is_temporary_name

HOME = "$HOME/"
# Follows a path, as the reason not to cache a task whose input did not stay the same during the run.
CHANGED_DURING_RUN = "changed while it last ran"
# Tools maintain files and directories of these names as they run. They are not inputs.
TOOL_CACHE_NAMES = frozenset(
    {"__pycache__", ".hypothesis", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ccache"}
    | {".lit_test_times.txt"}
)
# The kinds that `stat` alone decides. Each equals the name of the observer's matching operation.
STAT_KINDS = ("type", "permissions", "mode", "status")
MODULE_SUFFIXES = (".py", ".pyc", ".so")

_PATHLESS_KINDS = ("program", "PATH", "root", "always")
_OWN_PATHS = tuple(f"/{path}" for path in OWN_PATHS)


def always_stale(reason: str, path: str = "") -> Dependency:
    """Return a dependency that is never up to date. `reason` is shown to the user as why the task runs."""
    return Dependency("always", path, reason)


def names_a_path(dependency: Dependency) -> bool:
    """Return whether the dependency is on a fixed path, which does not vary with PATH or HOME."""
    return dependency.kind not in _PATHLESS_KINDS and not dependency.path.startswith(HOME)


def reason_not_to_cache(dependencies: Iterable[Dependency]) -> str:
    """Return the reason of the first `always` dependency, or an empty string if there is none."""
    return next((each.fingerprint for each in dependencies if each.kind == "always"), "")


def stat_fingerprint(kind: str, mode: int, size: int) -> str:
    """Return the fingerprint of one of `STAT_KINDS`, for a path that exists and is not a link."""
    if not stat.S_ISREG(mode):
        return DIRECTORY if stat.S_ISDIR(mode) else "special"
    if kind == "type":
        return "file"
    permissions = f"mode {mode & 0o700:o}"
    if kind == "status":
        return f"{size} bytes, {permissions}"
    return f"empty, {permissions}" if kind == "mode" and not size else permissions


def without_root(text: str, root: str) -> str:
    """Return the text with a placeholder for the project's root, so that it is equal in every checkout."""
    return text.replace(root, "\1") if len(root) > 1 else text


def search_path_dependency(search_path: str, root: str) -> Dependency:
    """Return a dependency on the whole value of PATH."""
    return Dependency("PATH", "", digest_data(without_root(search_path, root)))


def is_importable(name: str) -> bool:
    """Return whether a directory entry, with a slash after a directory's name, could be a Python module."""
    return name.partition(".")[0].removesuffix("/").isidentifier() and (
        name.endswith(MODULE_SUFFIXES) or (name.endswith("/") and "." not in name)
    )


def significant_names(directory: str, names: Iterable[str]) -> list[str]:
    """Return the entries of an absolute directory, without tools' caches and the harness's own files."""
    return [
        name
        for name in names
        if (bare := name.removesuffix("/")) not in TOOL_CACHE_NAMES
        and not is_temporary_name(bare)
        and not f"{directory}/{bare}".endswith(_OWN_PATHS)
    ]


class Probe:
    """Computes the fingerprints that need no digest. It lists each directory only once."""

    def __init__(self) -> None:
        self._listings: dict[str, frozenset[str]] = {}
        self._suffixes = all_suffixes()

    def fingerprint(self, kind: str, path: str) -> str:
        """Return an absolute path's fingerprint for one of `STAT_KINDS`, `names`, `imports` or `module`."""
        if kind in STAT_KINDS:
            return _current_stat_fingerprint(kind, path)
        if kind == "module":
            return "\0".join(self._importable(path))
        names = sorted(self._names(path))
        return "\0".join(filter(is_importable, names) if kind == "imports" else names)

    def _importable(self, path: str) -> list[str]:
        folder, _, name = path.rpartition("/")
        present = self._names(folder or "/")
        found = [name + suffix for suffix in (*self._suffixes, "/") if name + suffix in present]
        if f"{name}/" in present:
            inside = self._names(path)
            found += [f"{name}/__init__{each}" for each in self._suffixes if f"__init__{each}" in inside]
        return found

    def _names(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            self._listings[folder] = frozenset(
                significant_names(folder.removesuffix("/."), list_directory(folder))
            )
        return self._listings[folder]


def _current_stat_fingerprint(kind: str, path: str) -> str:
    link = ""
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            link = f"link to {os.readlink(path)}: "
            status = os.stat(path)
    except (OSError, ValueError):
        return link + MISSING
    return link + stat_fingerprint(kind, status.st_mode, status.st_size)
