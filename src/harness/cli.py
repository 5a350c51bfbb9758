"""The entry point of the `harness` program."""

import os
import sys

from harness import bytecode


def main() -> int:
    """Run the command in `sys.argv`, and return its exit status."""
    root = bytecode.set_up_main_process(os.getcwd())
    # Imported only now, so that it loads through the bytecode cache that has just been installed.
    from harness.commands.dispatch import harness_command

    return harness_command(root, sys.argv[1:])
