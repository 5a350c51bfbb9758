"""Loads a case file, whatever its operator."""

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
# A comment, which the format's other readers pass over.
HEADER = f"# kernels recording, version {VERSION}\n"
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|#[^\n]*+)*?# kernels recording, version ([0-9]{1,9})")


@dataclass(frozen=True)
class Criterion:
    """`name` is as the file has it, such as DIFF1. A negative threshold turns it off."""

    name: str
    threshold: float
    threshold_imag: float


@dataclass(frozen=True, eq=False)
class Recording:
    """`param` is the operator's own block, and `block` the whole file."""

    path: Path
    op_name: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    param: Block = field(repr=False)
    block: Block = field(repr=False)

    @property
    def params(self) -> dict[str, Any]:
        return self.param.plain()

    def criteria(self, output: Tensor | None = None) -> list[Criterion]:
        """Those of `test_param`, or else of the newer keys at the top. An output may have its own limits."""
        block, key, limits = self.block.child("test_param"), "error_func", "error_threshold"
        if key not in block.fields:
            block, key, limits = self.block, "evaluation_criterion", "evaluation_threshold"
        names = block.all(key, str)
        if output and "thresholds" in output.block.fields:
            block, limits = output.block.child("thresholds"), "evaluation_threshold"
        real, imaginary = block.all(limits, float), block.all(f"{limits}_imag", float)
        if names[-1:] == ["DIFF4"] and len(real) == len(names) - 1:
            real.append(0)  # Its threshold means nothing, and some files leave it out.
        if len(real) < len(names):
            raise block.error(f"there are {len(names)} criteria, but {len(real)} of '{limits}'", key)
        return list(map(Criterion, names, real, [*imaginary, *real[len(imaginary) :]]))


def load(path: str | os.PathLike[str], *, strict: bool = False) -> Recording:
    """Raises `RecordError`, which gives the file and the line. If `strict`, a misspelt key is one too."""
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
    keys = [key for key in top.fields if key.endswith("_param") and key not in ("handle_param", "test_param")]
    return Recording(path, name, inputs, outputs, _merged(top, keys), top)


def _parsed(path: Path, strict: bool) -> Block:
    content = path.read_bytes()
    header = _HEADER.match(content)
    if header and int(header[1]) > VERSION:
        raise RecordError(
            f"{path}:{1 + header[0].count(10)}",
            f"this recording has version {int(header[1])}, but this release reads up to {VERSION}; "
            "upgrade fusion-harness",
        )
    top = parse(content, str(path))
    if strict:
        check_spelling(top)
    # Ours end with that block, so here even a cut between two blocks shows.
    if header and "test_param" not in top.fields:
        end = 1 + content.rstrip().count(10)
        raise RecordError(f"{path}:{end}", "the file ends before its test_param; it may have been cut short")
    return top


def _merged(top: Block, keys: Sequence[str]) -> Block:
    blocks = [block for key in keys for block in top.all(key, Block)]
    if len(blocks) == 1:
        return blocks[0]
    merged = Block("the case", top.file, top.fields["op_name"][0].line)
    for block in blocks:
        for key, fields in block.fields.items():
            merged.fields.setdefault(key, []).extend(fields)
    return merged
