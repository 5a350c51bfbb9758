"""Ways to make a graph, besides its text."""
