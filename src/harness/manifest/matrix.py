"""Reads the `matrix` of a case or a build, and multiplies it out."""

import itertools
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from harness.layout import UNFIT_FOR_IDS
from harness.manifest.globs import Glob, GlobMatcher
from harness.manifest.nodes import MAX_CASES, MAX_DEPTH, Node
from harness.manifest.schema import BUILT_IN_NAMES, MATRIX_GLOB
from harness.manifest.shapes import describe_mismatch
from harness.manifest.typed import Converter


class Axis(NamedTuple):
    """The values of one matrix key. A glob that matches nothing has its pattern for its one value."""

    values: Sequence[Node]
    glob: Glob | None = None
    # Where it was written, if it is a glob that matches nothing.
    unmatched_at: str = ""


Matrix = Mapping[str, Axis]


class Combination(NamedTuple):
    values: Mapping[str, Node]
    # Each value as it is spelled in an id.
    labels: Mapping[str, str]
    # The values that are paths from a glob.
    files: tuple[str, ...]
    # The suffix of the combination that has the previous value of the `sequence` key, if there is one.
    previous: str | None

    @property
    def suffix(self) -> str:
        return "".join(f"-{label}" for label in self.labels.values())


def count_combinations(lengths: Iterable[int]) -> int:
    """Return their product, or just over the limit of cases if it is more."""
    product = 1
    for length in lengths:
        product = min(product * length, MAX_CASES + 1)
    return product


def matrix_size(matrix: Matrix) -> int:
    return count_combinations(len(axis.values) for axis in matrix.values())


def read_matrix(written: Node | None, converter: Converter, globs: GlobMatcher) -> Matrix:
    """A key with a mistake is reported, and has no values."""
    matrix = {}
    for key, listed in converter.mapping(written and converter.resolve(written), "'matrix'").items():
        node = converter.resolve(listed)
        matrix[key] = Axis(node.value if node and isinstance(node.value, list) else [])
        if key in BUILT_IN_NAMES:
            converter.report(
                listed.key_place, f"the matrix key '{key}' is a built-in name", " Choose another."
            )
        elif node and isinstance(node.value, dict):
            matrix[key] = _glob_axis(key, node, converter, globs)
        elif node and not isinstance(node.value, list):
            message, advice = describe_mismatch(node, {"array"})
            advice = f' Write {{glob: "{node.value}"}}.' if "*" in node.value else advice
            converter.report(listed.key_place, f"the matrix key '{key}' must be {message}", advice)
        elif node and not node.value:
            converter.report(listed.key_place, f"the matrix key '{key}' has an empty list")
    return matrix


def _glob_axis(key: str, node: Node, converter: Converter, globs: GlobMatcher) -> Axis:
    keys = converter.convert(node, MATRIX_GLOB, f"the matrix key '{key}'", {})
    written = (keys.get(name, ()) for name in ("glob", "exclude"))
    glob = Glob(*((each,) if isinstance(each, str) else tuple(each) for each in written))
    if any(pattern.count("/") > MAX_DEPTH for pattern in (*glob.patterns, *glob.excluded)):
        converter.report(node.place, f"the path is over the limit of {MAX_DEPTH} levels")
        return Axis([])
    paths = globs.paths(glob)
    values = [Node(path, node.file, node.line, expanded=True) for path in paths or glob.patterns[:1]]
    return Axis(values, glob, "" if paths else node.place)


def report_unmatched(matrix: Matrix, converter: Converter) -> None:
    for axis in matrix.values():
        if axis.glob and axis.unmatched_at:
            message = f"the glob '{', '.join(axis.glob.patterns)}' matches no file"
            converter.report(axis.unmatched_at, message, " Paths are from the project's root.")


def iter_combinations(
    matrix: Matrix, converter: Converter, sequence: str | None = None
) -> Iterator[Combination]:
    """`converter` is of the scope around the matrix, so that a key may take its values from a namesake."""
    axes = [[_resolve_or_keep(node, converter) for node in axis.values] for axis in matrix.values()]
    labels = [_labels(nodes, axis, converter) for nodes, axis in zip(axes, matrix.values(), strict=True)]
    globbed = [key for key, axis in matrix.items() if axis.glob]
    sequence_axis = list(matrix).index(sequence) if sequence else None
    for indices in itertools.product(*(range(len(axis)) for axis in axes)):
        values = {key: axis[index] for key, axis, index in zip(matrix, axes, indices, strict=True)}
        own = {key: axis[index] for key, axis, index in zip(matrix, labels, indices, strict=True)}
        combination = Combination(values, own, tuple(str(values[key].value) for key in globbed), None)
        if sequence and sequence_axis is not None and indices[sequence_axis]:
            before = combination._replace(
                labels=own | {sequence: labels[sequence_axis][indices[sequence_axis] - 1]}
            )
            combination = combination._replace(previous=before.suffix)
        yield combination


def _labels(nodes: Sequence[Node], axis: Axis, converter: Converter) -> list[str]:
    """Files whose paths come to one label are told apart by a checksum."""
    texts = [_label_text(node, converter) for node in nodes]
    labels = [UNFIT_FOR_IDS.sub("_", text) for text in texts]
    uses = Counter(labels if axis.glob else ())
    return [
        f"{label}-{zlib.crc32(os.fsencode(text)):08x}" if uses[label] > 1 else label
        for label, text in zip(labels, texts, strict=True)
    ]


def _resolve_or_keep(node: Node, converter: Converter) -> Node:
    return converter.resolve(node) or node._replace(expanded=True)


def _label_text(node: Node, converter: Converter) -> str:
    value = _resolve_or_keep(node, converter).value
    if isinstance(value, str):
        return value
    return "_".join(
        _label_text(each, converter) for each in (value.values() if isinstance(value, dict) else value)
    )
