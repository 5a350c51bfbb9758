"""Merge defaults, case and variant into templates."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from harness.errors import choices
from harness.manifest.globs import GlobMatcher
from harness.manifest.matrix import Matrix, matrix_size, read_matrix
from harness.manifest.nodes import Node, Problems
from harness.manifest.references import Scope, literal
from harness.manifest.schema import FILE_KEYS, TEXT, TEXTS
from harness.manifest.shared import Shared, Variant
from harness.manifest.tasks import check_name, check_suite
from harness.manifest.typed import Converter
from harness.model import Schema

_NO_VARIANT = Variant("", None, None)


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


def read_templates(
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
            advice = partial(choices, variant_name, shared.variants)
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
            written.place, f"the sequence '{key}' is not a matrix key", partial(choices, key, matrix)
        )
        return None
    return key or None
