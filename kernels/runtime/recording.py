"""Records a program's runs, and those of its single kernels, as cases that can be replayed."""

import contextlib
import dataclasses
import functools
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from kernels.ir import constants
from kernels.ir.binding import Sizes, bind, concrete_shape
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import U8
from kernels.ir.errors import KernelsError
from kernels.ir.graph import Graph, Instruction, Value
from kernels.ir.ops import OPS
from kernels.ir.syntax import parse_size
from kernels.record import settings
from kernels.record.elements import element_type_for
from kernels.record.recorder import GuardedWriter, call_scope, is_nested
from kernels.record.tensors import dense_strides
from kernels.record.writer import CaseWriter, TensorLayout, write_atomically
from kernels.runtime.execute import Watch
from kernels.runtime.plan import kernel_name
from kernels.runtime.session import Session


class _Group(Protocol):
    """The instructions of one kernel, with the values that it reads and writes."""

    @property
    def operands(self) -> Sequence[Value]: ...
    @property
    def instructions(self) -> tuple[Instruction, ...]: ...
    @property
    def results(self) -> tuple[Value, ...]: ...


class FusedProgram(Protocol):
    """What recording reads of the optimiser's `FusedGraph`, which the runtime may not import."""

    @property
    def prepared(self) -> Graph: ...
    @property
    def groups(self) -> Sequence[_Group]: ...


def recorded_values(graph: Graph) -> tuple[list[Value], list[Value]]:
    """Return the values that a recorded case has as inputs and as outputs.

    The inputs include the variables, and the outputs end with the variables that are assigned.
    """
    inputs = [value for value in graph.inputs if value.name not in graph.constants]
    return inputs, [*graph.outputs, *(variable for variable, _ in graph.assignments)]


def record_run(
    graph: Graph,
    fused: FusedProgram | None,
    session: Session,
    inputs: Mapping[str, Any] | None,
    run: Callable[[Watch | None], dict[str, Array]],
) -> dict[str, Array]:
    """Call `run` and return its outputs, recording the call if the settings ask for that.

    `run` is given a `Watch` if the kernels are to be recorded too.
    """
    chosen = settings.current()
    if not chosen.mode or (is_nested() and not chosen.dump_internal):
        return run(None)
    try:
        arrays, sizes = bind(graph, {} if inputs is None else inputs)
    except KernelsError:
        # No kernel will start, and the run knows best what to say.
        return run(None)
    mode, watch = chosen.mode_for(graph.name), None
    if fused and chosen.dump_internal:
        watch = functools.partial(_watch, graph.name, fused, sizes, mode, chosen)
    guarded = GuardedWriter(CaseWriter(graph.name, "graph", mode, chosen) if mode else None)
    # No other run may change a variable between its recording and its use.
    with session.locked() if graph.variables else contextlib.nullcontext(), call_scope(bool(mode)):
        guarded.step(lambda d: _begin(d, graph, arrays | {n: session[n] for n in graph.variables}, sizes))
        outputs = run(watch)
        if guarded.writer and guarded.writer.keeps_outputs:
            assigned = [session[variable.name] for variable, _ in graph.assignments]
            guarded.step(lambda d: d.save_outputs([*(outputs[v.name] for v in graph.outputs), *assigned]))
    return outputs


def _begin(writer: CaseWriter, graph: Graph, arrays: Mapping[str, Array], sizes: Sizes) -> None:
    """Save all of a case that is known before the run, so that a crash still leaves it."""
    inputs, outputs = recorded_values(graph)
    indices = _index_sources(graph)
    for value in inputs:
        writer.add_input(value.name, arrays[value.name], value in indices)
    for value in outputs:
        shape, element = (
            concrete_shape(value.shape, sizes),
            element_type_for(np.empty(0, numpy_dtype(value.dtype))),
        )
        writer.add_output(TensorLayout(value.name, element, shape, dense_strides(shape)))
    if writer.mode == 3:
        writer.print_signature()
        return
    writer.params["text"] = str(graph)
    for value in (value for value in graph.inputs if value.name in graph.constants):
        _save_constant(writer, value, graph.constants[value.name])
    _set_criteria(writer, graph, arrays, sizes)
    writer.save()


def _index_sources(graph: Graph) -> set[Value]:
    """Return the values that indices come from, for which random data could be out of range."""
    found: set[Value] = set()
    for instruction in reversed(graph.instructions):
        if instruction.result in found:
            found.update(instruction.reads)
        if "index" in OPS[instruction.op].operands.values() and isinstance(instruction.operands[1], Value):
            found.add(instruction.operands[1])
    return found


def _save_constant(writer: CaseWriter, value: Value, data: bytes) -> None:
    """Write a large constant's side file. It is named for its content, so a program's cases share it."""
    if constants.inline_elements(data, value.dtype) is None:
        path = writer.stem.with_name(constants.side_file_name(data))
        if not path.exists():
            np.save(file := io.BytesIO(), np.frombuffer(data, f"u{value.dtype.bytes}"))
            write_atomically(path, [file.getbuffer()])


def _set_criteria(writer: CaseWriter, graph: Graph, arrays: Mapping[str, Array], sizes: Sizes) -> None:
    """Give a case the error thresholds that the number rules allow for these inputs."""
    # The reference is slow to import, and a program that records nothing has no use for it.
    from kernels.check.bounds.thresholds import thresholds

    def replayed() -> dict[str, Array]:
        return {
            v.name: writer.replayed_input(n, arrays[v.name]) for n, v in enumerate(recorded_values(graph)[0])
        }

    by_name = thresholds(dataclasses.replace(graph, outputs=graph.roots), sizes, replayed)
    limits = [by_name[value.name] for value in (*graph.outputs, *(value for _, value in graph.assignments))]
    diff1, diff2 = map(max, zip(*limits, strict=True))
    writer.criteria = [("DIFF1", diff1, None), ("DIFF2", diff2, None)]
    writer.thresholds = {number: own for number, own in enumerate(limits) if own != (diff1, diff2)}


@contextlib.contextmanager
def _watch(
    program: str,
    fused: FusedProgram,
    sizes: Sizes,
    caller: int,
    chosen: settings.Settings,
    number: int,
    read: Callable[[str], Array | None],
) -> Iterator[None]:
    """Record the launch of one kernel, which runs inside the block, as a case of its own."""
    name, group = f"{program}_{kernel_name(number)}", fused.groups[number]
    mode = chosen.mode_for(name, caller)
    guarded = GuardedWriter(CaseWriter(name, "graph", mode, chosen) if mode else None)

    def array_of(value: Value) -> Array:
        # A kernel is not handed a tensor of which it needs only the shape.
        array, shape = read(value.name), concrete_shape(value.shape, sizes)
        return np.zeros(shape, numpy_dtype(value.dtype)) if array is None else array

    def begin(writer: CaseWriter) -> None:
        graph = _kernel_as_graph(group, fused.prepared)
        _begin(writer, graph, {value.name: array_of(value) for value in graph.run_inputs}, sizes)

    guarded.step(begin)
    yield
    if guarded.writer and guarded.writer.keeps_outputs:
        guarded.step(lambda writer: writer.save_outputs(list(map(array_of, group.results))))


def _kernel_as_graph(group: _Group, whole: Graph) -> Graph:
    """Return one kernel's instructions as a whole graph.

    A named size that none of its inputs gives comes from an empty input that is added for that.
    """
    own = {
        value.name: whole.constants[value.name] for value in group.operands if value.name in whole.constants
    }
    graph = Graph(tuple(group.operands), group.instructions, group.results, constants=own)
    given: set[str] = set()
    for value in graph.inputs:
        alone = {size.name for size in value.shape if size.name}
        if any(set(size.symbols) - given - alone for size in value.shape):
            break
        given |= alone
    words, taken = set(re.findall(r"\w+", str(graph))), [value.name for value in whole.values]
    prefix = "size_"
    while any(name.startswith(prefix) for name in taken):
        prefix += "_"
    carriers = [
        Value(prefix + name, U8, (parse_size(0, ()), parse_size(name, whole.symbols)))
        for name in whole.symbols
        if name in words - given
    ]
    return dataclasses.replace(graph, inputs=(*carriers, *graph.inputs))
