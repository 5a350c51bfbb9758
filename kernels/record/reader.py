"""Loads a case file of any operator, and optionally checks it for misspelt keys.

A case file is protobuf text, named `*.prototxt`. Version 1 of our recordings looks like this:

    # kernels recording, version 1
    op_name: "graph"
    input {                                   # one block for each input, in order
      id: "x"                                 # "NULL" marks an absent input
      shape { dims: 2 }                       # with a dim_stride for each axis, unless it is dense
      layout: LAYOUT_ARRAY                    # not read
      dtype: DTYPE_FLOAT
      value_f: 1.5  value_f: -2               # or a path, or random_data: see tensors.py
    }
    output { ... }                            # like an input, but its data is optional
    graph_param { text: "x: f32[n] ..." }     # our programs' text; other operators have a NAME_param block
    handle_param { ... }                      # not read
    test_param { error_func: DIFF1  error_threshold: 0.003  baseline_device: CPU }

`error_func` repeats for each criterion, with an `error_threshold` and optionally an `error_threshold_imag`.
Newer mlu-ops files have `evaluation_criterion` and `evaluation_threshold` at the top level instead. An output
may override the limits with a block `thresholds { evaluation_threshold: ... }`.

The header is a comment, which mlu-ops' own files lack. A file of a newer version raises `RecordError`, as
does one that is malformed or truncated. Every later release must still read version 1.

Unknown keys are legal, because the format has many that a replay does not need. A typo could then silently
change a case, so a strict load rejects a key that is nearly the same as one that a replay reads.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernels.record.blocks import Block, RecordError
from kernels.record.spelling import check_spelling
from kernels.record.syntax import parse
from kernels.record.tensors import Tensor, read_tensor

SUFFIX = ".prototxt"
VERSION = 1
# The version is in a comment, so that other readers of the format ignore it.
HEADER = f"# kernels recording, version {VERSION}\n"
# The header may follow a BOM, blank lines and other comments.
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|#[^\n]*+)*?# kernels recording, version ([0-9]{1,9})")


@dataclass(frozen=True)
class Criterion:
    """An error metric, such as DIFF1, and the largest value of it that passes.

    A negative threshold turns the criterion off. `threshold_imag` is for the imaginary part of a complex
    output.
    """

    name: str
    threshold: float
    threshold_imag: float


@dataclass(frozen=True, eq=False)
class Recording:
    """A case file that has been loaded.

    `param` is the block of the operator's parameters, and `block` is the tree of the whole file.
    """

    path: Path
    op_name: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    param: Block = field(repr=False)
    block: Block = field(repr=False)

    @property
    def params(self) -> dict[str, Any]:
        """The operator's parameters as a dictionary, in which a repeated key gives a list."""
        return self.param.plain()

    def criteria(self, output: Tensor | None = None) -> list[Criterion]:
        """Return the case's criteria, with the thresholds of `output` if it has its own.

        They come from `test_param`, or else from the newer top-level keys. An imaginary threshold defaults to
        the real one.
        """
        block, key, limits = self.block.child("test_param"), "error_func", "error_threshold"
        if key not in block.fields:
            block, key, limits = self.block, "evaluation_criterion", "evaluation_threshold"
        names = block.all(key, str)
        if output and "thresholds" in output.block.fields:
            block, limits = output.block.child("thresholds"), "evaluation_threshold"
        real, imaginary = block.all(limits, float), block.all(f"{limits}_imag", float)
        if names[-1:] == ["DIFF4"] and len(real) == len(names) - 1:
            real.append(0)  # DIFF4's threshold means nothing, and some files leave it out.
        if len(real) < len(names):
            raise block.error(f"there are {len(names)} criteria, but {len(real)} of '{limits}'", key)
        return list(map(Criterion, names, real, [*imaginary, *real[len(imaginary) :]]))


def load(path: str | os.PathLike[str], *, strict: bool = False) -> Recording:
    """Load a case file, or raise `RecordError` with the file and the line of the problem.

    If `strict` is true, a key that looks misspelt is an error too.
    """
    path = Path(path)
    try:
        top = _parsed(path, strict)
        name = top.need("op_name", str)
        inputs, outputs = (
            [read_tensor(block, path.parent) for block in top.all(key, Block)] for key in ("input", "output")
        )
    except OSError as error:
        raise RecordError(str(path), f"cannot be read: {error.strerror}") from None
    except MemoryError:
        raise RecordError(str(path), "it is too large for the free memory") from None
    # A parameter block is not always named after its operator, so take all but the two general ones.
    keys = [key for key in top.fields if key.endswith("_param") and key not in ("handle_param", "test_param")]
    return Recording(path, name, inputs, outputs, _merged(top, keys), top)


def _parsed(path: Path, strict: bool) -> Block:
    """Parse a case file, and check its version and that it is complete."""
    content = path.read_bytes()
    header = _HEADER.match(content)
    if header and int(header[1]) > VERSION:
        line = 1 + header[0].count(b"\n")
        raise RecordError(
            f"{path}:{line}",
            f"this recording has version {int(header[1])}, but this release reads up to {VERSION}; "
            "upgrade fusion-harness",
        )
    top = parse(content, str(path))
    if strict:
        check_spelling(top)
    # Our recordings end with `test_param`, so this detects even a file that was cut between two blocks.
    if header and "test_param" not in top.fields:
        end = 1 + content.rstrip().count(b"\n")
        raise RecordError(f"{path}:{end}", "the file ends before its test_param; it may have been cut short")
    return top


def _merged(top: Block, keys: Sequence[str]) -> Block:
    """Return one block with the fields of all the parameter blocks that `keys` names."""
    blocks = [block for key in keys for block in top.all(key, Block)]
    if len(blocks) == 1:
        return blocks[0]
    merged = Block("the case", top.file, top.fields["op_name"][0].line)
    for block in blocks:
        for key, fields in block.fields.items():
            merged.fields.setdefault(key, []).extend(fields)
    return merged
