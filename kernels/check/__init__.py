"""The numeric checker: decides whether a kernel computes what its graph says.

A case needs neither data nor a tolerance. The checker chooses inputs that expose faults, evaluates the graph
with NumPy, and works out how far a correct result can be from that reference. It imports only `kernels.ir`,
so it cannot share a mistake with the compiler or the simulator.

Start at `checker.py`. Each of these imports only those below it:

    verify.py      `kernels.verify`, for checking a Python function
    checker.py     the loop that runs a kernel on each data set
    selftest.py    whether the check could have failed
    compare.py     one run's results to mismatches, with `tolerance.py` and `report.py`
    oracle.py      which results are correct for given inputs
    data.py        the data sets, made by `inputs/`
    bounds/        how far a correct result can be from the reference
    reference/     the NumPy evaluation
    numerics.py    the setting that says what counts as correct

A *target* is whatever runs the graph. The *number rules* (docs/kernels/graphs.md) say what each op must give.
An *ulp* is a unit in the last place: the distance between neighbouring floats. A check is *inconclusive* if a
plainly wrong result would pass it too, and that counts as a failure.
"""
