"""Tile lengths and core counts: what fits, what it costs, and the search for the best."""
