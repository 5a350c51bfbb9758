"""The cases that `kernels conform` runs, and `project.py`, which lays them out for the harness.

`suites/backend` and `suites/ops` are links to the repository's own suites. A wheel holds copies of their
files.
"""
