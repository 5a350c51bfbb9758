"""Rewrites of a graph, one to a file. None changes a result, and one with nothing to do returns its graph."""
