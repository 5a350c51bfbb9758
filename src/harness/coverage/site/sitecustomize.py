"""Sets a Python process up to be measured, even one that does not have coverage.py installed.

Under --cov this directory is first on PYTHONPATH, so every Python imports this file as it starts. It runs in
other people's interpreters, and must import nothing of the harness.
"""

import importlib
import importlib.util
import os
import sys
from contextlib import suppress

# It runs none of the project's code, and outlives its parent, so it could be killed as it saves its counts.
is_resource_tracker = "multiprocessing.resource_tracker import" in " ".join(getattr(sys, "orig_argv", ()))

if os.environ.get("COVERAGE_PROCESS_START") and not is_resource_tracker:
    # A Python that is too old for coverage.py runs unmeasured.
    try:
        if "coverage" not in sys.modules:
            spec = importlib.util.spec_from_file_location("coverage", os.environ["HARNESS_COVERAGE_PY"])
            assert spec and spec.loader
            sys.modules["coverage"] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        sys.modules["coverage"].process_startup()
        importlib.import_module("harness_coverage").guard_measurement()
    except Exception as error:
        with suppress(Exception):
            importlib.import_module("harness_coverage").warn(f"{sys.executable} cannot be measured: {error}")

# This file hides any other `sitecustomize`, so import that one too. pytest must still find the directory.
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
ours = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ImportError:
    sys.modules[__name__] = ours
sys.path.append(os.path.dirname(__file__))
