"""Expand the manifests that are not cached."""

from collections.abc import Mapping
from functools import partial

from harness.errors import choices
from harness.manifest.catalog import KindCatalog
from harness.manifest.census import check_case_count, reject_too_many_cases
from harness.manifest.expansion import expand_template
from harness.manifest.globs import GlobMatcher, GlobMatches
from harness.manifest.nodes import MAX_CASES, Node, Problems
from harness.manifest.schema import case_schema
from harness.manifest.shapes import Shape
from harness.manifest.shared import Shared
from harness.manifest.templates import read_templates
from harness.model import Case


def expand_files(
    documents: Mapping[str, Mapping[str, Node]],
    shared: Shared,
    catalog: KindCatalog,
    root: str,
    case_count: int,
    problems: Problems,
) -> dict[str, tuple[tuple[Case, ...], GlobMatches]]:
    """Return the cases of each file, and what the globs in its matrices matched.

    `documents` holds each file's top-level keys. `case_count` is the number of cases in the project's other
    files, which count towards the limit.
    """
    check_case_count(documents.values(), shared, case_count, problems)
    kinds = catalog.names()
    shapes: dict[str, Shape] = {}
    expanded: dict[str, tuple[tuple[Case, ...], GlobMatches]] = {}
    for file, document in documents.items():
        cases: list[Case] = []
        globs = GlobMatcher(root)
        for template in read_templates(document, shared, globs, problems):
            # The early count leaves some cases out, such as those from globs.
            case_count += template.size
            if case_count > MAX_CASES:
                reject_too_many_cases(template.body.place, problems)
            kind = template.kind.value
            if isinstance(kind, str) and kind in kinds:
                if kind not in shapes:
                    shapes[kind] = Shape(case_schema(catalog.schema(kind)))
                template = template.without_keys_of_other_kinds(
                    shapes[kind].schema, lambda: (own.schema for own in catalog.loadable().values())
                )
                cases += expand_template(template, shapes[kind], shared, root, problems)
            else:
                shown = kind if isinstance(kind, str) else "?"
                problems.add(template.kind.place, f"unknown kind '{shown}'", partial(choices, shown, kinds))
        expanded[file] = tuple(cases), globs.matches
    return expanded
