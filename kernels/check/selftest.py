"""Tests the check itself, since a pass means nothing if the check could not have failed.

This is mutation testing, applied to results. After a kernel passes on a data set, the oracle is given plainly
wrong results: zeros, the negated reference, and the reference scaled a little. It must reject each *mutation*
on at least one data set. Each input is changed too, and must move some output out of its bound. Whatever has
not been shown by the last run makes the case inconclusive.
"""

from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from kernels.check.inputs.graph_analysis import CLASSIFIERS
from kernels.check.oracle import Oracle
from kernels.check.reference.evaluation import all_values
from kernels.check.reference.rounding import narrow, widen
from kernels.ir.constants import Array
from kernels.ir.dtypes import DType
from kernels.ir.errors import GraphError
from kernels.ir.graph import Graph, Instruction, Value

# An input cancels out, as the bias of attention's keys does, if its relative effect on the exact result is
# below this.
_MAX_CANCELLED_CHANGE = 1e-11


class SelfTest:
    """Collects, over all the runs of one case, evidence that its check can fail.

    The inputs named in `exempt` need not have any effect.
    """

    def __init__(self, graph: Graph, exempt: Collection[str] = ()) -> None:
        self._graph = graph
        read = set(graph.roots)
        for instruction in reversed(graph.live_instructions()):
            if instruction.result in read and not _is_constant(instruction):
                read.update(instruction.reads)
        self._inputs_without_effect = [
            value
            for value in graph.inputs
            if value in read and value.name not in graph.constants and value.name not in exempt
        ]
        has_16_bit_floats = any(value.dtype.is_float and value.dtype.bytes == 2 for value in graph.values)
        factor = 1.25 if has_16_bit_floats else 1.01
        self._mutations: dict[str, Callable[[Array, DType], Array]] = {
            "zeros": lambda x, _: np.zeros_like(x),
            "the negated result": lambda x, dtype: narrow(
                -widen(x, dtype) if dtype.is_float else ~widen(x, dtype), dtype
            ),
            f"the result times {factor}": lambda x, dtype: (
                narrow(x.astype(np.float64) * factor, dtype) if dtype.is_float else x
            ),
        }
        self._surviving = {value: set(self._mutations) for value in graph.roots}
        # What there was data to try: inputs, outputs, and pairs of an output and a mutation.
        self._tried: set[object] = set()
        # The outputs that were not all NaN on some data set.
        self._has_numbers: set[Value] = set()

    def record(self, oracle: Oracle) -> None:
        """Try the surviving mutations, and the inputs without effect so far, on a data set that passed."""
        with np.errstate(all="ignore"):
            for output, surviving in self._surviving.items():
                self._try_mutations(oracle, output, surviving)
            if any(each.value.size for each in oracle.expected.values()):
                self._inputs_without_effect = [
                    value for value in self._inputs_without_effect if not self._has_effect(oracle, value)
                ]

    def inconclusive_reasons(self) -> list[str]:
        """Return a line for each weakness of the check that remains.

        Only what could be tried counts. An empty output, or a mutation that changes nothing, is no weakness.
        """
        lines = []
        for output, surviving in self._surviving.items():
            if passing := [
                name for name in self._mutations if name in surviving and (output, name) in self._tried
            ]:
                lines.append(f"{output.name}: {passing[0]} would pass, since rounding errors swamp it")
            elif output in self._tried and output not in self._has_numbers:
                lines.append(f"{output.name}: every expected value is NaN, so little is checked")
        without_effect = [value.name for value in self._inputs_without_effect if value in self._tried]
        return lines + [
            f"the input '{name}' has no effect on any output that the check could see"
            for name in without_effect
        ]

    def _try_mutations(self, oracle: Oracle, output: Value, surviving: set[str]) -> None:
        """Remove from `surviving` each mutation of `output` that the oracle rejects."""
        value = oracle.expected[output.name].value
        if not value.size or (output in self._has_numbers and not surviving):
            return
        self._tried.add(output)
        if not np.isnan(value).all():
            self._has_numbers.add(output)
        for name in sorted(surviving):
            wrong = self._mutations[name](value, output.dtype)
            if ((wrong != value) & (value == value)).any():
                self._tried.add((output, name))
                if oracle.judge(output.name, wrong).wrong.any():
                    surviving.remove(name)

    def _has_effect(self, oracle: Oracle, value: Value) -> bool:
        """Return whether changing an input makes some output wrong, or else the input cancels exactly."""
        array = oracle.inputs[value.name]
        if not array.size:
            return False
        self._tried.add(value)
        for changed in _variants(array, value.dtype):
            inputs = {**oracle.inputs, value.name: changed}
            try:
                results = all_values(self._graph, inputs)
            # The change sent an index out of range, which is an effect.
            except GraphError:
                return True
            if any(oracle.judge(name, results[name]).wrong.any() for name in oracle.expected):
                return True
        return value.dtype.is_float and _has_cancelled(
            oracle, {**oracle.inputs, value.name: np.zeros_like(array)}
        )


def _is_constant(instruction: Instruction) -> bool:
    """Return whether the operand's dtype alone decides the result, as for `isnan` of an integer."""
    if instruction.op == "signbit":
        return instruction.operands[0].dtype.kind in ("unsigned", "bool")
    return instruction.op in CLASSIFIERS and not instruction.operands[0].dtype.is_float


def _variants(array: Array, dtype: DType) -> Iterator[Array]:
    """Yield changed copies of an input."""
    yield np.zeros_like(array)
    yield np.ones_like(array)
    yield np.roll(array, 1)
    yield narrow(-widen(array, dtype) if dtype.is_float else ~widen(array, dtype), dtype)


def _has_cancelled(oracle: Oracle, changed: Mapping[str, Array]) -> bool:
    """Return whether the `changed` inputs alter the exact outputs, but only by the rounding errors of f64."""
    before, after = oracle.exact_outputs(oracle.inputs), oracle.exact_outputs(changed)
    pairs = [
        (before[name], after[name]) for name in before if before[name].dtype.kind == "f" and before[name].size
    ]
    shares = [_largest(new - old) / (_largest(old) or 1) for old, new in pairs]
    return bool(0 < max(shares, default=0) < _MAX_CANCELLED_CHANGE)


def _largest(array: Array) -> float:
    return float(np.fmax.reduce(np.abs(array), axis=None, initial=0))
