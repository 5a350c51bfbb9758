"""A server that searches output for regular expressions, each time in a fork that a time-out can kill.

A job is the patterns and the path of the text. The reply is a byte for each pattern, 1 if it was found.
"""

import marshal
import os
from contextlib import suppress

from harness.expect.context import search_in_process
from harness.process.server import serve


def main(control: int) -> None:
    serve(control, _fork)
    os._exit(0)


def _fork(job: bytes, stdout: int, stderr: int) -> int:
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
