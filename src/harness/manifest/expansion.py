"""Multiplies a template out into cases, each typed and checked against its kind's schema."""

import sys
from collections.abc import Iterator

from harness.manifest.families import names_for, with_members
from harness.manifest.matrix import combinations_of, report_unmatched
from harness.manifest.nodes import Problems
from harness.manifest.project import unmet_condition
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
    kinds_own = taken_keys(shape.schema)
    has_unmatched = any(axis.unmatched_at for axis in template.matrix.values())

    def id_with(suffix: str) -> str:
        return f"{template.suite}:{template.name}{suffix}{template.variant.suffix}"

    for chosen in combinations_of(template.matrix, outer, template.sequence):
        names = {**chosen.values, **names_for(shared.families, shared.names, chosen.labels)}
        converter = Converter(template.scope.within(names), problems, within)
        when = converter.convert(template.variant.when, WHEN, "'when'", {}) if template.variant.when else {}
        keys = converter.convert(template.body, shape, "the case")
        case_id = id_with(chosen.suffix)
        converter.spend(case_id, template.body)
        case = make_case(
            with_members(keys, shared.families, chosen.labels),
            shared.env,
            root,
            after=() if chosen.previous is None else (id_with(chosen.previous),),
            when_exists=required_paths(when),
            kinds_own=kinds_own,
            id=case_id,
            kind=template.kind.value,
            suite=template.suite,
            name=template.name,
            variant=template.variant_name,
            files=chosen.files,
            coverage_flags=shared.coverage_flags,
            # One object for a whole matrix is stored, and loaded on each run, only once.
            places=sys.intern(converter.places()),
        )
        if has_unmatched and not case.skip and not unmet_condition(root, case):
            report_unmatched(template.matrix, outer)
        yield case
