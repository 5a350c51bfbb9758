"""The `harness` program."""

import os
import sys

from harness import bytecode


def main() -> int:
    root = bytecode.start_in(os.getcwd())
    from harness.commands.dispatch import harness_command

    return harness_command(root, sys.argv[1:])
