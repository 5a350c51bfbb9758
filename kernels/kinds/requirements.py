"""Tells the harness what a case that runs the compiler depends on: code, tools and builds."""

import functools
import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from harness import Build, Case, Requirements
from kernels.backends.toolchains import toolchain_for
from kernels.device.plugins import command_of, find_plugin, is_chip_file, missing_extra
from kernels.toolchain.flags import Toolchain, compiler_command, source_compiler

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_LIBRARIES = ("numpy", "ml_dtypes", "scipy", "PyYAML")
_OUTPUTS = "build/harness/kernels"

# No case imports these parts of the package, as a contract in pyproject.toml ensures.
_NEVER_RUN = ("cli", "conform", "fuzz")
# A verdict's key holds the C and the plans that these parts make, and so need not hold their code.
_COMPILER = ("frontend", "optimizer", "schedule", "tiling", "codegen", "compiler")


def target_requirements(
    case: Case,
    files: Sequence[str],
    packages: Sequence[str] = (),
    unused: tuple[str, ...] = (),
    prebuilt: bool = False,
    lacking: str = "",
) -> Requirements:
    """Return what a case requires on its target, besides its own `files` and `packages`.

    `unused` names further parts of this package that the kind never imports. With `prebuilt`, the runtime
    library is a build, which all cases share.
    """
    target = target_name(case.settings)
    common = functools.partial(
        Requirements,
        files=[*files, target] if is_chip_file(target) else files,
        packages=(*_LIBRARIES, *packages),
        lacking=lacking,
        ignore_comments=True,
    )
    # Only the observer can tell what someone else's kernel or compiler is made of.
    if implementation := case.settings.get("implementation"):
        return _implementation_requirements(case, implementation, common(files=files, code=_own_code(unused)))
    if command_of(target) is not None:
        return common(code=_own_code(unused))
    if source := find_plugin(case.settings.get("target")):
        return common(
            code=(*_own_code(unused), *([] if source.is_file or source.extra else _code_of(source.place))),
            ignore_comments=source.is_file or bool(source.extra),
            lacking=lacking or missing_extra(source),
            modules=() if source.is_file else (source.place,),
        )
    cc = case.env.get("CC", os.environ.get("CC")) or ""
    command = compiler_command({"CC": cc})
    return common(
        tools=command[:1],
        # After a wrapper such as ccache comes the compiler itself.
        optional_tools=[word for word in command[1:2] if not word.startswith("-")],
        pass_env=("CC",),
        code=_own_code(unused),
        builds=(runtime_build(case, cc),) if prebuilt else (),
        observe=False,
    )


def _implementation_requirements(case: Case, keys: Mapping[str, Any], common: Requirements) -> Requirements:
    """Add what one sort of implementation needs."""
    if "c" in keys:
        variables = {name: case.env.get(name, os.environ.get(name)) or "" for name in ("CC", "CXX")}
        _, command = source_compiler([keys["c"]] if isinstance(keys["c"], str) else keys["c"], variables)
        return replace(common, tools=command[:1], pass_env=tuple(variables))
    arrays = keys.get("arrays", "numpy")
    return common if arrays == "numpy" else replace(common, modules=(arrays,))


def target_name(settings: Mapping[str, Any]) -> str:
    """Return the name or the chip file in a case's `target`."""
    target = settings.get("target", "base")
    return str(target if isinstance(target, str) else target["chip"])


def runtime_build(case: Case, cc: str) -> Build:
    """Return the build of the back end's runtime library. Cases with the same value of `CC` share it."""
    return _runtime_build(toolchain_for(target_name(case.settings)), cc, case.coverage_flags)


@functools.cache
def _runtime_build(toolchain: Toolchain, cc: str, coverage_flags: tuple[str, ...]) -> Build:
    command = compiler_command({"CC": cc})
    name = f"{toolchain.name}-{zlib.crc32(cc.encode()):08x}" if cc else toolchain.name
    output = f"{_OUTPUTS}/{'instrumented/' * bool(coverage_flags)}{name}.so"
    return Build(
        name=name,
        run=(*command, *toolchain.runtime_arguments, *coverage_flags, "-o", output),
        inputs=tuple(toolchain.runtime_inputs),
        outputs=(output,),
        tools=command[:1],
        observe=False,
    )


@functools.cache
def _own_code(unused: tuple[str, ...]) -> tuple[str, ...]:
    """List what is in the package, so that a new directory counts without being named here.

    Our back ends are listed part by part, since each has a compiler in it.
    """
    left_out = (*_NEVER_RUN, *unused, "__pycache__", "py.typed")

    def parts(path: str) -> list[str]:
        if path.removeprefix(_PACKAGE) not in ("", "/backends", "/backends/host", "/backends/simulator"):
            return [path]
        return [
            each
            for name in sorted(os.listdir(path))
            if name not in left_out
            for each in parts(f"{path}/{name}")
        ]

    return tuple(parts(_PACKAGE))


def without_compiler(digests: Mapping[str, str]) -> dict[str, str]:
    """Return the digests of a case's requirements, but for those of the compiler's code."""
    own = {name.removeprefix(_PACKAGE): digest for name, digest in digests.items()}
    compiler = {path.removeprefix(_PACKAGE) for path in _own_code(()) if os.path.basename(path) in _COMPILER}
    return {name: digest for name, digest in own.items() if name not in compiler}


def _code_of(module: str) -> list[str]:
    """Return the directories of a module's top package, or its one file."""
    spec = find_spec(module.partition(".")[0])
    return list(spec.submodule_search_locations or filter(None, [spec.origin])) if spec else []
