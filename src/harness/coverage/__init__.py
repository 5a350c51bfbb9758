"""Measures the coverage of Python, C and C++ for each case, caches it, and merges it into one report.

Start at `report.py`. Data moves through the files in this order:

    instrumentation.py   has a case's processes write coverage.py's data and the C compiler's counters
    store.py             collects those into measurements, which are cached with the case's result
    report.py            merges measurements into the `Coverage` of `model.py`, and checks `fail_under`
    python.py            does that merging for Python
    native/              does it for C and C++
    formats.py           writes LCOV and Cobertura
    pages.py             writes the HTML

`scope.py` says which files count, and `changes.py` which lines --cov-diff is about. `site/` goes on the
PYTHONPATH of measured processes.

Terms:

    arc           a pair of Python lines that ran one after the other
    counters      a .gcda file, in which a C or C++ program leaves its counts
    notes         the .gcno file that the compiler wrote for the same object, which maps counts to lines
    measurement   the raw arcs and counters of a case, or of one of its inner tests
    label         a digest of an inner test's name, which can be used in a path
"""
