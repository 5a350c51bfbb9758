"""The values of one pass through an innermost loop, as C variables."""

from kernels.codegen.library import OpLibrary
from kernels.codegen.literals import c_number, c_type
from kernels.ir.dtypes import BOOL, F32, F64, DType
from kernels.schedule.kernel import Constant, Map, Node, Reduce


class ScalarEmitter:
    """Each value is held in its own dtype, so it is rounded after every op, as if it had been stored."""

    def __init__(self, library: OpLibrary) -> None:
        self.library = library
        self.values: dict[Node, str] = {}
        self._count = 0

    def define(self, node: Node, expression: str) -> str:
        """The declaration of a new variable for the node."""
        self.values[node], self._count = f"v{self._count}", self._count + 1
        return f"const {c_type(node.dtype)} {self.values[node]} = {expression};"

    def term(self, reduce: Reduce) -> str:
        """What one point adds to a reduction."""
        factors = [self.widened(operand) for operand in reduce.operands]
        return self.library.call("mul", reduce.dtype, *factors) if reduce.is_product else factors[0]

    def stored(self, node: Node) -> str:
        return self.values.get(node) or self.narrowed(self.widened(node), node.dtype)

    def widened(self, node: Node) -> str:
        if isinstance(node, Constant):
            return c_number(node.number, node.dtype)
        name = self.values[node]
        return name if node.dtype.wide is node.dtype else self.library.call(f"widen_{node.dtype}", F32, name)

    def narrowed(self, expression: str, dtype: DType) -> str:
        return expression if dtype.wide is dtype else self.library.call(f"narrow_{dtype}", F32, expression)

    def expression(self, step: Node) -> str:
        operands = map(self.widened, step.operands)
        if isinstance(step, Map):
            return self.narrowed(self.library.call(step.function, step.compute_dtype, *operands), step.dtype)
        return self.converted(next(operands), step.operands[0].dtype.wide, step.dtype)

    def converted(self, value: str, source: DType, target: DType) -> str:
        if target is BOOL:
            return f"{value} != 0"
        if source.is_float and not target.is_float:
            return self.library.call("saturate", target, value)
        if target.wide is target or source is F32 or source.bytes <= 2:
            return self.narrowed(f"({c_type(target.wide)}){value}", target)
        # Going through a float that was rounded to nearest would round twice.
        value = value if source is F64 else self.library.call("sticky_double", source, value)
        return self.narrowed(self.library.call("sticky_float", F32, value), target)
