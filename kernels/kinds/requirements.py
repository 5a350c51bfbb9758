"""What every case that runs the compiler depends on."""

import functools
import os
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from harness import Build, Case
from kernels.device.plugins import is_chip_file
from kernels.toolchain import flags

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
LIBRARIES = ("numpy", "ml_dtypes", "scipy", "PyYAML")

OUTPUTS = "build/harness/kernels"


def chip_files(target: str) -> list[str]:
    return [target] if is_chip_file(target) else []


def cc_of(case: Case) -> str:
    return case.env.get("CC", os.environ.get("CC")) or ""


def wrapped_compiler(command: Sequence[str]) -> list[str]:
    """After a wrapper such as ccache comes the compiler itself."""
    return [word for word in command[1:2] if not word.startswith("-")]


def target_name(settings: Mapping[str, Any]) -> str:
    target = settings.get("target", "base")
    return str(target if isinstance(target, str) else target["chip"])


def runtime_build(case: Case, compiler: str) -> Build:
    """The simulator, or the host's runtime: built once for all the cases that share a C compiler."""
    runtime = "host" if target_name(case.settings) == "host" else "simulator"
    return _runtime_build(runtime, compiler, case.coverage_flags)


@functools.cache
def _runtime_build(runtime: str, compiler: str, coverage_flags: tuple[str, ...]) -> Build:
    command = flags.compiler({"CC": compiler})
    name = f"{runtime}-{zlib.crc32(compiler.encode()):08x}" if compiler else runtime
    output = f"{OUTPUTS}/{'instrumented/' * bool(coverage_flags)}{name}.so"
    return Build(
        name=name,
        run=(*command, *flags.runtime_arguments(runtime), *coverage_flags, "-o", output),
        inputs=tuple(flags.runtime_inputs(runtime)),
        outputs=(output,),
        tools=command[:1],
        observe=False,
    )
