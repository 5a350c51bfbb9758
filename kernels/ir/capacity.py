"""Refuses work that cannot fit in memory, before any of it is allocated.

Linux grants more memory than it has, and kills the process that then uses it. So a failed allocation cannot
be waited for.
"""

import contextlib
import functools
import math
import os
import resource
from collections.abc import Iterable, Mapping
from pathlib import Path

from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.errors import KernelsError
from kernels.ir.graph import Value

_CGROUPS = Path("/sys/fs/cgroup")


def require_memory(work: str, needed: int, tensors: Mapping[str, int]) -> None:
    """Raise `KernelsError` if `work` needs more bytes than there are. It names the largest of `tensors`."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if needed > min(_machine_bytes(), math.inf if limit == resource.RLIM_INFINITY else limit):
        raise out_of_memory(f"{work} about {needed}", tensors)


def out_of_memory(need: str, tensors: Mapping[str, int]) -> KernelsError:
    """Return the error that names the largest tensor. `need` says who needs how many bytes in all."""
    name = max(tensors, key=tensors.__getitem__)
    wanted = f"'{name}' needs {tensors[name]} bytes, and {need}"
    return KernelsError(f"{wanted}, more than this machine can give. Use smaller sizes")


def tensor_bytes(values: Iterable[Value], sizes: Sizes) -> dict[str, int]:
    """Return the bytes of each value, by its name."""
    return {each.name: math.prod(concrete_shape(each.shape, sizes)) * each.dtype.bytes for each in values}


@functools.cache
def _machine_bytes() -> int:
    """Return the physical memory, or the least limit of the control groups that this process is in."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    with contextlib.suppress(OSError):
        for _, controllers, path in (
            line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()
        ):
            # Version 2 of control groups names no controller.
            name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers)
            for group in (Path(path), *Path(path).parents) if name else ():
                with contextlib.suppress(OSError, ValueError):
                    limits.append(int(Path(f"{_CGROUPS / controllers}{group}/{name}").read_text()))
    return min(limits)
