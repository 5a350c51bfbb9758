"""The front ends, which make a graph from something other than its text form.

`builder.py` is `kernels.Builder`, the Python API. `onnx/` and `paddle/` import models, with what they share
in `importing/`. They depend only on `ir/`, which has the parser for the text form.

The harness imports this file on every run, so it must not import NumPy or onnx.
"""
