"""The slow path of loading: parses and expands the manifests that the cache does not hold."""

from collections.abc import Mapping
from functools import partial

from harness.errors import choices
from harness.manifest.catalog import Catalog
from harness.manifest.census import check_count, refuse_count
from harness.manifest.expansion import expand
from harness.manifest.globs import Globs, Matches
from harness.manifest.nodes import MOST_CASES, Node, Problems
from harness.manifest.schema import case_schema
from harness.manifest.shapes import Shape
from harness.manifest.shared import Shared
from harness.manifest.templates import templates_of
from harness.model import Case


def expand_files(
    tops: Mapping[str, Mapping[str, Node]],
    shared: Shared,
    catalog: Catalog,
    root: str,
    already: int,
    problems: Problems,
) -> dict[str, tuple[tuple[Case, ...], Matches]]:
    """Return each file's cases, and what its globs came to. `already` counts those of the other files."""
    check_count(tops.values(), shared, already, problems)
    kinds = catalog.names()
    shapes: dict[str, Shape] = {}
    expanded: dict[str, tuple[tuple[Case, ...], Matches]] = {}
    for file, top in tops.items():
        cases: list[Case] = []
        globs = Globs(root)
        for template in templates_of(top, shared, globs, problems):
            already += template.size
            if already > MOST_CASES:
                refuse_count(template.body.place, problems)
            kind = template.kind.value
            if isinstance(kind, str) and kind in kinds:
                if kind not in shapes:
                    shapes[kind] = Shape(case_schema(catalog.schema(kind)))
                template = template.without_keys_of_other_kinds(
                    shapes[kind].schema, lambda: (own.schema for own in catalog.loadable().values())
                )
                cases += expand(template, shapes[kind], shared, root, problems)
            else:
                shown = kind if isinstance(kind, str) else "?"
                problems.add(template.kind.place, f"unknown kind '{shown}'", partial(choices, shown, kinds))
        expanded[file] = tuple(cases), globs.found
    return expanded
