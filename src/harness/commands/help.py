"""The table of commands, which `parser` defines."""

from harness.commands.parser import COMMANDS as COMMANDS
