"""The `kernel` kind, as the harness's main process sees it. The compiler is imported only in a worker."""

import ast
import functools
import sys
import zlib
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import Any

from harness import Build, Case, Context, Outcome, Requirements, golden_files
from kernels.cases.needs import LIBRARIES, PACKAGE, cc_of, chip_files, wrapped_compiler
from kernels.cases.schema import KERNEL_SCHEMA
from kernels.device.plugins import find_plugin
from kernels.frontend.onnx import NEEDS_ONNX
from kernels.ir.text import clean
from kernels.native import toolchain

_OUTPUTS = "build/harness/kernels"

# All that `tools.judge` may import, as an import-linter contract holds, and the code that calls it.
_JUDGING = tuple(
    f"{PACKAGE}/{folder}"
    for folder in ("ir", "device", "native", "simulator", "runtime", "record", "check", "tools", "cases")
)
_FINGERPRINT = Build(
    name="judging-code",
    run=(
        sys.executable,
        "-I",
        "-S",
        f"{PACKAGE}/cases/fingerprint.py",
        f"{_OUTPUTS}/judging-code",
        *_JUDGING,
    ),
    inputs=_JUDGING,
    outputs=(f"{_OUTPUTS}/judging-code",),
    observe=False,
)


class KernelKind:
    schema = KERNEL_SCHEMA
    sample = "add_abs:\n  graph: |\n    a: f32[n]\n    y = abs(a + 1)\n    return y\n  sizes: [{n: 1000}]\n"

    def requirements(self, case: Case) -> Requirements:
        entries = [case.settings, *case.settings.get("sizes", ())]
        recipes = [recipe for entry in entries for recipe in entry.get("data", {}).values()]
        files = [recipe["file"] for recipe in recipes if "file" in recipe]
        files += [
            name for entry in entries for name in golden_files(entry.get("expect", {}).get("source", {}))
        ]
        files += chip_files(_chip_of(case.settings))
        model = case.settings.get("model")
        files += [model] if model else side_files(case.settings["graph"])
        packages = (*LIBRARIES, *(("onnx", "protobuf") if model else ()))
        lacking = NEEDS_ONNX if model and find_spec("onnx") is None else ""
        common = functools.partial(Requirements, files=files, packages=packages, lacking=lacking)
        if point := find_plugin(case.settings.get("target")):
            # Only the observer can tell what another compiler is made of.
            return common(code=(PACKAGE, *_code_of(point.module)), needs_inputs=True)
        build = runtime_build(case, cc_of(case))
        return common(
            tools=build.run[:1],
            optional_tools=wrapped_compiler(build.run),
            pass_env=("CC",),
            code=(PACKAGE,),
            builds=(build, _FINGERPRINT),
            observe=False,
        )

    def preload(self) -> None:
        from kernels.cases import stages

        stages.warm_up()

    def run(self, case: Case, context: Context) -> Outcome:
        from kernels.cases import stages

        return stages.run_case(case, context)

    def lint(self, case: Case) -> Iterable[str]:
        from kernels.cases import stages

        return stages.lint_case(case)


def _code_of(module: str) -> list[str]:
    """The folders of its top package, or its one file."""
    spec = find_spec(module.partition(".")[0])
    return list(spec.submodule_search_locations or filter(None, [spec.origin])) if spec else []


def side_files(text: str) -> list[str]:
    """Those that the graph's constants name. Text that does not parse fails the case anyway."""
    if "file" not in text and text.isascii():
        return []
    try:
        nodes = list(ast.walk(ast.parse(clean(text))))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    calls = (node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "file")
    return [str(word.value) for call in calls for word in call.args if isinstance(word, ast.Constant)]


def _chip_of(settings: Mapping[str, Any]) -> str:
    target = settings.get("target", "base")
    return str(target if isinstance(target, str) else target["chip"])


def runtime_build(case: Case, compiler: str) -> Build:
    """The simulator, or the host's runtime: built once for all the cases that share a C compiler."""
    runtime = "host" if _chip_of(case.settings) == "host" else "simulator"
    return _runtime_build(runtime, compiler, case.coverage_flags)


@functools.cache
def _runtime_build(runtime: str, compiler: str, coverage_flags: tuple[str, ...]) -> Build:
    command = toolchain.compiler({"CC": compiler})
    name = f"{runtime}-{zlib.crc32(compiler.encode()):08x}" if compiler else runtime
    output = f"{_OUTPUTS}/{'instrumented/' * bool(coverage_flags)}{name}.so"
    return Build(
        name=name,
        run=(*command, *toolchain.runtime_arguments(runtime), *coverage_flags, "-o", output),
        inputs=tuple(toolchain.runtime_inputs(runtime)),
        outputs=(output,),
        tools=command[:1],
        observe=False,
    )
