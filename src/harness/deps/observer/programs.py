"""Classifies well-known programs, whose calls reveal more or less than they seem to.

A `stat` returns every field, but programs differ in which they use. Make decides by time stamps, so its
`stat` depends on the file's content. A shell can tell only whether a file is empty. An unknown program is
assumed to use the type, the permissions and the size.
"""

import re
from functools import cache
from typing import NamedTuple

from harness.deps.observer import trace

_COMPILERS = r"cc|c\+\+|gcc|g\+\+|clang|clang\+\+|gfortran|nvcc|rustc|ccache|ld|ar"
_SHELLS = r"sh|dash|bash|ksh|zsh|test|\["
_FILE_TOOLS = r"cp|mv|rm|ln|mkdir|install|touch|tee|sed|tar|gzip|cmake|make|ninja"
_BINARY_TOOLS = r"cc1\w*|as|collect2|ld\.\w+|lld|mold|ranlib|strip|objcopy"
_STATS = (trace.STATUS, trace.MODE, trace.TIME)


class Program(NamedTuple):
    """How the observer interprets the calls of one program."""

    # The role of the scope that it opens, if any.
    role: str = ""
    # The operation that its `stat` of a file is recorded as.
    stat_operation: str = trace.STATUS
    # It examines a path before it writes there, and writes the same whatever it finds.
    checks_destination: bool = False
    # The family that handlers treat specially: "ccache", "cmake", "node", "python" or "shell".
    name: str = ""

    @property
    def lookup_class(self) -> int:
        """A small number that is equal for programs whose lookups of a path record the same accesses."""
        return 2 * _STATS.index(self.stat_operation) + self.checks_destination

    @property
    def trusts_time_stamps(self) -> bool:
        """Whether the program may skip work because a file exists and is new enough."""
        return self.role in (trace.MAKE, trace.NINJA) or self.name == "shell"


@cache
def classify_program(file_name: str) -> Program:
    """Return the description of the program with this file name.

    The name of a compiler or a file tool may have a prefix and a version, as in `x86_64-linux-gnu-gcc-12`.
    """

    def is_one_of(names: str) -> bool:
        return re.fullmatch(rf"([\w.]+-)*({names})(-?[\d.]+)?", file_name) is not None

    checks_destination = is_one_of(f"{_COMPILERS}|{_FILE_TOOLS}|{_BINARY_TOOLS}")
    if file_name in ("make", "gmake", "ninja"):
        return Program(trace.NINJA if file_name == "ninja" else trace.MAKE, trace.TIME, True)
    if file_name == "ccache":  # It recognises a file that it has hashed before by `stat` alone.
        return Program(trace.COMPILER, trace.TIME, True, "ccache")
    if file_name in ("cmake", "ctest"):  # They `stat` a file twice when they want its size.
        return Program(trace.CTEST if file_name == "ctest" else "", trace.MODE, True, "cmake")
    if re.fullmatch(_SHELLS, file_name):  # `test` cannot tell a file's size, only whether it is empty.
        return Program(stat_operation=trace.MODE, name="shell")
    if re.fullmatch(r"(python|pypy)[\d.]*t?", file_name):
        return Program(name="python")
    role = trace.COMPILER if is_one_of(_COMPILERS) else ""
    return Program(role, trace.STATUS, checks_destination, "node" if file_name == "node" else "")
