"""The ONNX importer, which translates a model into a graph. `export/` goes the other way.

Start at `importer.py`, or at `ops/__init__.py` to add an op. `load.py` is the entry point. It reads the model
with `model.py`, and `importer.py` then declares the inputs (`inputs.py`) and visits each node, in the order
that `structure.py` finds:

- `schemas.py` checks the node against ONNX's definition of its op.
- A converter in `ops/` reads the node through `node.py`, and applies IR ops with `../importing/`.

This file and `load.py` must load without onnx or NumPy: onnx is an optional dependency, and the
harness imports `load.py` on every run.
"""
