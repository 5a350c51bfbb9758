"""The whole pipeline: from a graph to C and Plans, and on to something that runs."""
