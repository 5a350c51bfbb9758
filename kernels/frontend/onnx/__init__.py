"""The ONNX importer, which translates a model into a graph. `export/` goes the other way.

Start at `importer.py`, or at `ops/__init__.py` to add an op. `load.py` is the entry point. It reads the model
with `model.py`, and `importer.py` then declares the inputs (`inputs.py`) and visits each node, in the order
that `structure.py` finds:

- `schemas.py` checks the node against ONNX's definition of its op.
- A converter in `ops/` reads the node through `node.py`, and applies IR ops through `emitter.py`.
- The emitter evaluates an op at once if `folding.py` can, and otherwise adds it to `graph_builder.py`.

A tensor (`tensors.py`) is either an IR `Value`, which a run computes, or a `KnownTensor`, whose elements are
known during the import. Those elements may be symbolic sizes. That is how a model's Shape, Gather, Concat and
Reshape nodes become a single `reshape` that works for every size.

This file, `load.py` and `errors.py` must load without onnx or NumPy: onnx is an optional dependency, and the
harness imports `load.py` on every run.
"""
