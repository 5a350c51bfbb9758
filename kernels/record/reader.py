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
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernels.record.prototxt import VALUE_KEYS, Block, RecordError, parse
from kernels.record.tensors import Tensor, read_tensor

SUFFIX = ".prototxt"
VERSION = 1
# The version is in a comment, so that other readers of the format ignore it.
HEADER = f"# kernels recording, version {VERSION}\n"
# The header may follow a BOM, blank lines and other comments.
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|#[^\n]*+)*?# kernels recording, version ([0-9]{1,9})")

_PARAM_SUFFIX = "_param"
_THRESHOLD_KEYS = ("evaluation_threshold", "evaluation_threshold_imag")
_DISTRIBUTION_KEYS = ("lower_bound", "upper_bound", "mu", "sigma")
# The keys that a replay reads at the top level, and in an `input` or `output` block.
_TOP_LEVEL_KEYS = (
    "op_name",
    "input",
    "output",
    "test_param",
    "graph_param",
    "evaluation_criterion",
    *_THRESHOLD_KEYS,
)
_TENSOR_KEYS = (
    *("id", "shape", "dtype", "position", "scale", "offset", "path", "random_data", "thresholds"),
    *sorted(VALUE_KEYS),
)
# The keys that a replay reads in each kind of block. An operator's parameters are checked in `replay/`.
_KEYS_BY_BLOCK = {
    "input": _TENSOR_KEYS,
    "output": _TENSOR_KEYS,
    "shape": ("dims", "dim_stride"),
    "random_data": (
        "seed",
        "distribution",
        *_DISTRIBUTION_KEYS,
        *(f"{key}_double" for key in _DISTRIBUTION_KEYS),
    ),
    "thresholds": _THRESHOLD_KEYS,
    "test_param": ("error_func", "error_threshold", "error_threshold_imag"),
}
# Keys that are too far from the right one to be typos, but that a user might guess.
_GUESSES = {("shape", "stride"): "dim_stride", ("shape", "strides"): "dim_stride"}
# A longer key is matched within two edits. For a short one, that would match unrelated keys.
_MAX_SHORT_KEY_LENGTH = 6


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
        return self.param.to_dict()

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
        top = _parse_file(path, strict)
        name = top.require("op_name", str)
        inputs, outputs = (
            [read_tensor(block, path.parent) for block in top.all(key, Block)] for key in ("input", "output")
        )
    except OSError as error:
        raise RecordError(str(path), f"cannot be read: {error.strerror}") from None
    except MemoryError:
        raise RecordError(str(path), "it is too large for the free memory") from None
    # A parameter block is not always named after its operator, so take all but the two general ones.
    keys = [key for key in top.fields if key.endswith("_param") and key not in ("handle_param", "test_param")]
    return Recording(path, name, inputs, outputs, _merge_param_blocks(top, keys), top)


def _parse_file(path: Path, strict: bool) -> Block:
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


def _merge_param_blocks(top: Block, keys: Sequence[str]) -> Block:
    """Return one block with the fields of all the parameter blocks that `keys` names."""
    blocks = [block for key in keys for block in top.all(key, Block)]
    if len(blocks) == 1:
        return blocks[0]
    merged = Block("the case", top.file, top.fields["op_name"][0].line)
    for block in blocks:
        for key, fields in block.fields.items():
            merged.fields.setdefault(key, []).extend(fields)
    return merged


def check_spelling(top: Block) -> None:
    """Raise `RecordError` for the first key in the file that is nearly one that a replay reads."""
    names = [str(value) for value, _ in top.fields.get("op_name", ()) if isinstance(value, str)]
    own = [f"{stem}{_PARAM_SUFFIX}" for name in names[:1] for stem in (name, name.replace("_", ""))]
    if misses := list(_find_typos(top, [*_TOP_LEVEL_KEYS, *own])):
        block, key, meant = min(misses, key=lambda miss: miss[0].fields[miss[1]][0].line)
        raise block.error(f"unknown key '{key}' in {block.name}. Did you mean '{meant}'?", key)


def _find_typos(block: Block, read: Sequence[str]) -> Iterator[tuple[Block, str, str]]:
    """Yield the block, the key and the intended key for each likely typo in and below `block`."""
    for key, fields in block.fields.items():
        if key not in read:
            if fields and (meant := _intended_key(key, read) or _GUESSES.get((block.name, key))):
                yield block, key, meant
        elif key in _KEYS_BY_BLOCK:
            for child in (value for value, _ in fields if isinstance(value, Block)):
                yield from _find_typos(child, _KEYS_BY_BLOCK[key])


def _intended_key(key: str, read: Sequence[str]) -> str:
    """Return the known key that `key` is probably a typo of, or "". Case is ignored."""
    if key.endswith(_PARAM_SUFFIX):
        # Any NAME_param block is read as the operator's, so a typo matters only in these two.
        known = [each for each in ("test_param", "graph_param") if each in read]
        return next((each for each in known if _within_edits(key.lower(), each, 1)), "")
    for edits in (0, 1, 2):
        for each in read:
            if (edits < 2 or len(each) > _MAX_SHORT_KEY_LENGTH) and _within_edits(key.lower(), each, edits):
                return each
    return ""


def _within_edits(a: str, b: str, edits: int) -> bool:
    """Return whether at most `edits` edits turn `a` into `b`.

    An edit inserts, deletes or changes a character, or swaps two adjacent ones.
    """
    if a == b or not edits or abs(len(a) - len(b)) > edits:
        return a == b
    same = next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    mended = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), (a[1:2] + a[:1] + a[2:], b)]
    return any(_within_edits(x, y, edits - 1) for x, y in mended)
