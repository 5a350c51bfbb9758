"""Multiplies a template out into cases, each typed and checked against its kind's schema."""

import itertools
import sys
from collections.abc import Iterator

from harness.layout import UNFIT_FOR_IDS
from harness.manifest.nodes import Node, Problems
from harness.manifest.schema import WHEN, taken_keys
from harness.manifest.shapes import Shape
from harness.manifest.shared import Shared
from harness.manifest.tasks import make_case, required_paths
from harness.manifest.templates import Template
from harness.manifest.typed import Converter
from harness.model import Case


def expand(template: Template, shape: Shape, shared: Shared, root: str, problems: Problems) -> Iterator[Case]:
    within = f"case '{template.name}'"
    outer = Converter(template.scope, problems, within)
    axes = [[_choice(node, outer) for node in nodes] for nodes in template.matrix.values()]
    labels = [[UNFIT_FOR_IDS.sub("_", _spell(node, outer)) for node in axis] for axis in axes]

    kinds_own = taken_keys(shape.schema)

    def id_at(indices: tuple[int, ...]) -> str:
        values = "".join(f"-{axis[index]}" for axis, index in zip(labels, indices, strict=True))
        return f"{template.suite}:{template.name}{values}{template.variant.suffix}"

    for indices in itertools.product(*(range(len(axis)) for axis in axes)):
        chosen = {key: axis[index] for key, axis, index in zip(template.matrix, axes, indices, strict=True)}
        converter = Converter(template.scope.within(chosen), problems, within)
        when = converter.convert(template.variant.when, WHEN, "'when'", {}) if template.variant.when else {}
        keys = converter.convert(template.body, shape, "the case")
        case_id = id_at(indices)
        converter.spend(case_id, template.body)
        yield make_case(
            keys,
            shared.env,
            root,
            after=tuple(map(id_at, _predecessor(template, indices))),
            when_exists=required_paths(when),
            kinds_own=kinds_own,
            id=case_id,
            kind=template.kind.value,
            suite=template.suite,
            name=template.name,
            variant=template.variant_name,
            coverage_flags=shared.coverage_flags,
            # One object for a whole matrix is stored, and loaded on each run, only once.
            places=sys.intern(converter.places()),
        )


def _choice(node: Node, converter: Converter) -> Node:
    # Resolved before the matrix keys come into scope, so that a key may take its values from a namesake.
    return converter.resolve(node) or node._replace(expanded=True)


def _spell(node: Node, converter: Converter) -> str:
    value = _choice(node, converter).value
    if isinstance(value, str):
        return value
    return "_".join(
        _spell(each, converter) for each in (value.values() if isinstance(value, dict) else value)
    )


def _predecessor(template: Template, indices: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    if template.sequence is not None:
        axis = list(template.matrix).index(template.sequence)
        if indices[axis]:
            yield (*indices[:axis], indices[axis] - 1, *indices[axis + 1 :])
