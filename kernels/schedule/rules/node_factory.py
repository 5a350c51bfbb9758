"""Makes `Kernel` nodes, with common subexpression elimination by hash-consing."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

from kernels.ir.dtypes import BOOL, I64, DType, Number
from kernels.ir.graph import Operand, Value
from kernels.ir.ops import OPS
from kernels.ir.sizes import Shape, Size, dense_strides
from kernels.schedule.affine import Affine, Axis, Bound
from kernels.schedule.kernel import (
    Bitcast,
    Constant,
    Convert,
    Counter,
    Load,
    Lookup,
    Map,
    Node,
    Reduce,
    Tensor,
)
from kernels.schedule.rules.indexing import ElementRef, IterationSpace, flatten

_Node = TypeVar("_Node", bound=Node)


class NodeFactory:
    """Makes the nodes of one kernel, and returns the same node whenever the computation is the same.

    `inputs` are the values that the kernel reads from GM. `strides` covers the values that are not dense.
    `prefixes` is as in `Group`.
    """

    def __init__(
        self,
        space: IterationSpace,
        inputs: Mapping[Value, Tensor],
        strides: Mapping[str, Shape],
        prefixes: Iterable[tuple[str, int]] = (),
    ) -> None:
        self.space = space
        self.inputs = inputs
        self.strides = strides
        self.prefixes = dict(prefixes)
        self._tables: dict[tuple[Number, ...], Tensor] = {}
        self._nodes: dict[tuple[Any, ...], Node] = {}

    def constant(self, number: Number, dtype: DType) -> Node:
        # The key holds the number's text, because 0.0 == -0.0 and nan != nan.
        return self._nodes.setdefault((repr(number), dtype), Constant(dtype, (), number))

    def counter(self, position: Affine | Size) -> Node:
        """Return a position as an i64 value, which is a constant if the position is."""
        position = Affine() + position
        if not position.terms and position.offset.constant is not None:
            return self.constant(position.offset.constant, I64)
        return self._make(Counter, I64, (), position)

    def convert(self, node: Node, dtype: DType) -> Node:
        """Return a node cast to `dtype`, or the node itself if it has that dtype."""
        return node if node.dtype is dtype else self._make(Convert, dtype, (node,))

    def bitcast(self, node: Node, dtype: DType) -> Node:
        """Return a node's bits as `dtype`, or the node itself if it has that dtype."""
        return node if node.dtype is dtype else self._make(Bitcast, dtype, (node,))

    def map(self, op_name: str, *operands: Node, variant: str = "") -> Node:
        """Return an elementwise op on nodes, with conditions cast to bool.

        `variant` is a suffix that picks another C function for the op, as in `gelu_tanh`.
        """
        op = OPS[op_name]
        roles = op.roles(len(operands))
        dtype = operands[roles.index("data")].dtype if "data" in roles else BOOL
        truths = [position for position, role in enumerate(roles) if role == "truth"]
        operands = tuple(self.convert(node, BOOL) if n in truths else node for n, node in enumerate(operands))
        return self._make(
            Map, BOOL if op.returns_bool else dtype, operands, op_name + variant, dtype.wide, op.cost
        )

    def reduce(
        self,
        function: str,
        identity: Number,
        dtype: DType,
        over: Iterable[Affine],
        origin: str,
        *operands: Node,
    ) -> Node:
        """Return a reduction along all the axes of the iterators in `over`."""
        axes: tuple[Axis, ...] = tuple(axis for position in over for axis, _ in position.terms)
        return self._make(Reduce, dtype, operands, function, identity, axes, origin)

    def select_within(self, bounds: Iterable[Bound], node: Node, otherwise: Node) -> Node:
        """Return a node that is `node` where all the bounds hold, and `otherwise` elsewhere."""
        for bound in bounds:
            position = self.counter(bound.position)
            above = self.map("ge", position, self.constant(0, I64))
            below = self.map("lt", position, self.counter(bound.limit))
            node = self.map("where", self.map("logical_and", above, below), node, otherwise)
        return node

    def is_dense_input(self, operand: Operand) -> bool:
        return isinstance(operand, Value) and operand in self.inputs and operand.name not in self.strides

    def strides_of(self, value: Value) -> Shape:
        return self.strides.get(value.name) or dense_strides(value.shape)

    def load(self, tensor: Tensor, strides: Shape, element: ElementRef, fill: Number | None = None) -> Node:
        """Return a load of one element of a tensor, which gives `fill` in the padding.

        With no `fill` the padding may hold anything, so only the bounds that guard the access to GM are kept.
        """
        position = flatten(element.index, strides)
        bounds = tuple(b for b in element.bounds if fill is not None or b.position.axes <= element.axes)
        operands: tuple[Node, ...] = ()
        lookup = None
        if indirection := element.indirection:
            operands = (indirection.node,)
            lookup = Lookup(indirection.limit, indirection.step * strides[indirection.dimension])
        fill = 0 if fill is None else fill
        key = (tensor, operands, position, bounds, repr(fill), lookup)
        return self._nodes.setdefault(
            key, Load(tensor.dtype, operands, tensor, position, bounds, fill, lookup)
        )

    def table(self, numbers: tuple[int, ...], position: Affine) -> Node:
        """Return a load from a constant table of integers."""
        tensor = Tensor(f"table{len(self._tables)}", I64, "table", data=numbers)
        return self.load(self._tables.setdefault(numbers, tensor), (Size.of(1),), ElementRef((position,)))

    def _make(self, kind: Callable[..., _Node], *fields: Any) -> _Node:
        key = (kind, *fields)
        if key not in self._nodes:
            self._nodes[key] = kind(*fields)
        return cast(_Node, self._nodes[key])
