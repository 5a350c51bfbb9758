"""Read the `matrix` of a case or a build, and enumerate the combinations of its values.

Each matrix key is an axis, whose values come from a list or from the files that a glob matches. Each
combination becomes a task, whose id ends in the labels of its values.

A build with a matrix expands to several builds, its members. When another task names such a build, it gets
the members that match its own labels on the keys that both matrices have.
"""

import itertools
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from harness.layout import INVALID_ID_CHARACTER
from harness.manifest.converter import Converter
from harness.manifest.nodes import MAX_CASES, MAX_DEPTH, Node
from harness.manifest.schema import BUILT_IN_NAMES, MATRIX_GLOB
from harness.manifest.shared import Glob, GlobMatcher, MatrixBuilds
from harness.manifest.validation import describe_mismatch
from harness.model import BUILD_PREFIX


class Axis(NamedTuple):
    """The values of one matrix key.

    A glob that matches nothing has its first pattern as its only value, so that a skipped case still exists.
    """

    values: Sequence[Node]
    glob: Glob | None = None
    # The glob's place if it matches nothing, or else empty.
    unmatched_at: str = ""


Matrix = Mapping[str, Axis]


class Combination(NamedTuple):
    """A choice of one value for each matrix key."""

    values: Mapping[str, Node]
    # Each value as it is spelled in an id.
    labels: Mapping[str, str]
    # The values that are paths from a glob.
    files: tuple[str, ...]
    # The suffix of the combination with the previous value of the `sequence` key, if there is one.
    previous: str | None

    @property
    def suffix(self) -> str:
        """The end of the task's id, such as `-gcc-address`."""
        return "".join(f"-{label}" for label in self.labels.values())


def count_combinations(lengths: Iterable[int]) -> int:
    """Return the product of the lengths, capped just above the limit on cases."""
    product = 1
    for length in lengths:
        product = min(product * length, MAX_CASES + 1)
    return product


def matrix_size(matrix: Matrix) -> int:
    """Return the number of a matrix's combinations, capped just above the limit on cases."""
    return count_combinations(len(axis.values) for axis in matrix.values())


def read_matrix(written: Node | None, converter: Converter, globs: GlobMatcher) -> Matrix:
    """Return the axes of a `matrix` key, if there is one. An invalid axis is reported and has no values."""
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
    """Report each glob of the matrix that matches nothing."""
    for axis in matrix.values():
        if axis.glob and axis.unmatched_at:
            message = f"the glob '{', '.join(axis.glob.patterns)}' matches no file"
            converter.report(axis.unmatched_at, message, " Paths are from the project's root.")


def iter_combinations(
    matrix: Matrix, converter: Converter, sequence: str | None = None
) -> Iterator[Combination]:
    """Yield each combination, with the last key varying fastest. An empty matrix has one combination.

    `converter` has the scope around the matrix, so that a key can take its values from a value of the same
    name, as in `n: ${{ n }}`. `sequence` is the key whose values run one after another.
    """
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
    """Return the label of each value. Files whose paths give one label are told apart by a checksum."""
    texts = [_label_text(node, converter) for node in nodes]
    labels = [INVALID_ID_CHARACTER.sub("_", text) for text in texts]
    uses = Counter(labels if axis.glob else ())
    return [
        f"{label}-{zlib.crc32(os.fsencode(text)):08x}" if uses[label] > 1 else label
        for label, text in zip(labels, texts, strict=True)
    ]


def _resolve_or_keep(node: Node, converter: Converter) -> Node:
    return converter.resolve(node) or node._replace(expanded=True)


def _label_text(node: Node, converter: Converter) -> str:
    """Return a value's text, with the items of a list or a mapping joined by `_`."""
    value = _resolve_or_keep(node, converter).value
    if isinstance(value, str):
        return value
    return "_".join(
        _label_text(each, converter) for each in (value.values() if isinstance(value, dict) else value)
    )


def _matching_builds(members: Mapping[str, Mapping[str, str]], labels: Mapping[str, str]) -> list[str]:
    """Return the members whose labels equal these on every key that both have."""
    return [
        name for name, own in members.items() if all(labels.get(key, own[key]) == own[key] for key in own)
    ]


def bind_matrix_builds(
    matrix_builds: MatrixBuilds, names: Mapping[str, Node | None], labels: Mapping[str, str]
) -> dict[str, Node]:
    """Return a local `builds` name in which `builds.NAME.dir` works for a build with a matrix.

    It works where exactly one member matches these labels. If no build has a matrix, return no names.
    """
    builds = names.get("builds")
    if not (matrix_builds and builds and isinstance(builds.value, dict)):
        return {}
    entries = dict(builds.value)
    for build, members in matrix_builds.items():
        matching = _matching_builds(members, labels)
        if len(matching) == 1 and matching[0] in entries:
            own, member = entries[build].value, entries[matching[0]].value
            assert isinstance(own, dict) and isinstance(member, dict)
            entries[build] = entries[build]._replace(value=own | member)
    return {"builds": builds._replace(value=entries)}


def expand_matrix_needs(
    keys: Mapping[str, Any], matrix_builds: MatrixBuilds, labels: Mapping[str, str]
) -> Mapping[str, Any]:
    """Return a task's keys with each need of a matrix build replaced by its matching members."""
    if not matrix_builds or "needs" not in keys:
        return keys
    return {**keys, "needs": list(_expand_needs(keys["needs"], matrix_builds, labels))}


def _expand_needs(
    needs: Sequence[str], matrix_builds: MatrixBuilds, labels: Mapping[str, str]
) -> Iterator[str]:
    for need in needs:
        build, colon, target = need.removeprefix(BUILD_PREFIX).partition(":")
        if members := matrix_builds.get(build):
            # If no member matches, make up the name that it would have, to be reported as unknown.
            first = next(iter(members.values()))
            missing = build + "".join(f"-{labels.get(key, label)}" for key, label in first.items())
            yield from (
                f"{BUILD_PREFIX}{name}{colon}{target}"
                for name in _matching_builds(members, labels) or [missing]
            )
        else:
            yield need
