"""Runs compiled kernels, on any back end. Start at `execute.py`.

A `Plan` (`plan.py`) says which kernels to launch and where each tensor lies in GM, the device's global
memory. `memory_plan.py` chooses those places, `run_memory.py` allocates the memory for one run, and a back
end's `Launcher` runs the kernels. `Executable`, `Scope` and `Session` are the public API around that.

GM has four regions: `features` for a run's inputs, outputs and intermediate values, `weights` for constants,
`variables` for a session's state, and `caller` for arrays that are used where they lie. Nothing here imports
the compiler.
"""
