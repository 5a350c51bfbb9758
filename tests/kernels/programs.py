"""Skips a test that needs a program which this machine lacks."""

import os
import shutil

import pytest


def needs_programs(*names):
    """CI installs them all, and sets REQUIRE_PROGRAMS so that no such test is lost there."""
    for name in (name for name in names if not shutil.which(name)):
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(f"needs {name}")
