"""Reads the log of glibc's loader: which programs were started, and what each loaded, `dlopen` included."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_EVENT = re.compile(r"(calling init|initialize program): (.+)")


class Start(NamedTuple):
    """`program` is as its parent named it."""

    program: str
    libraries: frozenset[str]


def tracing(prefix: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that have each process write its log to `prefix.PID`."""
    return {} if "LD_DEBUG" in environment else {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": prefix}


def take_starts(prefix: str) -> Iterator[Start]:
    """Removes the logs as it reads them. A process that calls `exec` goes on in the same one."""
    for trace in glob.glob(f"{glob.escape(prefix)}.*"):
        with open(trace, errors="surrogateescape") as file:
            events = _EVENT.findall(file.read())
        os.unlink(trace)
        libraries = frozenset(path for event, path in events if event == "calling init")
        yield from (Start(path, libraries) for event, path in events if event == "initialize program")
