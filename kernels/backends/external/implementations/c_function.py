"""Calls a C or C++ kernel: one that is compiled here from its source, or one in a library that a build made.

Each argument is one 64-bit word: the address of a dense tensor, or a size.
"""

import ctypes
import hashlib
import os
import re
import shlex
import subprocess
import sys
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernels.backends.external.buffers import Buffers, call_guarded
from kernels.backends.external.interface import Arrays, CompileRequest, ExternalProgram, ExternalTarget
from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.constants import numpy_dtype
from kernels.ir.errors import KernelsError, suggestion_or_list
from kernels.ir.graph import Graph
from kernels.toolchain.flags import source_compiler

# The name of a tensor or a size, or a number.
Argument = str | int
Call = Callable[[Sequence[int]], object]

_ENTRY = Path(__file__).with_name("entry.c")
# With namespaces and template arguments.
_FUNCTION_NAME = re.compile(r"[^\W\d][\w:]*(<[\w:<>, -]+>)?")
_MAX_DIAGNOSTIC_LINES = 30


class _CFunction(ExternalTarget):
    def __init__(self, function: str, arguments: Sequence[Argument] | None, align: int, root: Path) -> None:
        self.name, self._given, self._align, self._root = function, arguments, align, root

    @abstractmethod
    def _load_function(self, request: CompileRequest) -> Call:
        """Return what calls the kernel with a list of words."""

    def _arguments(self, graph: Graph) -> Sequence[Argument]:
        inputs = [each.name for each in graph.inputs if each.name not in graph.constants]
        default = [*inputs, *(each.name for each in graph.roots), *graph.symbols]
        return default if self._given is None else self._given

    def check(self, graph: Graph, has_strides: bool) -> None:
        if has_strides:
            raise KernelsError("a C kernel is passed dense tensors. Remove the case's strides")
        arguments, inputs = self._arguments(graph), [each.name for each in graph.inputs]
        known = [*inputs, *(each.name for each in graph.roots), *graph.symbols]
        for argument in arguments:
            if isinstance(argument, str) and argument not in known:
                hint = suggestion_or_list(argument, known, "tensors and sizes")
                raise KernelsError(f"args names '{argument}', which is no input, output or size.{hint}")
            if known.count(str(argument)) > 1:
                advice = "Rename one, or return a copy of an input under a name of its own"
                raise KernelsError(f"'{argument}' is the name of two of the kernel's arguments. {advice}")
        if missing := [each.name for each in graph.roots if each.name not in arguments]:
            raise KernelsError(f"args leaves out the output '{missing[0]}', so the kernel could not write it")

    def compile(self, request: CompileRequest) -> ExternalProgram:
        graph, function = request.graph, self._load_function(request)
        arguments = self._arguments(graph)

        def run(inputs: Arrays, sizes: Sizes) -> list[Mapping[str, Any]]:
            def call(buffers: Buffers) -> Arrays:
                outputs = {
                    each.name: buffers.allocate(
                        each.name, numpy_dtype(each.dtype), concrete_shape(each.shape, sizes)
                    )
                    for each in graph.roots
                }
                tensors = {name: buffers.input(name, inputs[name]) for name in inputs if name in arguments}
                words = {**sizes, **{name: each.address for name, each in (tensors | outputs).items()}}
                function([words[each] if isinstance(each, str) else each for each in arguments])
                return {name: each.array for name, each in outputs.items()}

            return call_guarded(call, inputs, self._align, request.explain_crash)

        return ExternalProgram(run)


class LibraryFunction(_CFunction):
    """A function that a shared library exports. Nothing can check that the arguments suit it."""

    def __init__(
        self, library: str, function: str, arguments: Sequence[Argument] | None, align: int, root: Path
    ) -> None:
        super().__init__(function, arguments, align, root)
        self._library = library
        self.files = [library]

    def _load_function(self, request: CompileRequest) -> Call:
        path = self._root / self._library
        if not path.exists():
            advice = "Correct the path, or list it in the `outputs` of the build that makes it"
            raise KernelsError(f"there is no library {self._library}. {advice}")
        try:
            function = _open_library(path)[self.name]
        except AttributeError:
            advice = 'It must not be static or hidden, and in C++ it must be extern "C"'
            raise KernelsError(f"{self._library} exports no function '{self.name}'. {advice}") from None
        function.restype = None
        return lambda words: function(*map(ctypes.c_int64, words))


class SourceFunction(_CFunction):
    """A function in the first of some source files, which are compiled into one library."""

    def __init__(
        self,
        sources: Sequence[str],
        flags: Sequence[str],
        function: str,
        arguments: Sequence[Argument] | None,
        align: int,
        root: Path,
    ) -> None:
        super().__init__(function, arguments, align, root)
        self._sources, self._flags = sources, flags
        self.files = sources

    def check(self, graph: Graph, has_strides: bool) -> None:
        if not _FUNCTION_NAME.fullmatch(self.name):
            raise KernelsError(f"'{self.name}' is not the name of a function. Give its arguments in args")
        super().check(graph, has_strides)

    def _load_function(self, request: CompileRequest) -> Call:
        if missing := [each for each in self._sources if not (self._root / each).is_file()]:
            raise KernelsError(f"there is no file {missing[0]}. Paths are from the project's root")
        command = self._command(request)
        library = request.directory / f"kernel-{hashlib.sha256(ascii(command).encode()).hexdigest()[:8]}.so"
        if not library.exists():
            self._build([*command, "-o", str(library.absolute())], request.graph)
        entry = _open_library(library).kernels_entry
        entry.restype = None
        return lambda words: entry((ctypes.c_int64 * len(words))(*words))

    def _command(self, request: CompileRequest) -> list[str]:
        graph = request.graph
        language, compiler = source_compiler(self._sources, os.environ)
        words = (
            f"KERNELS_{'SIZE' if isinstance(each, int) or each in graph.symbols else 'TENSOR'}({position})"
            for position, each in enumerate(self._arguments(graph))
        )
        first, *others = (os.path.join(".", each) for each in self._sources)
        return [
            *compiler,
            # Optimised code runs its lines out of order, so its coverage would mislead.
            *(["-O0", *request.coverage_flags] if request.coverage_flags else ["-O2"]),
            # Hidden, so that a function of the C library cannot take the place of one of the same name.
            *("-g", "-shared", "-fPIC", "-fvisibility=hidden"),
            f"-DKERNELS_CALL={self.name}({', '.join(words)})",
            *("-include", first, "-x", language, str(_ENTRY), "-x", "none", *others),
            *self._flags,
            "-lm",
        ]

    def _build(self, command: Sequence[str], graph: Graph) -> None:
        try:
            done = subprocess.run(command, cwd=self._root, capture_output=True, text=True, errors="replace")
        except OSError as error:
            advice = "Install it, or name another in CC or CXX"
            raise KernelsError(
                f"the compiler '{command[0]}' did not start: {error.strerror}. {advice}"
            ) from None
        if done.returncode:
            lines = [
                f"{self._sources[0]} does not compile:",
                *done.stderr.splitlines()[:_MAX_DIAGNOSTIC_LINES],
            ]
            if "KERNELS_CALL" in done.stderr:
                call = f"{self.name}({', '.join(map(str, self._arguments(graph)))})"
                lines.append(f"It is called as {call}. Change that with the keys function and args")
                lines += [
                    f"'{x.name}' is passed as a pointer, like any tensor" for x in graph.inputs if not x.shape
                ]
            raise KernelsError("\n".join([*lines, f"command: {shlex.join(command)}"]))
        print(done.stderr, end="", file=sys.stderr)


def _open_library(path: Path) -> ctypes.CDLL:
    # Loading such a library would end the process.
    if (
        path.is_file()
        and b"__asan_init" in path.read_bytes()
        and not hasattr(ctypes.CDLL(None), "__asan_init")
    ):
        raise KernelsError(
            "AddressSanitizer must be loaded before Python. Run the case with the harness, and give it "
            "env: {LD_PRELOAD: PATH, ASAN_OPTIONS: detect_leaks=0}. For the PATH, run: "
            "cc -print-file-name=libasan.so"
        )
    try:
        return ctypes.CDLL(str(path.absolute()))
    except OSError as error:
        raise KernelsError(f"cannot load the kernel: {error}") from None
