"""Judges a kernel with `kernels.verify`, and with the baseline: `np.allclose` on random data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

import kernels

from .arithmetic import DTYPES
from .problem import Kernel, Problem

TOLERANCES = {"float16": 1e-2, "bfloat16": 2e-2, "float32": 1e-4, "float64": 1e-7}
INTEGERS = {"i8": np.int8, "i32": np.int32, "i64": np.int64}


@dataclass(frozen=True)
class Verdict:
    """What a judge said. Only `failed` catches a wrong kernel, and only `passed` clears a right one."""

    status: Literal["passed", "failed", "inconclusive", "kernel raised", "checker raised"]
    report: str = ""

    def agrees_with(self, kernel: Kernel) -> bool:
        return self.status == ("passed" if kernel.is_right else "failed")


def by_verify(kernel: Kernel, seed: int = 0) -> Verdict:
    """Judge with `kernels.verify`. An exception from the kernel is kept apart from a failed check."""
    raised = []

    def watched(**inputs):
        try:
            with np.errstate(all="ignore"):
                return kernel.function(**inputs)
        except Exception as error:
            raised.append(error)
            raise

    try:
        kernels.verify(watched, kernel.problem.graph, [kernel.problem.sizes], "relaxed", seed=seed)
        verdict = Verdict("passed")
    except AssertionError as error:
        verdict = Verdict("inconclusive" if "inconclusive" in str(error).lower() else "failed", str(error))
    except Exception as error:
        verdict = Verdict("checker raised", repr(error))
    return Verdict("kernel raised", repr(raised[0])) if raised else verdict


def by_allclose(kernel: Kernel, seed: int = 0) -> Verdict:
    """Judge one run on random data, at the tolerance usual for the output's dtype. Integers must be equal."""
    inputs = random_inputs(kernel.problem, seed)
    (expected,) = kernels.reference(kernel.problem.graph, inputs).values()
    try:
        with np.errstate(all="ignore"):
            result = np.asarray(kernel.function(**inputs))
    except Exception as error:
        return Verdict("kernel raised", repr(error))
    # No kernel is meant to be this easy to catch, so it is the benchmark that is wrong.
    if (result.dtype, result.shape) != (expected.dtype, expected.shape):
        raise TypeError(f"{kernel.name} returns {result.dtype}{list(result.shape)}, unlike its graph")
    tolerance = TOLERANCES.get(expected.dtype.name, 0)
    close = np.allclose(result.astype(float), expected.astype(float), tolerance, tolerance, equal_nan=True)
    return Verdict("passed" if close else "failed")


def random_inputs(problem: Problem, seed: int) -> dict[str, np.ndarray]:
    """Draw standard normal floats, masks that keep 4 in 5, and integers from their whole range."""
    random = np.random.default_rng(seed)
    inputs = {}
    for value in kernels.parse(problem.graph).inputs:
        shape = tuple(size.evaluate(problem.sizes) for size in value.shape)
        dtype = {**DTYPES, **INTEGERS, "bool": np.bool_}[value.dtype.name]
        if value.name in problem.draws:
            data = problem.draws[value.name](random, shape)
        elif value.dtype.is_float:
            data = random.standard_normal(shape)
        elif value.dtype.is_integer:
            data = random.integers(value.dtype.lowest, value.dtype.highest, shape, endpoint=True)
        else:
            data = random.random(shape) < 0.8
        inputs[value.name] = data.astype(dtype)
    return inputs
