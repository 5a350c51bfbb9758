"""Takes down what a native test depends on: its programs, their libraries and the files that it names."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from harness.cache.files import MISSING, Stamp, stamp_of
from harness.cache.installed import find_program
from harness.kinds import traces
from harness.layout import SCRATCH, relative
from harness.model import Context, Piece, Sighting

_ELF = b"\x7fELF"
_LISTED = re.compile(r"^\t(?:(\S+) => )?(/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)
# A word may hold paths, as in `--data=a.txt`, `A=x:y` or a script for `sh -c`.
_SEPARATORS = re.compile(r"""[\s=:;,'"<>|&()]+""")


def file_sighting(name: str, stamp: Stamp) -> Sighting:
    return Sighting("content", name, "", stamp) if stamp else Sighting("type", name, MISSING)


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
        self._starts: Counter[traces.Start] = Counter()
        self._expected: Counter[str] = Counter()
        self._started_ns = time.time_ns()

    @property
    def tracing(self) -> dict[str, str]:
        return traces.tracing(self._trace, self._context.environment)

    def before(self, test: Invocation) -> Watched:
        search_path = test.environment.get("PATH", os.defpath)
        programs = [found for name in test.command[:1] if (found := _program(name, search_path, test.cwd))]
        named = list(self._paths_in([*test.command[1:], *test.named], test.cwd))
        for folder in [path for path in named if os.path.isdir(path)]:
            named.remove(folder)
            if (folder + "/").startswith(self._own_folder):
                # A script that is given a folder of the build is likely to start the programs in it.
                programs += [entry.path for entry in os.scandir(folder) if _is_native(entry.path)]
        programs += filter(_is_native, named)
        loaded = [*programs, *(path for each in programs for path in self._libraries_of(each, test))]
        return Watched(*({path: stamp_of(path) for path in paths} for paths in (loaded, named)))

    def read_traces(self, tests: Iterable[Watched]) -> None:
        """To be called once these tests have ended."""
        self._starts = Counter(traces.take_starts(self._trace))
        self._expected = Counter(path for watched in tests for path in watched.loaded)

    def piece(self, value: object, test: Invocation, watched: Watched) -> Piece:
        opened = set(self._started_by(test, watched))
        stamps = {path: stamp_of(path) for path in (*sorted(opened), *watched.named, *watched.loaded)}
        seen = []
        for path, stamp in stamps.items():
            name = relative(self._root, path)
            if name.startswith(f"{SCRATCH}/"):
                continue
            if self._changed_under_it(path, stamp, watched):
                return Piece(value, (), f"{name} changed while it last ran")
            if not os.path.isdir(path):
                seen.append(file_sighting(name, stamp))
        return Piece(value, seen)

    def _started_by(self, test: Invocation, watched: Watched) -> Iterator[str]:
        """The programs that the traces show for the test, and their libraries.

        A trace does not say whose child a process was. So a program of the project that ran more often than
        the tests' commands account for counts for each test that is a script, or for a test that is alone.
        """
        search_path = test.environment.get("PATH", os.defpath)
        is_alone = self._expected.total() == len(watched.loaded)
        own = _program(test.command[0], search_path, test.cwd) if test.command else ""
        is_script = not (own.startswith(self._own_folder) and _is_native(own))
        paths = {start: _program(start.program, search_path, test.cwd) for start in self._starts}
        runs: Counter[str] = Counter()
        for start, path in paths.items():
            runs[path] += self._starts[start]
        for start, path in paths.items():
            is_stray = runs[path] > self._expected[path] and path.startswith(
                (self._root + "/", self._own_folder)
            )
            if path and (path in watched.loaded or is_alone or (is_script and is_stray)):
                yield from (path, *(os.path.join(test.cwd, library) for library in start.libraries))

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


def _program(name: str, search_path: str, cwd: str) -> str:
    found = find_program(name, search_path, cwd)
    return os.path.normpath(found) if found else ""


def _is_native(path: str) -> bool:
    if not os.path.isfile(path) or path.endswith(".o"):
        return False
    with suppress(OSError), open(path, "rb") as file:
        return file.read(len(_ELF)) == _ELF
    return False
