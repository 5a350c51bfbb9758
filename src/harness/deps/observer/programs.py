"""What the calls of some well-known programs mean. Any other program is taken at its word."""

import os
import re
import struct
from functools import cache
from typing import NamedTuple

from harness.deps.observer import trace

_COMPILERS = r"cc|c\+\+|gcc|g\+\+|clang|clang\+\+|gfortran|nvcc|rustc|ccache|ld|ar"
_SHELLS = r"sh|dash|bash|ksh|zsh|test|\["
_FILE_TOOLS = r"cp|mv|rm|ln|mkdir|install|touch|tee|sed|tar|gzip|cmake|make|ninja"
_BINARY_TOOLS = r"cc1\w*|as|collect2|ld\.\w+|lld|mold|ranlib|strip|objcopy"
_PT_INTERP = 3
_STATS = (trace.STATUS, trace.MODE, trace.TIME)


class Program(NamedTuple):
    # The role of the scope that it opens, if any.
    role: str = ""
    # What its `stat` of a file learns.
    stat: str = trace.STATUS
    # It looks at a path before it writes there, and does the same whatever it finds.
    checks_destination: bool = False
    name: str = ""

    @property
    def sort(self) -> int:
        """A small number that is the same for programs whose looks at a path make the same accesses."""
        return 2 * _STATS.index(self.stat) + self.checks_destination

    @property
    def trusts_time_stamps(self) -> bool:
        """Whether it may skip work because a file is there, and new enough."""
        return self.role in (trace.MAKE, trace.NINJA) or self.name == "shell"


@cache
def program_named(file_name: str) -> Program:
    """The name may have a prefix and a version, as in `x86_64-linux-gnu-gcc-12`."""

    def is_one_of(names: str) -> bool:
        return re.fullmatch(rf"([\w.]+-)*({names})(-?[\d.]+)?", file_name) is not None

    checks_destination = is_one_of(f"{_COMPILERS}|{_FILE_TOOLS}|{_BINARY_TOOLS}")
    if file_name in ("make", "gmake", "ninja"):
        return Program(trace.NINJA if file_name == "ninja" else trace.MAKE, trace.TIME, True)
    if file_name == "ccache":  # It knows a file that it has hashed before by its `stat` alone.
        return Program(trace.COMPILER, trace.TIME, True, "ccache")
    if file_name in ("cmake", "ctest"):  # They ask twice when they want a size.
        return Program(trace.CTEST * (file_name == "ctest"), trace.MODE, True, "cmake")
    if re.fullmatch(_SHELLS, file_name):  # `test` cannot tell a file's size, only whether it is empty.
        return Program(stat=trace.MODE, name="shell")
    if re.fullmatch(r"(python|pypy)[\d.]*t?", file_name):
        return Program(name="python")
    role = trace.COMPILER * is_one_of(_COMPILERS)
    return Program(role, trace.STATUS, checks_destination, "node" * (file_name == "node"))


class Header(NamedTuple):
    """How the kernel starts a file. It opens the interpreter itself, so no system call shows that."""

    is_script: bool = False
    # Zero unless it is a 64-bit ELF file.
    machine: int = 0
    interpreter: str = ""


def read_header(path: str) -> Header:
    try:
        with open(path, "rb") as file:
            start = file.read(256)
            if start.startswith(b"#!"):
                words = re.findall(rb"[^ \t\0]+", start[2:].partition(b"\n")[0])
                return Header(True, 0, os.fsdecode(words[0])) if words else Header()
            if not start.startswith(b"\x7fELF\x02\x01"):
                return Header()
            machine, table, entry_size, count = struct.unpack_from("<H12xQ14xHH", start, 18)
            for number in range(count):
                file.seek(table + number * entry_size)
                sort, offset, size = struct.unpack("<I4xQ16xQ", file.read(40))
                if sort == _PT_INTERP:
                    file.seek(offset)
                    return Header(False, machine, os.fsdecode(file.read(min(size, 4096)).partition(b"\0")[0]))
            return Header(False, machine)
    except (OSError, ValueError, struct.error):
        return Header()
