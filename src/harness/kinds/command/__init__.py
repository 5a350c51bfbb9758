"""The `command` kind, which runs one program or shell script. Command builds run through it too.

Start at `kind.py`. It imports `expected_files.py` only for a case with `expect.files`, and `pipefail.py` only
for a script with a `|` in it.
"""
