"""The two kinds of case that this package plugs into the harness. Start at `kernel.py`.

The harness's main process imports `kernel.py`, `replay.py`, `schema.py` and `requirements.py` on every run,
so they import neither NumPy nor the compiler. `stages.py` runs in a worker.
"""
