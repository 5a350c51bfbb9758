"""Detects when a process outside the job, such as an editor, writes a file that the job has written.

The harness must never delete such a file as the task's own. inotify reports each time that a file is closed
after writing or is renamed into place, but not by whom. The observer counts how often the job itself does so,
and attributes any further event to another writer.
"""

import os
import select
import threading
from collections import Counter
from contextlib import suppress

from harness.deps.inotify import CLOSE_WRITE, MOVED_TO, OVERFLOW, Inotify

# A file as inotify's events name it: the watch descriptor of its directory, and its name.
_File = tuple[int, str]


class OtherWriters:
    """Compares inotify's events with the job's own writes. Without inotify it detects nothing."""

    def __init__(self) -> None:
        self._inotify: Inotify | None = None
        self._lock = threading.Lock()
        self._paths: dict[_File, str] = {}
        # For each file, how many more events the job's own writes will cause.
        self._expected: Counter[_File] = Counter()
        self._written_by_others: set[_File] = set()

    def expect(self, path: str, *, replaces: bool, renamed_from: str = "") -> None:
        """Note that the job is about to open the file for writing, or to rename another file to it.

        If the job `replaces` the content, earlier writes by others no longer matter, unless they were to the
        file that it is `renamed_from`.
        """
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
        """Return the paths that another process wrote after the job first did, and reset for the next job."""
        with self._lock:
            self._take_events()
            found = [self._paths[file] for file in self._written_by_others]
            if self._inotify:
                for number in {number for number, _ in self._paths}:
                    self._inotify.unwatch(number)
            self._paths, self._expected, self._written_by_others = {}, Counter(), set()
        return found

    def _watched(self, path: str) -> _File | None:
        """Watch the path's directory, and return the file's key, or None if it cannot be watched."""
        if self._inotify is None:
            with suppress(OSError):
                self._inotify = Inotify()
                threading.Thread(target=self._listen, args=[self._inotify.descriptor], daemon=True).start()
        directory, name = os.path.split(path)
        number = self._inotify.watch(directory, CLOSE_WRITE | MOVED_TO) if self._inotify else None
        return None if number is None else (number, name)

    def _listen(self, descriptor: int) -> None:
        """Drain the queue promptly, because the kernel merges an event with an equal one still queued."""
        waiting = select.poll()
        waiting.register(descriptor, select.POLLIN)
        while waiting.poll():
            with self._lock:
                self._take_events()

    def _take_events(self) -> None:
        for number, name, _ in self._inotify.events() if self._inotify else ():
            if number == OVERFLOW:  # Events are lost, so assume the worst.
                self._written_by_others.update(self._paths)
            elif self._expected[number, name]:
                self._expected[number, name] -= 1
            elif (number, name) in self._paths:
                self._written_by_others.add((number, name))
