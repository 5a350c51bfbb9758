"""Groups labelled kernels by the graph that they claim to compute, and graphs by family."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


@dataclass(frozen=True, eq=False)
class Problem:
    """A graph at given sizes. `draws` gives `allclose` its data for inputs that are not standard normal."""

    family: str
    name: str
    graph: str
    sizes: Mapping[str, int]
    draws: Mapping[str, Draw]
    kernels: list["Kernel"] = field(default_factory=list, repr=False)

    def right(self, name: str, function: Callable, **options) -> None:
        """Add a right kernel: `function` with these options."""
        self._add(name, partial(function, **options), is_right=True)

    def wrong(self, name: str, function: Callable, **options) -> None:
        """Add a wrong kernel: `function` with these options."""
        self._add(name, partial(function, **options), is_right=False)

    def _add(self, name: str, function: Callable, is_right: bool) -> None:
        self.kernels.append(Kernel(f"{self.family}: {self.name}: {name}", self, function, is_right))


@dataclass(frozen=True)
class Kernel:
    """A function of the graph's inputs, and whether it computes the graph."""

    name: str
    problem: Problem
    function: Callable
    is_right: bool


@dataclass(frozen=True)
class Family:
    """The problems of one row of the table."""

    name: str
    problems: list[Problem] = field(default_factory=list)

    def problem(
        self, name: str, graph: str, draws: Mapping[str, Draw] | None = None, **sizes: int
    ) -> Problem:
        """Add a problem and return it."""
        self.problems.append(Problem(self.name, name, graph, sizes, draws or {}))
        return self.problems[-1]


def weights(fan_in: int) -> Draw:
    """Draw normal values, scaled so that a product keeps its operand's size."""
    return lambda random, shape: random.standard_normal(shape) / np.sqrt(fan_in)


def integers(low: int, high: int) -> Draw:
    """Draw integers from `low` to `high`, both included."""
    return lambda random, shape: random.integers(low, high, shape, endpoint=True)


def uniform(low: float, high: float) -> Draw:
    """Draw floats evenly from a range."""
    return lambda random, shape: random.uniform(low, high, shape)
