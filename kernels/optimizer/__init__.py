"""Rewrites of a graph, and its division into kernels."""
