"""Defines each back end's compiler flags.

The harness imports this on every run, so it must import no back end.
"""

import functools
import os
import zlib

from kernels.toolchain.flags import Toolchain

_BACKENDS = os.path.dirname(os.path.abspath(__file__))
_NATIVE_FLAGS = {
    "x86_64": ("-march=native", "-mprefer-vector-width=512"),
    "aarch64": ("-mcpu=native",),
    "arm64": ("-mcpu=native",),
}


def toolchain_for(target: str) -> Toolchain:
    """Return the toolchain of a built-in target's name or a chip file."""
    return host_toolchain() if target == "host" else simulator_toolchain()


@functools.cache
def simulator_toolchain() -> Toolchain:
    """Return the simulator's toolchain. It optimises little: compiling takes far longer than simulating."""
    return Toolchain("simulator", f"{_BACKENDS}/simulator/runtime/c", ("-Og",), ("-O1",))


@functools.cache
def host_toolchain() -> Toolchain:
    """Return the host's toolchain, which optimises for this machine's processor."""
    # The macro is unused. It enters the cache keys, so that no binary reaches another kind of processor.
    processor = f"-DPROCESSOR={zlib.crc32(_processor_features() or os.uname().nodename.encode()):#x}"
    native = (*_NATIVE_FLAGS.get(os.uname().machine, ()), processor)
    return Toolchain(
        "host",
        f"{_BACKENDS}/host/runtime/c",
        # Buffers of different dtypes share scratch memory.
        ("-O2", "-fno-strict-aliasing", *native),
        # The runtime's only arithmetic is sums of products, which the number rules allow to fuse.
        ("-O2", "-pthread", "-ffp-contract=fast", *native),
    )


def _processor_features() -> bytes:
    """Return the line of /proc/cpuinfo that lists the instruction sets, or nothing if there is none."""
    try:
        with open("/proc/cpuinfo", "rb") as lines:
            return next((line for line in lines if line.startswith((b"flags", b"Features"))), b"")
    except OSError:
        return b""
