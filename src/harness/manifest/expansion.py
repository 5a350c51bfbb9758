"""Expand the `cases` of a manifest into `Case` objects.

Each entry of `cases` becomes one `Template` for each of its variants, by merging in this order: the file's
`defaults`, the case, the variant's `with`, and the case's own keys for that variant. Each template then
becomes one case for each combination of its matrix.

Before any of that, `check_case_count` counts the cases without making them, so that a project with too many
is rejected at once.
"""

import sys
from collections.abc import Iterator

from harness.manifest.families import bind_matrix_builds, expand_matrix_needs
from harness.manifest.matrix import iter_combinations, report_unmatched
from harness.manifest.nodes import Problems
from harness.manifest.project import unmet_condition
from harness.manifest.schema import WHEN, overridden_keys
from harness.manifest.shapes import Shape
from harness.manifest.shared import Shared
from harness.manifest.tasks import make_case, required_paths
from harness.manifest.templates import Template
from harness.manifest.typed import Converter
from harness.model import Case


def expand_template(
    template: Template, shape: Shape, shared: Shared, root: str, problems: Problems
) -> Iterator[Case]:
    """Yield a case for each combination of a template's matrix, typed and checked against `shape`."""
    context = f"case '{template.name}'"
    outer = Converter(template.scope, problems, context)
    overridden = overridden_keys(shape.schema)
    has_unmatched = any(axis.unmatched_at for axis in template.matrix.values())

    def id_with(suffix: str) -> str:
        return f"{template.suite}:{template.name}{suffix}{template.variant.suffix}"

    for combination in iter_combinations(template.matrix, outer, template.sequence):
        names = {
            **combination.values,
            **bind_matrix_builds(shared.matrix_builds, shared.names, combination.labels),
        }
        converter = Converter(template.scope.child(names), problems, context)
        when = converter.convert(template.variant.when, WHEN, "'when'", {}) if template.variant.when else {}
        keys = converter.convert(template.body, shape, "the case")
        case_id = id_with(combination.suffix)
        converter.spend(case_id, template.body)
        case = make_case(
            expand_matrix_needs(keys, shared.matrix_builds, combination.labels),
            shared.env,
            root,
            after=() if combination.previous is None else (id_with(combination.previous),),
            when_exists=required_paths(when),
            overridden=overridden,
            id=case_id,
            kind=template.kind.value,
            suite=template.suite,
            name=template.name,
            variant=template.variant_name,
            files=combination.files,
            coverage_flags=shared.coverage_flags,
            # Interned, so that the cases of a matrix share one string, which is stored and loaded once.
            places=sys.intern(converter.places()),
        )
        # A glob may match nothing if its case is skipped.
        if has_unmatched and not case.skip and not unmet_condition(root, case):
            report_unmatched(template.matrix, outer)
        yield case
