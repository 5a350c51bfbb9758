"""The back end for this machine's processor: the target `host`.

It shares fusion, schedules and loop nests with the chips. But its instructions are vectorised C loops that
read and write tensors in place, its cores are threads, and its UB (unified buffer) is just the scratch memory
that should stay in cache.

Start at `backend.py`, which connects `compiler/` and `runtime/`. docs/compiler/host.md describes it for
users.
"""
