"""Checks a case's output against its `expect` key.

Start at `text.py`, whose `check_text` is what kinds call. `goldens.py` compares with golden files and
directories, and `context.py` carries what those checks need from the harness.

A golden is a file or directory in the project that holds the expected output. Under --update a check does not
rewrite it, but leaves a proposal, which the engine applies only if the case passes.
"""
