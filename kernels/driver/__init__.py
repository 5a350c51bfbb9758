"""Runs the stages of the compiler in order, for any target. Start at `api.py`.

`program.py` turns a graph into C, once for all sizes. `planning.py` turns that and one set of sizes into a
`Plan` for the runtime. `describe.py` prints those stages, `onnx_backend.py` offers them through ONNX's
interface, and `testing/` takes a kernel case through them to a verdict.
"""
