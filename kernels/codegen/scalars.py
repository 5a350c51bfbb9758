"""Prints the arithmetic of one iteration of an innermost loop, with a C variable for each node."""

from kernels.codegen.library import OpLibrary
from kernels.codegen.literals import c_number, c_type
from kernels.ir.dtypes import BOOL, F32, F64, DType
from kernels.schedule.kernel import Bitcast, Constant, Load, Map, Node, Reduce


class ScalarEmitter:
    """Names the values in one loop body, and builds the C expressions that compute them.

    Each variable has its node's own dtype. So a value is rounded after every op, just as if it had been
    stored, and fusion changes no result. A dtype that C lacks is widened for each use.
    """

    def __init__(self, library: OpLibrary) -> None:
        self.library = library
        self.values: dict[Node, str] = {}
        self._count = 0

    def define(self, node: Node, expression: str) -> str:
        """Give a node a new variable, and return the C declaration that sets it to `expression`."""
        self.values[node], self._count = f"v{self._count}", self._count + 1
        return f"const {c_type(node.dtype)} {self.values[node]} = {expression};"

    def term(self, reduce: Reduce) -> str:
        """Return what one point contributes to a reduction: its operand, or the product of its two."""
        factors = [self.widened(operand) for operand in reduce.operands]
        return self.library.call("mul", reduce.dtype, *factors) if reduce.is_product else factors[0]

    def stored(self, node: Node) -> str:
        """Return a node's value in the type that it is stored in."""
        return self.values.get(node) or self.narrowed(self.widened(node), node.dtype)

    def widened(self, node: Node) -> str:
        """Return a node's value in the type that it is computed in."""
        if isinstance(node, Constant):
            return c_number(node.number, node.dtype)
        name = self.values[node]
        if node.dtype is BOOL and isinstance(node, Load):
            return f"({name} != 0)"  # To NumPy, any byte but 0 is true.
        return name if node.dtype.wide is node.dtype else self.library.call(f"widen_{node.dtype}", F32, name)

    def narrowed(self, expression: str, dtype: DType) -> str:
        """Round an expression from the type that `dtype` is computed in to the type that it is stored in."""
        return expression if dtype.wide is dtype else self.library.call(f"narrow_{dtype}", F32, expression)

    def expression(self, step: Node) -> str:
        """Return the expression that computes a `Map` or a `Convert` from its operands' variables."""
        if isinstance(step, Bitcast):
            (source,) = step.operands
            members = f"{c_type(source.dtype)} x; {c_type(step.dtype)} bits;"
            return f"(union {{ {members} }}){{.x = {self.stored(source)}}}.bits"
        operands = map(self.widened, step.operands)
        if isinstance(step, Map):
            return self.narrowed(self.library.call(step.function, step.compute_dtype, *operands), step.dtype)
        return self.converted(next(operands), step.operands[0].dtype.wide, step.dtype)

    def converted(self, value: str, source: DType, target: DType) -> str:
        """Return a cast of a value that rounds only once. From a float to an integer, it saturates."""
        if target is BOOL:
            return f"{value} != 0"
        if source.is_float and not target.is_float:
            return self.narrowed(self.library.call("saturate", target, value), target)
        if target.wide is target or target.is_integer or source is F32 or source.bytes <= 2:
            return self.narrowed(f"({c_type(target.wide)}){value}", target)
        # Going through an f32 that was rounded to nearest would round twice, so round to odd on the way.
        value = value if source is F64 else self.library.call("sticky_double", source, value)
        return self.narrowed(self.library.call("sticky_float", F32, value), target)
