"""What the calls of some well-known programs mean. Any other program is taken at its word."""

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
    # The role of the scope that it opens, if any.
    role: str = ""
    # What its `stat` of a file learns.
    stat_operation: str = trace.STATUS
    # It looks at a path before it writes there, and does the same whatever it finds.
    checks_destination: bool = False
    name: str = ""

    @property
    def lookup_class(self) -> int:
        """A small number that is the same for programs whose looks at a path make the same accesses."""
        return 2 * _STATS.index(self.stat_operation) + self.checks_destination

    @property
    def trusts_time_stamps(self) -> bool:
        """Whether it may skip work because a file is there, and new enough."""
        return self.role in (trace.MAKE, trace.NINJA) or self.name == "shell"


@cache
def classify_program(file_name: str) -> Program:
    """The name may have a prefix and a version, as in `x86_64-linux-gnu-gcc-12`."""

    def is_one_of(names: str) -> bool:
        return re.fullmatch(rf"([\w.]+-)*({names})(-?[\d.]+)?", file_name) is not None

    checks_destination = is_one_of(f"{_COMPILERS}|{_FILE_TOOLS}|{_BINARY_TOOLS}")
    if file_name in ("make", "gmake", "ninja"):
        return Program(trace.NINJA if file_name == "ninja" else trace.MAKE, trace.TIME, True)
    if file_name == "ccache":  # It knows a file that it has hashed before by its `stat` alone.
        return Program(trace.COMPILER, trace.TIME, True, "ccache")
    if file_name in ("cmake", "ctest"):  # They ask twice when they want a size.
        return Program(trace.CTEST if file_name == "ctest" else "", trace.MODE, True, "cmake")
    if re.fullmatch(_SHELLS, file_name):  # `test` cannot tell a file's size, only whether it is empty.
        return Program(stat_operation=trace.MODE, name="shell")
    if re.fullmatch(r"(python|pypy)[\d.]*t?", file_name):
        return Program(name="python")
    role = trace.COMPILER if is_one_of(_COMPILERS) else ""
    return Program(role, trace.STATUS, checks_destination, "node" if file_name == "node" else "")
