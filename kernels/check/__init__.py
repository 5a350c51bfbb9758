"""The NumPy reference, test data and comparison. None of it shares arithmetic with the compiler.

Start at `examination`, which runs a kernel on the `data_sets`, has `acceptance` judge each result, and has
`sensitivity` test that check. `acceptance` uses the intervals of `bounds` and the `envelope` of `noise`.
"""
