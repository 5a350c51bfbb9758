"""Decides how a command ends: turns errors, signals and a run's results into an exit status."""

import errno
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from harness.errors import HarnessError

# docs/commands.md promises these.
SUCCESS = 0
FAILURE = 1
BAD_USAGE = 2
INTERRUPTED = 130


def run_reporting_errors(command: Callable[[], int]) -> int:
    """Call a command and return its exit status, with a message and no traceback for an expected error.

    This is the one place where a `HarnessError`, an `OSError` or Ctrl-C becomes a message.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = command()
        sys.stdout.flush()
    except HarnessError as error:
        print(error, file=sys.stderr)
        return BAD_USAGE
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output again as it exits, which would fail the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILURE
    except UnicodeEncodeError as error:
        print(f"{error.object!a} cannot be a path in this locale. Set PYTHONUTF8=1.", file=sys.stderr)
        return BAD_USAGE
    except OSError as error:
        with suppress(OSError):  # Standard error may itself be on the full disk.
            print(_describe_os_error(error), file=sys.stderr)
        return FAILURE
    return status


def _describe_os_error(error: OSError) -> str:
    if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"the harness cannot go on: {error}"
    what = f"cannot write {error.filename or 'its output'}: {error.strerror}"
    return f"the disk is full, so the harness {what}. Free some space, and run again."
