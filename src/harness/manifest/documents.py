"""The slow path of loading: parses and expands the manifests that the cache does not hold."""

from collections.abc import Mapping
from functools import partial

from harness.errors import choices
from harness.manifest import reader
from harness.manifest.catalog import Catalog
from harness.manifest.census import check_count, refuse_count
from harness.manifest.expansion import expand
from harness.manifest.globs import Globs, Matches
from harness.manifest.nodes import MOST_CASES, Node, Problems
from harness.manifest.schema import FILE_KEYS, VERSION, case_schema
from harness.manifest.shapes import Shape
from harness.manifest.shared import Shared
from harness.manifest.templates import templates_of
from harness.model import Case


def parse(file: str, content: bytes, problems: Problems) -> dict[str, Node]:
    """The known top-level keys of a manifest."""
    document = reader.read(file, content, problems)
    if document is None:
        return {}
    if not isinstance(document.value, dict):
        problems.add(document.place, "a manifest must be a mapping", " It starts with keys such as `suite:`.")
        return {}
    version = document.value.get("version")
    if version and version.value != str(VERSION):
        advice = f" This harness reads version {VERSION}: a higher one needs a newer harness."
        shown = version.value if isinstance(version.value, str) else "?"
        problems.add(version.place, f"unsupported manifest version {shown}", advice)
        problems.knows_all_names = False
        return {}
    for key, node in document.value.items():
        if key not in FILE_KEYS:
            problems.add(node.key_place, f"unknown key '{key}'", partial(choices, key, FILE_KEYS))
    return {key: node for key, node in document.value.items() if key in FILE_KEYS}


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
