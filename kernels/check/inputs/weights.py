"""Initialises the weights, gains and biases of a network, so that its values neither explode nor vanish.

With unscaled weights, values grow by about √K in each layer of K terms, until every activation saturates and
faults no longer reach the outputs. So weights start with a variance of 1/K. The graph is then run once, and
each weight is rescaled until its product has a set magnitude, as in layer-sequential unit-variance (LSUV)
initialisation.
"""

import math
from collections.abc import Collection, MutableMapping

import numpy as np

from kernels.check.inputs.graph_analysis import Dataflow, count_terms
from kernels.check.inputs.ranges import Range
from kernels.check.reference.evaluation import evaluate, operand_arrays
from kernels.check.reference.reductions import PRODUCTS
from kernels.check.reference.rounding import narrow
from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.constants import Array
from kernels.ir.errors import GraphError
from kernels.ir.graph import Instruction, Literal, Value

# The root mean square of a layer's results. It reaches an activation's curved part, and does not saturate it.
_TARGET_RMS = 1.5
_GAIN_RANGE, BIAS_RANGE = (0.55, 1.45), (-0.9, 0.9)
_SATURATING = ("exp", "softmax", "tanh", "sigmoid", "gelu", "erf", "relu6")


class WeightInitialiser:
    """Finds the parameters among a graph's `free` inputs, and gives each a range in `ranges`.

    The graph `is_network` if a float product feeds another product or a function that saturates. Any other
    graph has no parameters.
    """

    def __init__(self, flow: Dataflow, free: Collection[Value], sizes: Sizes) -> None:
        self._flow, self._sizes = flow, sizes
        products = [each for each in flow.instructions if each.op in PRODUCTS and each.result.dtype.is_float]
        self._weights: dict[Instruction, Value] = {}
        self.ranges: dict[str, Range] = {}
        self.is_network = any(flow.reaches(each.result, (*PRODUCTS, *_SATURATING)) for each in products)
        if not self.is_network:
            return
        for product in products:
            first, second = map(flow.origin, product.operands)
            # The second operand is the weight, unless it was computed.
            weight = second if second in free or not isinstance(second, Instruction) else first
            if (
                isinstance(weight, Value)
                and weight in free
                and weight.dtype.is_float
                and weight.name not in self.ranges
            ):
                self._weights[product], limit = weight, math.sqrt(3 / max(count_terms(product, sizes), 1))
                self.ranges[weight.name] = (-limit, limit)
        if not self._weights:
            return
        for value in free:
            if (
                value.dtype.is_float
                and value.name not in self.ranges
                and (own := self._gain_or_bias_range(value))
            ):
                self.ranges[value.name] = own

    def _gain_or_bias_range(self, value: Value) -> Range | None:
        """Return the range for a gain or a bias, which is broadcast over a layer's results, or else None."""
        size = math.prod(concrete_shape(value.shape, self._sizes))
        for instruction, position in self._flow.first_uses(value):
            is_broadcast = size < math.prod(concrete_shape(instruction.result.shape, self._sizes))
            if instruction.op == "layer_norm" and position:
                return _GAIN_RANGE if position == 1 else BIAS_RANGE
            if is_broadcast and instruction.op in ("add", "sub", "mul", "div"):
                return BIAS_RANGE if instruction.op in ("add", "sub") else _GAIN_RANGE
        return None

    def calibrate(self, inputs: MutableMapping[str, Array]) -> None:
        """Run the graph, and rescale each weight in `inputs` so that its product has the target magnitude."""
        if not self._weights:
            return
        values = dict(inputs)
        for instruction in self._flow.instructions:
            try:
                result = evaluate(instruction, operand_arrays(instruction, values), self._sizes)
            except GraphError:  # An index is out of range, which the run itself will report.
                return
            if weight := self._weights.get(instruction):
                wide = result.astype(np.float64)
                size = math.sqrt(np.mean(wide[np.isfinite(wide)] ** 2)) if np.isfinite(wide).any() else 0
                factor = _TARGET_RMS / self._later_factor(instruction) / size if size else 1
                # In w @ transpose(w), the factor would apply twice.
                is_squared = len(set(map(self._flow.origin, instruction.operands))) == 1
                scaled = inputs[weight.name].astype(np.float64) * (factor**0.5 if is_squared else factor)
                inputs[weight.name] = narrow(scaled, weight.dtype)
                result = narrow(wide * factor, instruction.result.dtype)
            values[instruction.result.name] = result

    def _later_factor(self, product: Instruction) -> float:
        """Return the literal that scales the product next, as for attention's scores, or else 1."""
        for instruction, _ in self._flow.first_uses(product.result):
            if instruction.op not in ("mul", "div"):
                continue
            for operand in instruction.operands:
                if isinstance(operand, Literal) and 1e-3 < abs(operand.number) < 1e3:
                    return abs(operand.number) ** (1 if instruction.op == "mul" else -1)
        return 1.0
