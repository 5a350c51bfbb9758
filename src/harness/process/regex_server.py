"""A server that searches text for regular expressions, each time in a fork that a time-out can kill.

A request is `(patterns, path of the text)`, by `marshal`. The reply, on the job's stdout, is one byte for
each pattern: 1 if it was found. A shorter reply means that the search died.
"""

import marshal
import os
from contextlib import suppress

from harness.expect.context import search_in_process
from harness.process.server import serve


def main(control: int) -> None:
    """Serve searches until the harness closes the control socket, then exit."""
    serve(control, _fork)
    os._exit(0)


def _fork(job: bytes, stdout: int, stderr: int) -> int:
    """Start a search in a process group of its own, and return its pid."""
    if pid := os.fork():
        with suppress(ProcessLookupError):
            os.setpgid(pid, pid)
        return pid
    try:
        patterns, path = marshal.loads(job)
        with open(path, "rb") as file:
            os.write(stdout, bytes(search_in_process(patterns, file.read())))
    finally:
        os._exit(0)
