"""Starts coverage.py in a Python that does not have it installed.

Under --cov this directory is first on PYTHONPATH, so every Python imports this file as it starts. It loads
the harness's own copy of coverage.py. It runs in other people's interpreters, and must import nothing of the
harness.
"""

import importlib
import importlib.util
import os
import sys
from contextlib import suppress

if os.environ.get("COVERAGE_PROCESS_START") and "coverage" not in sys.modules:
    # A Python that is too old for coverage.py runs unmeasured.
    with suppress(Exception):
        spec = importlib.util.spec_from_file_location("coverage", os.environ["HARNESS_COVERAGE_PY"])
        assert spec and spec.loader
        sys.modules["coverage"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        module.process_startup()

# This file hides any other `sitecustomize`, so import that one too.
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
ours = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ImportError:
    sys.modules[__name__] = ours
