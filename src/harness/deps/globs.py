"""Expands patterns into files, and compares patterns without touching the file system.

A pattern is a path or a glob. A directory stands for everything below it, and `**` for any number of
directories. The standard `glob` is not enough, because a snapshot must also know which directories the
expansion listed and which paths it found missing.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from harness.deps.file_digests import Stamp, stat_stamp
from harness.layout import OWN_PATHS

_Ancestors = tuple[tuple[int, ...], ...]
_WILDCARD = re.compile(r"[*?[]")


def is_glob(pattern: str) -> bool:
    """Return whether the pattern has a wildcard."""
    return _WILDCARD.search(pattern) is not None


def join(folder: str, name: str) -> str:
    """Join two paths, without a leading `./` if the first is the current directory."""
    return name if folder == "." else os.path.join(folder, name)


def could_match(pattern: str, path: str) -> bool:
    """Return whether `path`, which need not exist, is or lies below something that the pattern matches.

    Unlike in `GlobSearch`, a wildcard matches a leading dot.
    """

    def match(wanted: list[str], parts: list[str]) -> bool:
        if not wanted or not parts:
            return not wanted
        if wanted[0] == "**":
            return match(wanted[1:], parts) or match(wanted, parts[1:])
        return (parts[0] == wanted[0] or fnmatchcase(parts[0], wanted[0])) and match(wanted[1:], parts[1:])

    return match(pattern.split("/"), path.split("/"))


class PatternSet:
    """A set of patterns that quickly finds those that cover a path.

    Globs are indexed by their text before the first wildcard. The items of `paths` are taken literally.
    """

    def __init__(self, patterns: Iterable[str] = (), paths: Iterable[str] = ()) -> None:
        self._paths = {*(patterns := list(patterns)), *paths}
        self._globs: dict[str, list[str]] = defaultdict(list)
        for pattern in filter(is_glob, patterns):
            self._globs[literal_start(pattern)].append(pattern)
        self._lengths = sorted(set(map(len, self._globs)))

    def covering(self, path: str) -> Iterator[str]:
        """Yield the patterns that cover the path, by the rule of `could_match`. Plain paths come first."""
        yield from filter(self._paths.__contains__, with_parents(path))
        yield from (glob for glob in self.globs_starting_like(path) if could_match(glob, path))

    def covers(self, path: str) -> bool:
        """Return whether the path is or lies below any of the patterns."""
        return any(self.covering(path))

    def globs_starting_like(self, path: str) -> Iterator[str]:
        """Yield the globs whose `literal_start` is a prefix of the path."""
        path += "/"
        for length in self._lengths:
            if length > len(path):
                break
            yield from self._globs.get(path[:length], ())


def literal_start(pattern: str) -> str:
    """Return the text of a pattern before its first wildcard."""
    return _WILDCARD.split(pattern, 1)[0]


def with_parents(path: str) -> Iterator[str]:
    """Yield a path and then each of its ancestors, without the root directory."""
    while path.strip("/"):
        yield path
        path = os.path.dirname(path)


def could_overlap(first: str, second: str) -> bool:
    """Return whether some file could be covered by both patterns.

    It is an estimate, since the files may not exist yet. A last component with a wildcard and a dot, such as
    `*.c`, is taken to name files. Any other may name a directory.
    """

    def overlap(left: list[str], right: list[str]) -> bool:
        if not left or not right:
            # One pattern has ended. It covers the rest of the other, unless it names files.
            return left == right or not _names_files((first if not left else second).rpartition("/")[2])
        if "**" in (left[0], right[0]):
            with_stars, other = (left, right) if left[0] == "**" else (right, left)
            pairs = [(with_stars[1:], other)]
            if len(other) > 1:
                pairs.append((with_stars, other[1:]))
            return not _names_files(other[-1]) or any(
                overlap(*(pair if with_stars is left else pair[::-1])) for pair in pairs
            )
        return _names_overlap(left[0], right[0]) and overlap(left[1:], right[1:])

    if "." in (first, second):
        # The root overlaps every path inside the project, but not `/x` or `../x`.
        return not (first + second).strip(".").startswith("/")
    return overlap(first.split("/"), second.split("/"))


def _names_files(component: str) -> bool:
    return is_glob(component) and "." in component


def _names_overlap(first: str, second: str) -> bool:
    if not (is_glob(first) and is_glob(second)):
        return first == second or fnmatchcase(first, second) or fnmatchcase(second, first)
    (start, *_, end), (other_start, *_, other_end) = (re.split(r"[][*?]", each) for each in (first, second))
    starts_agree = start.startswith(other_start) or other_start.startswith(start)
    return starts_agree and (end.endswith(other_end) or other_end.endswith(end))


class GlobSearch:
    """One expansion of a pattern. Making it searches the file system.

    A matched directory stands for everything below it, unless `expands_directories` is off. As in a shell, a
    wildcard does not match a leading dot. Links are followed, though not round a cycle. `__pycache__` and the
    harness's own directories are left out. A pattern with wildcard characters is taken literally if a file
    has that very name.
    """

    def __init__(self, root: str, pattern: str, expands_directories: bool = True) -> None:
        self._root, self._expands_directories = root, expands_directories
        # The files and directories that were found, spelt as the pattern is: from the root, or absolute.
        self.paths: list[str] = []
        # The stamp and the entries of each directory that was listed.
        self.listings: dict[str, tuple[Stamp, tuple[str, ...]]] = {}
        # The paths that were found missing, or could not be listed.
        self.misses: list[str] = []
        self.is_literal = not is_glob(pattern) or os.path.lexists(os.path.join(root, pattern))
        if self.is_literal:
            self._add(pattern, ())
        else:
            start = "/" if pattern.startswith("/") else "."
            self._match(start, [part for part in pattern.split("/") if part], ())

    def _add(self, path: str, ancestors: _Ancestors) -> None:
        absolute = os.path.join(self._root, path)
        if os.path.lexists(absolute):
            self.paths.append(path)
            if self._expands_directories and os.path.isdir(absolute):
                self._add_contents(path, ancestors)
        else:
            self.misses.append(path)

    def _add_contents(self, folder: str, ancestors: _Ancestors) -> None:
        if (identity := self._identity(folder)) not in ancestors:
            prefix = join(folder, "")
            for name, is_folder in self._list(folder):
                self.paths.append(prefix + name)
                if is_folder:
                    self._add_contents(prefix + name, (*ancestors, identity))

    def _identity(self, folder: str) -> tuple[int, ...]:
        """Return what a directory has in common with the links to it, so that a cycle can be seen."""
        try:
            status = os.stat(os.path.join(self._root, folder))
        except OSError:
            return ()
        return status.st_dev, status.st_ino

    def _match(self, folder: str, parts: list[str], ancestors: _Ancestors) -> None:
        if not parts:
            self._add(folder, ())
        elif parts[0] == "**":
            if (identity := self._identity(folder)) not in ancestors:
                self._match(folder, parts[1:] or ["*"], ancestors)
                for name, is_folder in self._list(folder):
                    if is_folder and parts[1:] and not name.startswith("."):
                        self._match(join(folder, name), parts, (*ancestors, identity))
        elif is_glob(parts[0]):
            for name, _ in self._list(folder):
                visible = parts[0].startswith(".") or not name.startswith(".")
                if name == parts[0] or (visible and fnmatchcase(name, parts[0])):
                    self._match(join(folder, name), parts[1:], ancestors)
        else:
            self._match(join(folder, parts[0]), parts[1:], ancestors)

    def _list(self, folder: str) -> list[tuple[str, bool]]:
        absolute = os.path.join(self._root, folder)
        stamp = stat_stamp(absolute)
        try:
            with os.scandir(absolute) as scan:
                entries = sorted((entry.name, _is_folder(entry)) for entry in scan)
        except OSError:
            self.misses.append(folder)
            return []
        self.listings[folder] = (stamp, tuple(name for name, _ in entries))
        prefix = join(folder, "")
        return [
            (name, is_folder)
            for name, is_folder in entries
            if not (is_folder and name == "__pycache__") and prefix + name not in OWN_PATHS
        ]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()
