"""The simulated chips' part of the compiler. `../backend.py` shows the order in which it is called.

- `legalize.py` rewrites the ops and the instruction ranks that a chip lacks.
- `schedules.py` makes the scheduling choices that are particular to chips.
- `layouts.py` lays tiles out in UB (a core's local memory), and copies them from and to GM (global memory).
- `spill.py` keeps a loop nest within the chip's queues.
- `printer.py` prints the result as C.
- `tiler.py` searches for a tiling once the sizes are known, with the cycles that `cost_model.py` predicts.
"""
