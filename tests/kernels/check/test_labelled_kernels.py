"""The checker agrees with the labels of the benchmark's kernels, but for the slow, deep ones."""

import pytest

from benchmarks.checker import all_kernels
from benchmarks.checker.judges import by_verify

KERNELS = [each for each in all_kernels() if each.problem.family != "deep"]


@pytest.mark.slow
@pytest.mark.parametrize("family", sorted({each.problem.family for each in KERNELS}))
def test_wrong_kernels_fail_and_right_ones_pass(family):
    kernels = [each for each in KERNELS if each.problem.family == family]
    assert [each.name for each in kernels if not by_verify(each).agrees_with(each)] == []
