"""Builds the C compiler's command lines. The harness imports this on every run, so it must stay light."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

INCLUDE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")

# Integers wrap, and no multiply is fused with an add unless the C says so: the number rules need both.
_COMMON_FLAGS = ("-std=c11", "-pipe", "-shared", "-fPIC", "-fwrapv", "-ffp-contract=off", "-fopenmp-simd")
# To save compile time, a kernel is not linked against the C library (see `loader.load_kernel`), and
# `-fno-lto` keeps gcc's linker from loading its plug-in.
_KERNEL_FLAGS = (
    *_COMMON_FLAGS,
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffreestanding",
    "-nostdlib",
    "-fno-lto",
)


class Toolchain(NamedTuple):
    """How one back end's C is compiled: its kernels, and the runtime library that launches them."""

    name: str
    # The directory of the runtime library's C files.
    runtime_directory: str
    extra_kernel_flags: tuple[str, ...]
    extra_runtime_flags: tuple[str, ...]

    @property
    def kernel_flags(self) -> list[str]:
        """The compiler's flags for a generated kernel."""
        return [*_KERNEL_FLAGS, *self.extra_kernel_flags]

    @property
    def runtime_inputs(self) -> list[str]:
        """The paths of the C files and headers that the runtime library is built from."""
        return header_paths() + _c_files_in(self.runtime_directory)

    @property
    def runtime_arguments(self) -> list[str]:
        """The compiler's arguments for the runtime library, except `-o`."""
        sources = [path for path in _c_files_in(self.runtime_directory) if path.endswith(".c")]
        return [*_COMMON_FLAGS, *self.extra_runtime_flags, "-I", INCLUDE, *sources]


def compiler_command(environment: Mapping[str, str] = os.environ) -> list[str]:
    """Return the words of `CC`, which may hold flags or a wrapper."""
    return _words(environment.get("CC", "")) or ["cc"]


def source_compiler(sources: Sequence[str], environment: Mapping[str, str]) -> tuple[str, list[str]]:
    """Return the language of a user's source files, as `-x` takes it, and the command that compiles it."""
    if all(each.endswith((".c", ".h", ".s", ".S", ".o", ".a")) for each in sources):
        return "c", compiler_command(environment)
    return "c++", _words(environment.get("CXX", "")) or ["c++"]


def _words(command: str) -> list[str]:
    if not command:
        return []
    import shlex

    return shlex.split(command)


def header_paths() -> list[str]:
    """Return the paths of all the headers that a kernel may include."""
    return _c_files_in(INCLUDE)


def _c_files_in(directory: str) -> list[str]:
    names = sorted(os.listdir(directory))
    return [os.path.join(directory, name) for name in names if name.endswith((".c", ".h"))]
