"""The ONNX exporter, which translates a graph into a model. Start at `model.py`.

`ops.py` and `shapes.py` have a rule for each op, which adds nodes through `builder.py`. A rule picks the
nearest ONNX op, and composes one only where ONNX has none, so that a runtime's own kernels are what gets
tested.
"""
