"""The host's part of the compiler.

`lowering.py` adapts the shared lowering, `printer.py` prints the loop nests as C, and `tiler.py` chooses tile
lengths and threads once the sizes are known.
"""
