"""Notices when someone outside a job, such as a person's editor, writes a file that the job has written.

inotify reports each time that a file is closed after writing, or is renamed into place, but not by whom. The
observer knows how often the job itself does so, and any more are another's.
"""

import os
import select
import threading
from collections import Counter
from contextlib import suppress

from harness.deps.inotify import CLOSE_WRITE, MOVED_TO, OVERFLOW, Inotify

# A file goes by the watch on its directory, and its name.
_File = tuple[int, str]


class OtherWriters:
    def __init__(self) -> None:
        self._inotify: Inotify | None = None
        self._lock = threading.Lock()
        self._paths: dict[_File, str] = {}
        # How many more events the job accounts for.
        self._expected: Counter[_File] = Counter()
        self._written_by_others: set[_File] = set()

    def expect(self, path: str, *, replaces: bool, renamed_from: str = "") -> None:
        """The job is about to open the file for writing, or to rename another to it."""
        with self._lock:
            if file := self._watched(path):
                self._take_events()
                self._paths[file] = path
                self._expected[file] += 1
                source = renamed_from and self._watched(renamed_from)
                if source in self._written_by_others:
                    self._written_by_others.add(file)
                elif replaces:
                    self._written_by_others.discard(file)
                if source:  # If it is still open, it is closed under its new name.
                    self._expected[file] += self._expected.pop(source, 0)

    def end_job(self) -> list[str]:
        """Return the paths that another has written since the job began to."""
        with self._lock:
            self._take_events()
            found = [self._paths[file] for file in self._written_by_others]
            if self._inotify:
                for number in {number for number, _ in self._paths}:
                    self._inotify.unwatch(number)
            self._paths, self._expected, self._written_by_others = {}, Counter(), set()
        return found

    def _watched(self, path: str) -> _File | None:
        if self._inotify is None:
            with suppress(OSError):
                self._inotify = Inotify()
                threading.Thread(target=self._listen, args=[self._inotify.descriptor], daemon=True).start()
        directory, name = os.path.split(path)
        number = self._inotify.watch(directory, CLOSE_WRITE | MOVED_TO) if self._inotify else None
        return None if number is None else (number, name)

    def _listen(self, descriptor: int) -> None:
        """The kernel merges an event with an equal one that is still in the queue."""
        waiting = select.poll()
        waiting.register(descriptor, select.POLLIN)
        while waiting.poll():
            with self._lock:
                self._take_events()

    def _take_events(self) -> None:
        for number, name, _ in self._inotify.events() if self._inotify else ():
            if number == OVERFLOW:
                self._written_by_others.update(self._paths)
            elif self._expected[number, name]:
                self._expected[number, name] -= 1
            elif (number, name) in self._paths:
                self._written_by_others.add((number, name))
