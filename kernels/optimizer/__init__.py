"""Rewrites a graph, and partitions it into the groups that each become a kernel.

Start at `pipeline.py`. It runs the graph-to-graph rewrites in `passes/`, with the verifier after each, and
then one of the policies in `fusion/`. docs/compiler/fusion.md describes both for users.
"""
