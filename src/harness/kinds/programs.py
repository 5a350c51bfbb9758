"""Takes down what a native test depends on: its programs, their libraries and the files that it names."""

import glob
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from harness.cache.files import MISSING, Stamp, stamp_of
from harness.cache.installed import find_program
from harness.layout import STATE, relative
from harness.model import Context, Piece, Sighting

_ELF = b"\x7fELF"
_LISTED = re.compile(r"^\t(?:(\S+) => )?(/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)
_TRACED = re.compile(r"(calling init|initialize program): (.+)")
# A word may hold paths, as in `--data=a.txt`, `A=x:y` or a script for `sh -c`.
_SEPARATORS = re.compile(r"""[\s=:;,'"<>|&()]+""")


class Invocation(NamedTuple):
    """A test's command as it will be started. `named` are further words that may name its files."""

    command: Sequence[str]
    cwd: str
    environment: Mapping[str, str]
    named: Sequence[str] = ()


class Watched(NamedTuple):
    """Paths with their stamps before the test ran. It may write those that are `named`, but not `loaded`."""

    loaded: Mapping[str, Stamp]
    named: Mapping[str, Stamp]


class Observer:
    """For the tests of one case. Files that they name below `own_folder` may be their outputs."""

    def __init__(self, context: Context, own_folder: str) -> None:
        self._context = context
        self._root = str(context.root)
        self._own_folder = own_folder + "/"
        self._trace = f"{context.scratch}/loader"
        self._libraries: dict[tuple[str, str], list[str]] = {}
        self._opened: dict[str, set[str]] = {}
        self._started_ns = time.time_ns()

    @property
    def tracing(self) -> dict[str, str]:
        """Variables that have glibc's loader log what each process loads, `dlopen` included."""
        is_free = "LD_DEBUG" not in self._context.environment
        return {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": self._trace} if is_free else {}

    def before(self, test: Invocation) -> Watched:
        search_path = test.environment.get("PATH", os.defpath)
        programs = [
            found for name in test.command[:1] if (found := find_program(name, search_path, test.cwd))
        ]
        named = list(self._paths_in([*test.command[1:], *test.named], test.cwd))
        for folder in [path for path in named if os.path.isdir(path)]:
            named.remove(folder)
            if (folder + "/").startswith(self._own_folder):
                # A script that is given a folder of the build is likely to start the programs in it.
                programs += [entry.path for entry in os.scandir(folder) if _is_native(entry.path)]
        programs += filter(_is_native, named)
        loaded = [*programs, *(path for each in programs for path in self._libraries_of(each, test))]
        return Watched(*({path: stamp_of(path) for path in paths} for paths in (loaded, named)))

    def read_traces(self) -> None:
        """To be called once the tests have ended."""
        for trace in glob.glob(f"{glob.escape(self._trace)}.*"):
            with open(trace, errors="surrogateescape") as file:
                found = _TRACED.findall(file.read())
            os.unlink(trace)
            for program in {path for event, path in found if event == "initialize program"}:
                self._opened.setdefault(program, set()).update(path for _, path in found if "/" in path)

    def piece(self, value: object, test: Invocation, watched: Watched, *, is_alone: bool) -> Piece:
        """If the test `is_alone` in the traces, all that they show is its own, its children's too."""
        programs = [
            name for name in self._opened if is_alone or os.path.join(test.cwd, name) in watched.loaded
        ]
        opened = {os.path.join(test.cwd, path) for name in programs for path in self._opened[name]}
        stamps = {path: stamp_of(path) for path in (*sorted(opened), *watched.named, *watched.loaded)}
        seen = []
        for path, stamp in stamps.items():
            name = relative(self._root, path)
            if name.startswith(f"{STATE}/tmp/"):
                continue
            if self._changed_under_it(path, stamp, watched):
                return Piece(value, (), f"{name} changed while it last ran")
            if not os.path.isdir(path):
                seen.append(
                    Sighting("content", name, "", stamp) if stamp else Sighting("type", name, MISSING)
                )
        return Piece(value, seen)

    def _changed_under_it(self, path: str, stamp: Stamp, watched: Watched) -> bool:
        if path in watched.loaded:
            return stamp != watched.loaded[path]
        if path in watched.named:
            is_output = not watched.named[path] or path.startswith(self._own_folder)
            return stamp != watched.named[path] and not is_output
        return bool(stamp) and stamp[0] >= self._started_ns

    def _paths_in(self, words: Iterable[str], cwd: str) -> Iterable[str]:
        """What is missing counts too if it looks like a path, since it may appear."""
        pieces = (
            piece for word in words for piece in (word, word.partition("=")[2], *_SEPARATORS.split(word))
        )
        for piece in dict.fromkeys(filter(None, pieces)):
            path = os.path.normpath(os.path.join(cwd, piece))
            is_likely = re.fullmatch(r"[\w./+-]*[./][\w+-]+", piece) and os.path.isdir(os.path.dirname(path))
            if not path.startswith(("/dev/", "/proc/", "/sys/")) and (os.path.exists(path) or is_likely):
                yield path

    def _libraries_of(self, program: str, test: Invocation) -> list[str]:
        """Those that it is linked to, and the places earlier on the search path where one could appear."""
        search_path = test.environment.get("LD_LIBRARY_PATH", "")
        if (program, search_path) not in self._libraries:
            folders = [os.path.join(test.cwd, folder) for folder in search_path.split(":") if folder]
            listing = b""
            with suppress(OSError):
                variables = {"LD_LIBRARY_PATH": ":".join(folders)}
                if _is_native(program):
                    listing = self._context.execute(
                        ["ldd", program], capture=True, quiet=True, env=variables
                    ).stdout
            found = _LISTED.findall(os.fsdecode(listing))
            rivals = [f"{folder}/{name}" for folder in folders for name, _ in found if name]
            self._libraries[program, search_path] = [*(path for _, path in found), *rivals]
        return self._libraries[program, search_path]


def _is_native(path: str) -> bool:
    if not os.path.isfile(path) or path.endswith(".o"):
        return False
    with suppress(OSError), open(path, "rb") as file:
        return file.read(len(_ELF)) == _ELF
    return False
