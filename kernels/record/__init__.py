"""Records calls as case files, and loads those files again.

A case file holds one call of an operator or a program: its inputs, outputs, parameters and pass criteria. The
format is the protobuf text (prototxt) of Cambricon's mlu-ops, which calls the feature `gen_case`. Start at
`reader.py`, which describes the format. docs/kernels/recording.md is the user's guide.

- Reading: `prototxt.py` parses the text into a tree of blocks, and `reader.py` makes a `Recording` of it,
  with a `Tensor` (`tensors.py`) for each input and output.
- Writing: `settings.py` decides whether a call is recorded, `recorder.py` is the API for a user's own
  operator, and `writer.py` makes the files.
- Both use `elements.py` for the format's element types, and `recipes.py` for recipes. A recipe is a seed and
  a distribution that stand in for a tensor's real data.

This package knows only arrays and text. `runtime/` records compiled programs with it, and `replay/` runs the
cases that it loads.
"""

from kernels.record.prototxt import RecordError
from kernels.record.reader import Criterion, Recording, load
from kernels.record.recorder import Case, case
from kernels.record.settings import RecordingWarning, recording
from kernels.record.tensors import Tensor

__all__ = [
    "Case",
    "Criterion",
    "RecordError",
    "Recording",
    "RecordingWarning",
    "Tensor",
    "case",
    "load",
    "recording",
]
