"""Expand the `cases` of a manifest into `Case` objects.

Each entry of `cases` becomes one `Template` for each of its variants, by merging in this order: the file's
`defaults`, the case, the variant's `with`, and the case's own keys for that variant. Each template then
becomes one case for each combination of its matrix.

Before any of that, `check_case_count` counts the cases without making them, so that a project with too many
is rejected at once.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, NoReturn

from harness.errors import suggestion_or_list
from harness.manifest.converter import Converter
from harness.manifest.matrix import (
    Matrix,
    bind_matrix_builds,
    count_combinations,
    expand_matrix_needs,
    iter_combinations,
    matrix_size,
    read_matrix,
    report_unmatched,
)
from harness.manifest.nodes import MAX_CASES, Node, Problems
from harness.manifest.project import unmet_condition
from harness.manifest.references import Scope, literal
from harness.manifest.schema import FILE_KEYS, TEXT, TEXTS, WHEN, case_schema, overridden_keys
from harness.manifest.shared import GlobMatcher, GlobMatches, KindCatalog, Shared, Variant
from harness.manifest.tasks import check_name, check_suite, make_case, required_paths
from harness.manifest.validation import Shape
from harness.model import Case, Schema

_NO_VARIANT = Variant("", None, None)

# The number of values of each matrix key.
_Lengths = dict[str, int]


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
        for template in _read_templates(document, shared, globs, problems):
            # The early count leaves some cases out, such as those from globs.
            case_count += template.size
            if case_count > MAX_CASES:
                _reject_too_many_cases(template.body.place, problems)
            kind = template.kind.value
            if isinstance(kind, str) and kind in kinds:
                if kind not in shapes:
                    shapes[kind] = Shape(case_schema(catalog.schema(kind)))
                template = template.without_keys_of_other_kinds(
                    shapes[kind].schema, lambda: (own.schema for own in catalog.loadable().values())
                )
                cases += _expand_template(template, shapes[kind], shared, root, problems)
            else:
                shown = kind if isinstance(kind, str) else "?"
                problems.add(
                    template.kind.place, f"unknown kind '{shown}'", partial(suggestion_or_list, shown, kinds)
                )
        expanded[file] = tuple(cases), globs.matches
    return expanded


@dataclass(frozen=True)
class Template:
    """A case in one variant, with its keys merged but its matrix not yet multiplied out."""

    suite: str
    name: str
    variant_name: str
    variant: Variant
    kind: Node
    # The merged keys, without `kind`, `matrix`, `sequence` and `variants`.
    body: Node
    matrix: Matrix
    sequence: str | None
    scope: Scope
    # The keys that only the variant's `with` gives.
    variant_only_keys: frozenset[str]

    @property
    def size(self) -> int:
        """The number of cases that it expands to."""
        return matrix_size(self.matrix)

    def without_keys_of_other_kinds(self, own: Schema, others: Callable[[], Iterable[Schema]]) -> "Template":
        """Return the template without the variant's keys that belong only to other kinds.

        This lets one variant serve cases of several kinds. A key that no kind has stays, and is reported
        later. `others` loads every kind, so it is called only if the variant has a key that `own` lacks.
        """
        unknown = self.variant_only_keys - own["properties"].keys()
        if not unknown or not isinstance(self.body.value, dict):
            return self
        unknown &= {key for other in others() for key in other.get("properties", ())}
        keys = {key: node for key, node in self.body.value.items() if key not in unknown}
        return replace(self, body=self.body._replace(value=keys))


def _read_templates(
    document: Mapping[str, Node], shared: Shared, globs: GlobMatcher, problems: Problems
) -> Iterator[Template]:
    """Yield a template for each variant of each case, given the top-level keys of one manifest."""
    scope = Scope(shared.names)
    converter = Converter(scope, problems)
    cases = converter.mapping(document.get("cases"), "'cases'")
    defaults = converter.mapping(document.get("defaults"), "'defaults'")
    if not cases:
        return
    if "suite" not in document:
        problems.add(
            document["cases"].key_place, "these cases have no suite", " Add `suite: NAME` to the file."
        )
        return
    suite = converter.convert(document["suite"], FILE_KEYS["suite"], "'suite'", "?")
    check_suite(suite, document["suite"].place, problems)
    if "kind" in document:
        defaults = {"kind": document["kind"]} | defaults
    for name, node in cases.items():
        check_name(name, node.key_place, problems)
        yield from _case_templates(suite, name, node, defaults, shared, scope, globs, problems)


def _case_templates(
    suite: str,
    name: str,
    node: Node,
    defaults: dict[str, Node],
    shared: Shared,
    outer: Scope,
    globs: GlobMatcher,
    problems: Problems,
) -> Iterator[Template]:
    context = f"case '{name}'"
    scope = outer.child({"name": literal(name)})
    converter = Converter(scope, problems, context)
    written = _merge(defaults, converter.mapping(node, "a case"), converter)
    for variant_name, (at, overrides) in _read_variants(written.pop("variants", None), converter).items():
        if variant_name and variant_name not in shared.variants:
            advice = partial(suggestion_or_list, variant_name, shared.variants)
            problems.add_unknown_name(at.key_place, f"unknown variant '{variant_name}'", advice, context)
            continue
        variant = shared.variants.get(variant_name, _NO_VARIANT)
        keys = _merge(written, converter.mapping(variant.overlay, "'with'"), converter)
        keys = _merge(keys, overrides, converter)
        if "variants" in keys:
            converter.report(keys.pop("variants").key_place, "a variant cannot have 'variants'")
        if "kind" not in keys:
            converter.report(node.key_place, "missing key 'kind'", " Set it on the case or for the file.")
            continue
        variant_scope = scope.child({"suffix": literal(variant.suffix)})
        own = Converter(variant_scope, problems, context)
        matrix = read_matrix(keys.pop("matrix", None), own, globs)
        sequence = _read_sequence(keys.pop("sequence", None), matrix, own)
        if kind := own.resolve(keys.pop("kind")):
            body = Node(keys, node.file, node.key_line)
            variant_only_keys = frozenset(keys.keys() - written.keys() - overrides.keys())
            yield Template(
                suite=variant.suite or suite,
                name=name,
                variant_name=variant_name,
                variant=variant,
                kind=kind,
                body=body,
                matrix=matrix,
                sequence=sequence,
                scope=variant_scope,
                variant_only_keys=variant_only_keys,
            )


def _merge(base: dict[str, Node], overlay: dict[str, Node], converter: Converter) -> dict[str, Node]:
    """Merge two mappings recursively. Where two values are not both mappings, the overlay's wins.

    A reference that stands for a mapping merges like one.
    """
    merged = base | overlay
    for key in base.keys() & overlay.keys():
        lower, upper = converter.peek(base[key]), converter.peek(overlay[key])
        if isinstance(lower.value, dict) and isinstance(upper.value, dict):
            merged[key] = upper._replace(value=_merge(lower.value, upper.value, converter), expanded=False)
    return merged


def _read_variants(written: Node | None, converter: Converter) -> dict[str, tuple[Node, dict[str, Node]]]:
    """Return the variants that a case lists, each with a node that locates it and the case's keys for it.

    A case without `variants` has one, whose name is empty.
    """
    if written is None:
        return {"": (Node(""), {})}
    node = converter.resolve(written)
    if node is None:
        return {}
    if not node.value:
        converter.report(node.place, "'variants' must not be empty", " Leave it out to run the case once.")
        return {}
    if isinstance(node.value, dict):
        return {
            name: (keys, converter.mapping(keys, f"variant '{name}'")) for name, keys in node.value.items()
        }
    names = converter.convert(node, TEXTS, "'variants'", [])
    if len(set(names)) < len(names):
        converter.report(node.place, "'variants' names a variant twice")
    return {name: (node, {}) for name in names}


def _read_sequence(written: Node | None, matrix: Mapping[str, object], converter: Converter) -> str | None:
    """Return the matrix key that `sequence` names, or None if it is absent or invalid."""
    key: str | None = written and converter.convert(written, TEXT, "'sequence'")
    if written and key and key not in matrix:
        converter.report(
            written.place,
            f"the sequence '{key}' is not a matrix key",
            partial(suggestion_or_list, key, matrix),
        )
        return None
    return key or None


def _expand_template(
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


class _VariantCounts(NamedTuple):
    """A case's variants: how many leave its matrix alone, and the axes that each of the others sets."""

    plain: int
    overlays: list[_Lengths]


def _reject_too_many_cases(place: str, problems: Problems) -> NoReturn:
    """Abort loading because the project has too many cases."""
    problems.abort(place, "the project is over the limit of a million cases")


def check_case_count(
    documents: Iterable[Mapping[str, Node]], shared: Shared, count: int, problems: Problems
) -> None:
    """Abort loading if these manifests, with `count` cases from other files, have too many cases.

    The count is never too high, but may be too low: globs are not matched, and mistakes are left for the
    expansion to report.
    """
    counter = _CaseCounter(shared, problems)
    for document in documents:
        defaults = _entries(document.get("defaults"))
        default_count = counter.count(defaults, {})
        for node in _entries(document.get("cases")).values():
            keys = _entries(node)
            is_multiplied = "matrix" in keys or "variants" in keys
            count += counter.count(defaults, keys) if is_multiplied else default_count
            if count > MAX_CASES:
                _reject_too_many_cases(node.key_place, problems)


def _entries(node: Node | None) -> Mapping[str, Node]:
    return node.value if node and isinstance(node.value, dict) else {}


class _CaseCounter:
    """A counter of the cases that an entry of `cases` expands to.

    It must merge `matrix` and `variants` as `_case_templates` does.
    """

    def __init__(self, shared: Shared, problems: Problems) -> None:
        # The case's name is not known here, so a variant whose name is made from it is not counted.
        scope = Scope(shared.names).child({"name": literal(""), "suffix": literal("")})
        self._peek = Converter(scope, problems).peek
        self._variants = {name: self._lengths(_entries(own.overlay)) for name, own in shared.variants.items()}
        # By the `id` of the two values. Their nodes are kept alive so that an `id` is not reused.
        self._memo: dict[tuple[int, int], tuple[_VariantCounts, list[Node]]] = {}

    def count(self, defaults: Mapping[str, Node], keys: Mapping[str, Node]) -> int:
        """Return the number of cases for an entry with these keys, in a file with these defaults."""
        lengths = self._lengths(defaults) | self._lengths(keys)
        plain, overlays = self._variant_counts(defaults.get("variants"), keys.get("variants"))
        overlaid = sum(count_combinations((lengths | overlay).values()) for overlay in overlays)
        return plain * count_combinations(lengths.values()) + overlaid

    def _lengths(self, keys: Mapping[str, Node]) -> _Lengths:
        """Return the length of each axis of the `matrix` among these keys. A glob counts as 0."""
        matrix = _entries(self._peek(keys["matrix"])) if "matrix" in keys else {}
        lists = {key: self._peek(node).value for key, node in matrix.items()}
        return {key: len(values) if isinstance(values, list) else 0 for key, values in lists.items()}

    def _variant_counts(self, below: Node | None, above: Node | None) -> _VariantCounts:
        """Return the counts for a case's `variants` (`above`) merged over the defaults' (`below`)."""
        layers = [self._peek(node) for node in (below, above) if node]
        if not layers:
            return _VariantCounts(1, [])
        key = id(layers[0].value), id(layers[-1].value)
        if key not in self._memo:
            overlays = self._overlays(layers)
            self._memo[key] = _VariantCounts(overlays.count({}), list(filter(None, overlays))), layers
        return self._memo[key][0]

    def _overlays(self, layers: list[Node]) -> list[_Lengths]:
        """Return the axes that each listed variant sets, given the `variants` to merge, in order."""
        if isinstance(last := layers[-1].value, list):
            # A list replaces the layer below it, whereas mappings merge.
            names: list[str] = []
            for node in last:
                value = self._peek(node).value if "${{" in node.value else node.value
                names += [value] if isinstance(value, str) else _strings(value)
            return [self._variants[name] for name in dict.fromkeys(names) if name in self._variants]
        found: dict[str, _Lengths] = {}
        for layer in layers if isinstance(last, dict) else ():
            for name, overrides in _entries(layer).items():
                if name in self._variants:
                    lengths = self._lengths(_entries(self._peek(overrides))) if overrides.value else {}
                    found[name] = found.get(name, self._variants[name]) | lengths
        return list(found.values())


def _strings(nodes: Iterable[Node | str]) -> list[str]:
    return [node.value for node in nodes if isinstance(node, Node) and isinstance(node.value, str)]
