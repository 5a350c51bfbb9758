"""Turns a fused group of ops into loop nests. This is the part of lowering that all back ends share.

Start at `forms.py`, which runs the steps in order:

    Group --kernel_builder.py--> Kernel --lower.py--> Nest --passes/--> Nest with allocated buffers
              (rules/, merge.py)           ^
                                        Schedule, from automatic.py or pins.py

`group.py`, `kernel.py`, `schedule.py` and `nest.py` define those four types, and `affine.py` the axes and
positions that they use. `reduction_loops.py` decides which reductions share a loop, and splits them over the
cores. `sorting.py` merges the tiles of a sort. `target.py` is what a back end implements. Sizes stay symbolic
throughout.

Terms:

- GM is global memory, which all cores share. UB is the unified buffer: one core's small, fast local memory.
- An axis is a named iteration range: `d0`, `d1`, ... for the last output's dimensions, and `r0`, `r1`, ...
  for the reduced ones.
- A tile is the block of a value that one loop iteration handles. An axis is whole if it is in UB untiled.
- A schedule says which axes are tiled, how their loops nest, and which are spread over the cores. It holds no
  numbers. Those are the tiling, which is chosen once the sizes are known (see `kernels.tiling`).
- A form is one schedule of a kernel, lowered. A binary holds a few forms, and the tiling picks one.
- A phase is one loop nest of a form. There is a barrier between phases.
- A pin is a schedule or a tiling that the user has fixed.
- A product is a reduction of two factors multiplied together: a matrix product or a convolution.
- A piece is the part of a concat's result that comes from one operand.
"""
