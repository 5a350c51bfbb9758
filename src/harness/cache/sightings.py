"""What a case was seen to learn from the file system, and whether it would learn the same now.

A sighting is a question, the path that it was asked of, and the answer. The questions are:

| `content`  | the bytes of a file                                        |
| `type`     | whether it is a file, a folder or missing                  |
| `status`   | that, with a file's size and permissions, and a link's aim |
| `names`    | what a folder holds                                        |
| `packages` | the distributions installed in a folder                    |
| `module`   | the files that Python could import for `FOLDER/NAME`       |
"""

import stat
from importlib.machinery import all_suffixes

# Bound now, because these also run inside a test's process, where `os` is watched and may be mocked.
from os import lstat, readlink, scandir
from os import stat as follow

from harness.cache.files import FOLDER, MISSING, FileDigests, stamp_of
from harness.cache.patterns import join
from harness.layout import COVERAGE_REPORTS
from harness.model import Sighting

# Tools keep these up as they run. They are not inputs.
CACHE_FOLDERS = frozenset({"__pycache__", ".hypothesis", ".pytest_cache"})
_REPORTS = tuple(f"/{path}" for path in COVERAGE_REPORTS)
_PACKAGE_SUFFIXES = (".dist-info", ".egg-info", ".egg-link", ".pth")


def type_of(path: str) -> str:
    try:
        mode = follow(path).st_mode
    except (OSError, ValueError):
        return MISSING
    return "file" if stat.S_ISREG(mode) else FOLDER if stat.S_ISDIR(mode) else "special"


def status_of(path: str) -> str:
    aim = ""
    try:
        status = lstat(path)
        if stat.S_ISLNK(status.st_mode):
            aim = f"link to {readlink(path)}: "
            status = follow(path)
    except (OSError, ValueError):
        return aim + MISSING
    if stat.S_ISREG(status.st_mode):
        return f"{aim}{status.st_size} bytes, mode {status.st_mode & 0o700:o}"
    return aim + (FOLDER if stat.S_ISDIR(status.st_mode) else "special")


class Survey:
    """Answers all the questions but `content`, of absolute paths. It lists each folder once."""

    def __init__(self) -> None:
        self._listings: dict[str, frozenset[str]] = {}
        self._suffixes = all_suffixes()

    def answer(self, question: str, path: str) -> str:
        if question == "type":
            return type_of(path)
        if question == "status":
            return status_of(path)
        if question == "module":
            return "\0".join(self._importable(path))
        names = self._names(path)
        if question == "packages":
            return "\0".join(sorted(name for name in names if name.rstrip("/").endswith(_PACKAGE_SUFFIXES)))
        return "\0".join(sorted(names))

    def _importable(self, path: str) -> list[str]:
        folder, _, name = path.rpartition("/")
        present = self._names(folder or "/")
        found = [name + suffix for suffix in (*self._suffixes, "/") if name + suffix in present]
        if f"{name}/" in present:
            inside = self._names(path)
            found += [f"{name}/__init__{each}" for each in self._suffixes if f"__init__{each}" in inside]
        return found

    def _names(self, folder: str) -> frozenset[str]:
        """A folder's name ends in a slash."""
        if folder not in self._listings:
            try:
                with scandir(folder) as entries:
                    names = [
                        entry.name
                        + "/" * (type_of(entry.path) == FOLDER if entry.is_symlink() else entry.is_dir())
                        for entry in entries
                        if entry.name not in CACHE_FOLDERS and not entry.path.endswith(_REPORTS)
                    ]
            except (OSError, ValueError):
                names = []
            self._listings[folder] = frozenset(names)
        return self._listings[folder]


class Review:
    """Asks the questions of sightings again, each once."""

    def __init__(self, files: FileDigests) -> None:
        self._files = files
        self._survey = Survey()
        self._changes: dict[Sighting, str] = {}

    def change(self, sighting: Sighting) -> str:
        """Says in words what is different now. Empty if nothing is."""
        if sighting not in self._changes:
            answer = self._answer(sighting)
            self._changes[sighting] = "" if answer == sighting.answer else _describe(sighting, answer)
        return self._changes[sighting]

    def _answer(self, sighting: Sighting) -> str:
        absolute = self._files.absolute(sighting.path)
        if sighting.question != "content":
            return self._survey.answer(sighting.question, absolute)
        # Its own stamp keeps thousands of installed modules out of the stat cache, which every run loads.
        if stamp_of(absolute) == sighting.stamp:
            return sighting.answer
        return self._files.state(sighting.path).digest


def _describe(sighting: Sighting, answer: str) -> str:
    question, path = sighting.question, sighting.path
    if question in ("content", "type", "status"):
        came_or_went = {sighting.answer: "was added", answer: "was removed"}
        return f"{path} {came_or_went.get(MISSING, 'changed')}"
    before, now = (set(names.split("\0")) - {""} for names in (sighting.answer, answer))
    name = min(now - before or before - now)
    verb = "was added" if name in now else "was removed"
    if question == "packages":
        return f"the package {name.rpartition('.')[0]} {verb}"
    folder = (path.rpartition("/")[0] or ".") if question == "module" else path
    return f"{join(folder, name.rstrip('/'))} {verb}"
