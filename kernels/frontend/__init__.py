"""The front ends, which make a graph from something other than its text form.

`builder.py` is `kernels.Builder`, the Python API, and `onnx/` imports ONNX models. Both depend only on `ir/`,
which has the parser for the text form.

The harness imports this file on every run, so it must not import NumPy or onnx.
"""
