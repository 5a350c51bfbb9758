"""The rewrites from graph to graph, one to a file.

No pass may change a bit of any result. A pass with nothing to do should return the graph that it was given,
which skips the verifier. `optimizer/pipeline.py` sets their order, and CONTRIBUTING.md shows how to add one.
"""
