"""The `kernels` command. Start at `main.py`, which parses the arguments.

Each subcommand is the function of that name in the file of that name. `lookup.py` finds the cases that a
command line means, and `case_text.py` prints a case as YAML.
"""
