"""Cases in the protobuf text of mlu-ops' `gen_case`: reading them, and recording calls as them."""

from kernels.record.blocks import RecordError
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
