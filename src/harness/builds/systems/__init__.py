"""Holds all that is particular to each build system, one to a file.

Start at `system.py`, which defines the interface and shows how to add a build system. `registry.py` lists
them. No code outside this directory asks which one a build uses.
"""
