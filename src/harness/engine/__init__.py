"""Decides what must run, runs it on the task graph of doit, and remembers the passes."""
