"""The C compiler's command lines. This module is light, as the harness reads it on every run."""

import os
import shlex
from collections.abc import Mapping

_NATIVE = os.path.dirname(os.path.abspath(__file__))
INCLUDE = os.path.join(_NATIVE, "include")
_SIMULATOR = os.path.join(os.path.dirname(_NATIVE), "simulator", "c")

# Integers wrap, and no multiply is fused with an add unless the C says so: the number rules need both.
_COMMON_FLAGS = ("-std=c11", "-pipe", "-shared", "-fPIC", "-fwrapv", "-ffp-contract=off", "-fopenmp-simd")
_KERNEL_FLAGS = (*_COMMON_FLAGS, "-fno-math-errno", "-fno-trapping-math", "-ffreestanding", "-nostdlib")


def compiler(environment: Mapping[str, str] = os.environ) -> list[str]:
    """The words of `CC`, which may hold flags or a wrapper."""
    return shlex.split(environment.get("CC", "")) or ["cc"]


def kernel_flags(simulated: bool) -> list[str]:
    """On a simulated chip, compiling takes far longer than running."""
    return [*_KERNEL_FLAGS, "-O1" if simulated else "-O2"]


def runtime_sources(runtime: str) -> list[str]:
    """The C files of the `simulator` or the `host` runtime."""
    if runtime == "host":
        return [os.path.join(_NATIVE, "host.c")]
    return [path for path in _files_in(_SIMULATOR) if path.endswith(".c")]


def runtime_inputs(runtime: str) -> list[str]:
    return _files_in(INCLUDE) + (runtime_sources(runtime) if runtime == "host" else _files_in(_SIMULATOR))


def runtime_arguments(runtime: str) -> list[str]:
    """What to give the compiler, besides `-o`."""
    return [*_COMMON_FLAGS, "-O1", "-I", INCLUDE, *runtime_sources(runtime)]


def _files_in(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name.endswith((".c", ".h"))]
