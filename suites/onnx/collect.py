"""Saves the installed package's node tests, which take seconds to make: `collect.py OUTPUT`."""

import pickle
import sys
import warnings
from pathlib import Path

import onnx
from onnx.backend.test.case.node import collect_testcases

if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        Path(sys.argv[1]).write_bytes(pickle.dumps((onnx.__version__, collect_testcases(None))))
