"""The rules for scans and sorts, which turn a whole row into a row of results."""

from kernels.ir.graph import Instruction
from kernels.ir.sizes import ONE
from kernels.schedule.affine import Axis
from kernels.schedule.group import Unfusable
from kernels.schedule.kernel import Kernel, Scan, Sort, postorder
from kernels.schedule.rules.indexing import ElementRef, Rule
from kernels.schedule.rules.node_factory import NodeFactory


def scan(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Keep a running sum or product, in the operand's wide dtype. A sum starts from -0, the true identity."""
    dtype, row = instruction.result.dtype, _row(nodes, instruction, element)
    node = yield instruction.operands[0], element
    if row is None:
        return node
    identity = 1 if instruction.op == "cumprod" else -0.0 if dtype.is_float else 0
    operands = (nodes.convert(node, dtype.wide),)
    return nodes.convert(
        Scan(dtype.wide, operands, instruction.op, *row, instruction.result.name, identity), dtype
    )


def sort(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Sort u64 keys along the last axis. `optimizer/passes/expand.py` turns every other sort into this."""
    row = _row(nodes, instruction, element)
    node = yield instruction.operands[0], element
    if row is None:
        return node
    name = instruction.result.name
    return Sort(node.dtype, (node,), "sort", *row, name, nodes.prefixes.get(name, 0))


def _row(
    nodes: NodeFactory, instruction: Instruction, element: ElementRef
) -> tuple[tuple[Axis, ...], str] | None:
    """Return the axes of the op's result and the name of its own, or None if a row has one element.

    The element must run along each row once and forwards, on one axis.
    """
    shape, dimension = instruction.result.shape, instruction.attributes["axis"]
    if shape[dimension] == ONE:
        return None
    position = element.index[dimension]
    if len(position.terms) != 1 or not nodes.space.covers(element.index, shape):
        raise Unfusable(instruction.result.name)
    return tuple(axis for each in element.index for axis, _ in each.terms), position.terms[0][0].name


def require_plain_rows(kernel: Kernel) -> None:
    """Raise `Unfusable` unless the kernel's stores can all take a scan's or a sort's results tile by tile."""
    if (op := kernel.row_op) is None:
        return
    if others := [node for node in kernel.nodes if isinstance(node, Scan | Sort) and node is not op]:
        raise Unfusable(op.origin if op in postorder(others[:1]) else others[0].origin)
    if op in postorder(kernel.reductions) or any(
        each.axes != op.axes or each.concat_axis for each in kernel.stores
    ):
        raise Unfusable(op.origin)
    if isinstance(op, Sort) and op.along != kernel.order[-1] and not kernel.reductions:
        raise Unfusable(op.origin)
    for reduce in kernel.reductions:
        if reduce.is_product or isinstance(op, Sort):
            raise Unfusable(reduce.origin)
