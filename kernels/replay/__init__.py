"""Replays case files: runs each on a target, and checks its outputs against the file's own criteria.

A case file is either one of our recordings, which contains its graph, or a call of an operator of Cambricon's
mlu-ops library, which must be translated to a graph. `record/` loads both kinds.

Start at `translation.py`, which turns a loaded file into a `ReplayCase`, with the help of the table in
`operators.py`. `runner.py` runs and checks that case. `export.py` instead converts it to a `kernel` case for
a manifest, for `kernels replay --to-yaml`.

Graphs have no complex dtypes. So a complex tensor is split into two parts, the real (0) and the imaginary
(1), and each is a value of its own. Any other tensor has only part 0.
"""
