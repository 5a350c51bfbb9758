"""The passes from `Nest` to `Nest` that the back ends share.

Each back end's `run_passes` chooses the passes and their order. `join.py` combines ops into larger
instructions. `buffer_allocation.py` runs last, and maps buffers to UB (a core's local memory) by the live
ranges that `liveness.py` finds. A pass reads a device's figures, and never its name.
"""
