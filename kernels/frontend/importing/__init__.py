"""What the importers of ONNX and Paddle models share. Start at `emitter.py`.

An importer has a converter for each op of its format, which applies IR ops through an `Emitter`. The emitter
evaluates an op at once if `folding.py` can, and otherwise adds it to `graph_builder.py`.

A tensor (`tensors.py`) is either an IR `Value`, which a run computes, or a `KnownTensor`, whose elements are
known during the import. Those elements may be symbolic sizes. That is how a model's shape computations become
a single `reshape` that works for every size.

`layers.py`, `movement.py`, `windows.py` and `resizing.py` write the ops that both formats have in IR ops.
"""
