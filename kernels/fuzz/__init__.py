"""Generates random kernel cases, and shrinks failing ones. The loop that runs them is `cli/fuzz.py`.

Start at `random_cases.py`, which draws graphs from `random_graphs.py` within an `OpSet`; `probes.py` finds
the op set of a plug-in. `shrinker.py` simplifies a case's keys, and takes simpler graphs from
`smaller_graphs.py`. No kernel case imports this directory, so an edit here reruns none.
"""
