"""The C compiler's command lines. This module is light, as the harness reads it on every run."""

import functools
import os
import shlex
import zlib
from collections.abc import Mapping

_NATIVE = os.path.dirname(os.path.abspath(__file__))
INCLUDE = os.path.join(_NATIVE, "include")
_RUNTIMES = {
    "simulator": os.path.join(os.path.dirname(_NATIVE), "backends", "simulator", "runtime", "c"),
    "host": os.path.join(os.path.dirname(_NATIVE), "backends", "host", "runtime", "c"),
}

# Integers wrap, and no multiply is fused with an add unless the C says so: the number rules need both.
_COMMON_FLAGS = ("-std=c11", "-pipe", "-shared", "-fPIC", "-fwrapv", "-ffp-contract=off", "-fopenmp-simd")
_KERNEL_FLAGS = (*_COMMON_FLAGS, "-fno-math-errno", "-fno-trapping-math", "-ffreestanding", "-nostdlib")
_NATIVE_FLAGS = {
    "x86_64": ("-march=native", "-mprefer-vector-width=512"),
    "aarch64": ("-mcpu=native",),
    "arm64": ("-mcpu=native",),
}


def compiler(environment: Mapping[str, str] = os.environ) -> list[str]:
    """The words of `CC`, which may hold flags or a wrapper."""
    return shlex.split(environment.get("CC", "")) or ["cc"]


def kernel_flags(simulated: bool) -> list[str]:
    """On a simulated chip, compiling takes far longer than running. On the host, dtypes share scratch."""
    return [*_KERNEL_FLAGS, *(["-O1"] if simulated else ["-O2", "-fno-strict-aliasing", *_native_flags()])]


def runtime_inputs(runtime: str) -> list[str]:
    """The C files and headers of the `simulator` or the `host` runtime."""
    return headers() + _files_in(_RUNTIMES[runtime])


def headers() -> list[str]:
    """All that a kernel may include."""
    return _files_in(INCLUDE)


def runtime_arguments(runtime: str) -> list[str]:
    """What to give the compiler, besides `-o`. The host's runtime only sums products, which may fuse."""
    own = ["-O2", "-pthread", "-ffp-contract=fast", *_native_flags()] if runtime == "host" else ["-O1"]
    sources = [path for path in _files_in(_RUNTIMES[runtime]) if path.endswith(".c")]
    return [*_COMMON_FLAGS, *own, "-I", INCLUDE, *sources]


@functools.cache
def _native_flags() -> tuple[str, ...]:
    """The definition only enters the caches' keys, so that no binary reaches another kind of processor."""
    machine = os.uname().machine
    return (
        *_NATIVE_FLAGS.get(machine, ()),
        f"-DPROCESSOR={zlib.crc32(_features() or os.uname().nodename.encode()):#x}",
    )


def _features() -> bytes:
    try:
        with open("/proc/cpuinfo", "rb") as lines:
            return next((line for line in lines if line.startswith((b"flags", b"Features"))), b"")
    except OSError:
        return b""


def _files_in(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name.endswith((".c", ".h"))]
