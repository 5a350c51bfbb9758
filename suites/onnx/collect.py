"""The installed package's node tests. They take seconds to make, so they are kept for the next case."""

import os
import pickle
import warnings
from pathlib import Path

import onnx
from onnx.backend.test.case.node import collect_testcases

KEPT = Path(__file__).parents[2] / f"build/harness/kernels/onnx/tests-{onnx.__version__}.pickle"


def node_tests():
    try:
        return pickle.loads(KEPT.read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError):
        with warnings.catch_warnings(action="ignore"):
            cases = collect_testcases(None)
    KEPT.parent.mkdir(parents=True, exist_ok=True)
    draft = KEPT.with_suffix(f".{os.getpid()}")
    draft.write_bytes(pickle.dumps(cases))
    draft.replace(KEPT)
    return cases
