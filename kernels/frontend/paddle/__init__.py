"""The importer of Paddle's inference models. It needs no part of Paddle.

Start at `importer.py`, or at `ops/__init__.py` to add an op. A model is two files:

- The program is a `.json` file (`pir.py`), or before Paddle 3 a `.pdmodel` (`program_desc.py`). Both are read
  into the `Program` of `program.py`, in which ops have their Paddle 3 names.
- The parameters are in a `.pdiparams` file beside it (`parameters.py`).

The harness imports this file and `files.py` on every run, so they must not import NumPy or protobuf.
"""
