"""Takes down what a test process learns from the file system, as it learns it."""

import os
import sys
from collections.abc import Callable

# Bound now, because a test may mock them.
from os import fsdecode, getcwd, readlink
from os.path import normpath, realpath
from threading import get_ident
from time import time_ns
from types import FrameType
from typing import Any

from harness.cache.files import MISSING, is_settled, stamp_of
from harness.deps.dependencies import CACHE_FOLDERS, Probe, type_of
from harness.layout import COVERAGE_REPORTS, REPORTS, STATE
from harness.model import Dependency

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
_NOT_FILES = ("/dev/fd/", "/dev/std", "/dev/null/", "/dev/pts/", "/dev/tty", "/proc/", "/sys/")
_OWN_CODE = os.path.dirname(__file__) + "/"


def is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def is_standard(path: str) -> bool:
    """The version of Python, which is in every key, stands for these."""
    return (path + "/").startswith(_STANDARD_LIBRARY) and not is_installed(path + "/")


class Notebook:
    def __init__(self, root: str) -> None:
        self.unsteady = ""
        self.unwatched = ""
        self._prefix = root + "/"
        self._scratch: tuple[str, ...] = tuple(
            f"{root}/{own}/" for own in (STATE, REPORTS, *COVERAGE_REPORTS)
        )
        self._made_links = False
        self._probe = Probe()
        self._seen: dict[tuple[str, str], Dependency] = {}
        # What the process made from nothing, which is no input; and what it altered, which may be one.
        self._made: set[str] = set()
        self._altered: set[str] = set()
        self._busy_threads: set[int] = set()
        self._paused = False
        self._searching = False
        self._search_matters = True

    def pause(self) -> None:
        self._paused = True

    def resume(self) -> None:
        self._paused = False

    def ignore(self, folder: str) -> None:
        self._scratch += (normpath(folder) + "/", realpath(folder) + "/")

    def follow_links(self) -> None:
        """From now on, a path in a temporary folder may lead out of it. Finding out is slow."""
        self._made_links = True

    def cannot_watch(self, deed: str) -> None:
        if not self._paused:
            self.unwatched = self.unwatched or deed

    def begin_search(self, *, matters: bool) -> None:
        """While pytest looks for files, it sees a file's neighbours. They are no concern of that file's."""
        self._searching, self._search_matters = True, matters

    def end_search(self) -> None:
        self._searching = False

    def dependencies(self) -> tuple[Dependency, ...]:
        return tuple(self._seen.values())

    def take(self, note: Callable[[str], None], place: Any, folder: int | None = None) -> None:
        """Calls `note` with the absolute path of a name or a descriptor. The test never notices."""
        if self._paused or get_ident() in self._busy_threads:
            return
        self._busy_threads.add(get_ident())
        try:
            path = _absolute(place, folder)
            if self._made_links and (path + "/").startswith(self._scratch):
                path = realpath(path)
            if self._is_input(path):
                note(path)
        except (TypeError, ValueError):
            pass  # Not a path. The call that is being watched will say so.
        except Exception:
            self.cannot_watch("uses files in a way that cannot be watched")
        finally:
            self._busy_threads.discard(get_ident())

    def read(self, path: str) -> None:
        if path in self._altered:
            self._found_unsteady(path)
        if type_of(path) != "file":
            self.ask("type", path)
            return
        name, stamp = self._name(path), stamp_of(path)
        first = self._seen.setdefault(("content", path), Dependency("content", name, "", stamp))
        if first.stamp != stamp or not is_settled(stamp, time_ns()):
            self._found_unsteady(path)

    def looked_at(self, path: str) -> None:
        if not self._is_pytest_searching():
            self.ask("status", path)
        elif self._search_matters or path.endswith(("/__init__.py", "/conftest.py")):
            self.ask("type", path)

    def listed(self, path: str) -> None:
        if self._search_matters or not self._is_pytest_searching():
            self.ask("type", path)
            self.ask("names", path)

    def made(self, path: str) -> None:
        if self._is_input(parent := path.rpartition("/")[0] or "/"):
            self.ask("type", parent)
        self._made.add(path)

    def made_if_missing(self, path: str) -> None:
        if type_of(path) == MISSING:
            self.ask("type", path)
            self.made(path)

    def altered(self, path: str) -> None:
        self._altered.add(path)

    def ask(self, question: str, path: str) -> None:
        answer = self._probe.fingerprint(question, path)
        first = self._seen.setdefault((question, path), Dependency(question, self._name(path), answer))
        if first.fingerprint != answer:
            self._found_unsteady(path)

    def _found_unsteady(self, path: str) -> None:
        self.unsteady = self.unsteady or self._name(path)

    def _name(self, path: str) -> str:
        return (path + "/").removeprefix(self._prefix)[:-1] or ("/" if path == "/" else ".")

    def _is_input(self, path: str) -> bool:
        if ".." in path.split("/"):
            path = normpath(path)
        if (path + "/").startswith((*_NOT_FILES, *self._scratch)) or is_standard(path):
            return False
        if not CACHE_FOLDERS.isdisjoint(path.removeprefix(self._prefix).split("/")):
            return False
        # Only the path itself: what lies below a folder that it made may have been moved or linked there.
        return path not in self._made

    def _is_pytest_searching(self) -> bool:
        frame: FrameType | None = sys._getframe() if self._searching else None
        while frame:
            file = frame.f_code.co_filename
            if not file.startswith((_OWN_CODE, "<frozen ")) and not is_standard(file):
                return str(frame.f_globals.get("__name__")).startswith("_pytest.")
            frame = frame.f_back
        return False


def _absolute(place: Any, folder: int | None) -> str:
    if isinstance(place, int):
        return _path_of_descriptor(place)
    path = fsdecode(place)
    if not path.startswith("/"):
        path = f"{getcwd() if folder in (None, -1) else _path_of_descriptor(folder)}/{path}"
    # Collapsing `link/..` would name another file.
    return path if ".." in path.split("/") else normpath(path)


def _path_of_descriptor(descriptor: Any) -> str:
    if sys.platform == "darwin":
        import fcntl

        return fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return readlink(f"/proc/self/fd/{descriptor}")
