"""Works out how far a correct result can be from the reference, by two methods.

*Interval arithmetic* gives the worst case. It never rejects a correct result, and is tight for a few ops, but
says nothing about a deep graph. Start at `propagation.py`.

    interval.py                 the `Interval` type
    elementwise_intervals.py    elementwise ops, monotonic or not
    reduction_intervals.py      sums in any order, and the other reductions
    sorting_intervals.py        sorts
    movement_intervals.py       ops that move elements, by indices that may be uncertain
    thresholds.py               limits for a recorded case, from the intervals' widths

*Stochastic arithmetic* gives the likely case. The graph is evaluated several times with random errors like a
real target's, and the spread of those *samples* is the *noise*. That stays tight at any depth, but is
statistical and slower. Start at `noise_bound.py`, which judges a result by the samples.

    stochastic.py      one evaluation, exact or with errors
    error_model.py     which errors each op may make
    sum_errors.py      how large those of a sum are
    perturbation.py    their random values

Both methods take the accuracy of functions from `function_errors.py`. `undefined.py` finds the elements that
have no bound at all. The oracle, one directory up, decides which method applies.
"""

from kernels.check.bounds.propagation import Expected, expect_outputs

__all__ = ["Expected", "expect_outputs"]
