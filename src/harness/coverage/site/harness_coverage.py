"""Keeps a measured Python process from losing its counts, or says that it has lost them.

A process has one tracer, so a second coverage.py stops the harness's. pytest-cov would start one, and is
turned off: the .dist-info directory beside this file makes it a pytest plug-in. Like `sitecustomize.py`, it
must import nothing of the harness.

This word keeps pytest from rewriting the module's assertions: PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import signal
import sys
from typing import Any


def warn(text: str) -> None:
    """Add a line to the warnings of the coverage report."""
    directory = os.environ["HARNESS_COVERAGE_FOLDER"]
    os.makedirs(directory, exist_ok=True)
    with open(f"{directory}/warnings", "a", errors="backslashreplace") as file:
        file.write(" ".join(text.split()) + "\n")


def guard_measurement() -> None:
    """Have any other coverage.py warn as it starts, and keep SIGTERM from interrupting ours as it saves."""
    coverage = sys.modules["coverage"]
    ours = coverage.process_startup.coverage
    start, save = coverage.Coverage.start, ours.save

    def start_with_warning(self: Any) -> None:
        if "HARNESS_COVERAGE_FOLDER" in os.environ and self is not ours:
            warn("it started its own coverage.py, and what ran under that is left out. Run it without.")
        start(self)

    def save_undisturbed() -> None:
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        try:
            save()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    coverage.Coverage.start, ours.save = start_with_warning, save_undisturbed


def pytest_load_initial_conftests(early_config: Any) -> None:
    """Do as `--no-cov`, before pytest-cov starts to measure."""
    options = early_config.known_args_namespace
    if (
        getattr(options, "cov_source", None)
        and not options.no_cov
        and "HARNESS_COVERAGE_FOLDER" in os.environ
    ):
        options.no_cov = True
        if options.cov_fail_under:
            warn("pytest-cov is off under --cov, so its threshold is not checked. Set `coverage.fail_under`.")


# This is what `pytest.hookimpl(tryfirst=True)` does, in a process that may have no pytest.
vars(pytest_load_initial_conftests)["pytest_impl"] = {"tryfirst": True}
