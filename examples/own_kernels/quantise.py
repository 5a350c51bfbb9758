"""A kernel that is a command: it quantises each row to i8, with a scale of its own."""

import os
from pathlib import Path

import numpy as np

incoming, outgoing = Path(os.environ["KERNELS_IN"]), Path(os.environ["KERNELS_OUT"])
x = np.load(incoming / "x.npy")
scale = np.maximum(np.abs(x).max(axis=1, keepdims=True), np.float32(1e-6)) / np.float32(127)
np.save(outgoing / "scale.npy", scale)
np.save(outgoing / "q.npy", np.rint(x / scale).astype(np.int8))
