"""Tells the notebook of each call that reaches the file system, starts a program or loads a library.

Python's audit events give most of them. The `stat` family raises none, so those functions are wrapped.
"""

import _posixsubprocess
import os
import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from pkgutil import resolve_name
from typing import Any

from harness.cache.installed import find_program
from harness.kinds.pytest.notebook import Notebook

_STARTS_A_PROGRAM = "starts a program"
_LOADS_A_LIBRARY = "loads a native library"


class _Watched:
    """A class, because a function would turn into a method where a built-in does not."""

    def __init__(self, function: Callable[..., Any], notice: Callable[..., None]) -> None:
        update_wrapper(self, function)
        self._function = function
        self._notice = notice

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        self._notice(*arguments, **options)
        return self._function(*arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (f"os:{self._function.__name__}",)


def watch_calls(notebook: Notebook) -> None:
    calls = _Calls(notebook)
    notices = dict.fromkeys(("stat", "lstat", "access", "readlink"), calls.look) | {"open": calls.open_at}
    for name, notice in notices.items():
        original = getattr(os, name)
        setattr(os, name, watched := _Watched(original, notice))
        # shutil looks in these sets to learn what a function can do.
        for able in (
            os.supports_dir_fd,
            os.supports_fd,
            os.supports_follow_symlinks,
            os.supports_effective_ids,
        ):
            if original in able:
                able.add(watched)
    # multiprocessing starts its processes with this, which raises no event.
    _posixsubprocess.fork_exec = _Watched(_posixsubprocess.fork_exec, calls.start)

    handlers = calls.by_event()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers:
            handlers[event](*arguments)

    sys.addaudithook(audit)


class _Calls:
    def __init__(self, notebook: Notebook) -> None:
        self._notebook = notebook
        self._take = notebook.take

    def by_event(self) -> dict[str, Callable[..., None]]:
        notebook, take = self._notebook, self._take
        starts = ("os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork", "os.forkpty")
        return dict.fromkeys(starts, self.start) | {
            "subprocess.Popen": self._start_named,
            "open": self._open,
            "os.listdir": self._list,
            "os.scandir": self._list,
            "os.chdir": self.look,
            "os.mkdir": lambda path, mode, folder: take(notebook.made_if_missing, path, folder),
            "os.remove": lambda path, folder: take(notebook.looked_at, path, folder),
            "os.rmdir": lambda path, folder: take(notebook.listed, path, folder),
            "os.rename": self._move,
            "os.link": self._move,
            "os.symlink": lambda *_: notebook.follow_links(),
            "import": self._import,
            "ctypes.dlopen": self._load,
            "sqlite3.connect": self._connect,
        }

    def look(self, path: Any = None, *_: Any, dir_fd: int | None = None, **__: Any) -> None:
        if not isinstance(path, int):  # A descriptor was seen when it was opened.
            self._take(self._notebook.looked_at, path, dir_fd)

    def open_at(
        self, path: Any = None, flags: Any = 0, *_: Any, dir_fd: int | None = None, **__: Any
    ) -> None:
        if not isinstance(flags, int) or isinstance(path, int):
            return
        if flags & os.O_TRUNC:
            note = self._notebook.made
        elif flags & os.O_EXCL:
            note = self._notebook.made_if_missing
        else:
            note = self._notebook.altered if flags & os.O_WRONLY else self._notebook.read
        self._take(note, path, dir_fd)

    def start(self, *_: Any, **__: Any) -> None:
        self._notebook.cannot_watch(_STARTS_A_PROGRAM)

    def _start_named(self, program: Any, arguments: Any, cwd: Any, environment: Any) -> None:
        self.start()
        search_path = os.pathsep.join(os.get_exec_path(environment))
        if found := find_program(os.fsdecode(program), search_path, os.fsdecode(cwd or ".")):
            self._take(self._notebook.read, found)

    def _open(self, path: Any, mode: str | None, flags: int) -> None:
        if mode is not None:  # Otherwise it is `os.open`, whose event leaves out `dir_fd`.
            self.open_at(path, flags)

    def _list(self, path: Any) -> None:
        caller = str(sys._getframe(2).f_globals.get("__name__"))
        path = "." if path is None else path
        # These two list whole folders, but want only one module, or the distributions.
        if caller.startswith(("importlib.metadata", "importlib_metadata")):
            self._take(partial(self._notebook.ask, "packages"), path)
        elif caller not in ("importlib._bootstrap_external", "_frozen_importlib_external"):
            self._take(self._notebook.listed, path)

    def _move(self, source: Any, target: Any, source_folder: int, target_folder: int) -> None:
        self._take(self._notebook.read, source, source_folder)
        self._take(self._notebook.made, target, target_folder)

    def _import(self, module: str, file: str | None, *_: Any) -> None:
        if module == "_cffi_backend":  # Its `dlopen` raises no event.
            self._notebook.cannot_watch(_LOADS_A_LIBRARY)
        if file:  # An extension module.
            self._take(self._notebook.read, file)

    def _load(self, library: Any) -> None:
        if library:  # Importing ctypes opens Python itself, which has no name.
            self._notebook.cannot_watch(_LOADS_A_LIBRARY)
            self._take(self._notebook.read, library)

    def _connect(self, database: Any) -> None:
        if isinstance(database, str) and database.startswith("file:"):
            self._notebook.cannot_watch("opens a database by its URI")
        elif database not in ("", ":memory:"):
            self._take(self._notebook.read, database)
