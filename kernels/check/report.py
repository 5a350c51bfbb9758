"""Formats the lines of a failure report: how many elements are wrong, where, and the first few in full."""

from collections.abc import Callable, Mapping

import numpy as np

from kernels.ir.constants import Array
from kernels.ir.graph import Graph, Value
from kernels.ir.ops import OPS
from kernels.ir.sizes import shape_text

Index = tuple[int, ...]
MAX_SHOWN = 5
# Among a failure's arrays, the one with this before an output's name says which of its elements are wrong.
WRONG_PREFIX = "wrong_"
_MAX_OPERANDS, _MAX_NAME_LENGTH, _MAX_LINE_LENGTH = 4, 24, 180


def clip_line(line: str) -> str:
    """Cut the middle out of a long line, so that it stays under 200 characters when indented.

    Any line with a name in it may need this, since names can be of any length.
    """
    return line if len(line) <= _MAX_LINE_LENGTH else f"{line[:70]}...{line[73 - _MAX_LINE_LENGTH :]}"


def summary(output: Value, wrong: Array, against: str = "") -> str:
    """Return a report's first line: how many elements are wrong, and the region that holds them all.

    A region such as `m >= 16` often points at a tail or a core. `against` is appended to "values differ".
    """
    count = int(wrong.sum())
    text = f"{output.name}: {count} of {wrong.size} values differ{against}"
    names = [size.name for size in output.shape]
    clusters = []
    for axis, extent in enumerate(wrong.shape if count > 1 else ()):
        name = names[axis] if names[axis] and names.count(names[axis]) == 1 else f"axis {axis}"
        hit = np.flatnonzero(wrong.any(tuple(other for other in range(wrong.ndim) if other != axis)))
        first, last = int(hit[0]), int(hit[-1])
        if first == last and extent > 1:
            clusters.append(f"{name} = {first}")
        elif first > 0:
            clusters.append(f"{name} >= {first}" if last == extent - 1 else f"{first} <= {name} <= {last}")
        elif last < extent - 1:
            clusters.append(f"{name} <= {last}")
    return f"{text}, all at {' and '.join(clusters)}" if clusters else text


def first_few(
    graph: Graph, inputs: Mapping[str, Array], output: Value, wrong: Array, describe: Callable[[Index], str]
) -> list[str]:
    """Return a line for each of the first few wrong elements, with the inputs at its position.

    `describe` gives the text for one element from its index.
    """
    sources = {name: np.broadcast_to(inputs[name], wrong.shape) for name in _aligned_inputs(graph, output)}
    lines = []
    for position in np.flatnonzero(wrong)[:MAX_SHOWN]:
        index = tuple(map(int, np.unravel_index(position, wrong.shape)))
        operands = ", ".join(
            f"{_shorten_name(name)}={number_text(array, index)}" for name, array in sources.items()
        )
        line = f"{_shorten_name(output.name)}{shape_text(index) if index else ''}: {describe(index)}"
        lines.append(f"{line}   ({operands})" if operands else line)
    return lines


def _shorten_name(name: str) -> str:
    """Keep only the end of a long name, which is where the names of a model's values differ."""
    return name if len(name) <= _MAX_NAME_LENGTH else f"...{name[3 - _MAX_NAME_LENGTH :]}"


def number_text(array: Array, index: Index) -> str:
    """Format one element. A bool that is neither 0 nor 1 is shown as its byte."""
    element = np.asarray(array[index])
    if element.dtype == bool and (byte := int(array.view(np.uint8)[index])) > 1:
        return f"the byte {byte}"
    # The shortest spelling of a 16-bit float hides most of its value.
    return str(
        element.astype(np.float32)[()]
        if element.dtype.kind in "fV" and element.itemsize == 2
        else element[()]
    )


def _aligned_inputs(graph: Graph, output: Value) -> list[str]:
    """Return the names of a few inputs that feed each element of `output` from the same position."""
    reached = {output}
    for instruction in reversed(graph.instructions):
        in_place = OPS[instruction.op].family in ("elementwise", "composed") or instruction.op == "broadcast"
        if OPS[instruction.op].family == "matrix" and instruction.result in reached:
            return []  # The last layer's bias would only mislead.
        if in_place and instruction.result in reached:
            reached.update(instruction.reads)
    names = [value.name for value in graph.inputs if value in reached and value.name not in graph.constants]
    return names[:_MAX_OPERANDS]
