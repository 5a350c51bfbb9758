"""On PYTHONPATH under --cov, so that a Python which has no coverage.py of its own is measured too."""

import importlib
import importlib.util
import os
import sys
from contextlib import suppress

if os.environ.get("COVERAGE_PROCESS_START") and "coverage" not in sys.modules:
    # A Python that is too old for it runs as it would have.
    with suppress(Exception):
        spec = importlib.util.spec_from_file_location("coverage", os.environ["HARNESS_COVERAGE_PY"])
        assert spec and spec.loader
        sys.modules["coverage"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        module.process_startup()

# This file hides any other of its name.
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
ours = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ImportError:
    sys.modules[__name__] = ours
