"""Lays defaults, case and variant over one another, and reads the matrix. What is left is to multiply out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from harness.errors import choices
from harness.manifest.globs import Globs
from harness.manifest.matrix import Matrix, read_matrix, size_of
from harness.manifest.nodes import Node, Problems
from harness.manifest.references import Scope, literal
from harness.manifest.schema import FILE_KEYS, TEXT, TEXTS
from harness.manifest.shared import Shared, Variant
from harness.manifest.tasks import check_name, check_suite
from harness.manifest.typed import Converter
from harness.model import Schema

_AS_WRITTEN = Variant("", None, None)


@dataclass(frozen=True)
class Template:
    """A case in one variant."""

    suite: str
    name: str
    variant_name: str
    variant: Variant
    kind: Node
    body: Node
    matrix: Matrix
    sequence: str | None
    scope: Scope
    # The keys that only the variant's `with` gives.
    overlaid: frozenset[str]

    @property
    def size(self) -> int:
        return size_of(self.matrix)

    def without_keys_of_other_kinds(self, own: Schema, others: Callable[[], Iterable[Schema]]) -> "Template":
        """One variant may serve cases of several kinds. A key that no kind has stays, and is an error."""
        foreign = self.overlaid - own["properties"].keys()
        if not foreign or not isinstance(self.body.value, dict):
            return self
        foreign &= {key for other in others() for key in other.get("properties", ())}
        keys = {key: node for key, node in self.body.value.items() if key not in foreign}
        return replace(self, body=self.body._replace(value=keys))


def templates_of(
    top: Mapping[str, Node], shared: Shared, globs: Globs, problems: Problems
) -> Iterator[Template]:
    """`top` holds the top-level keys of one manifest."""
    scope = Scope(shared.names)
    converter = Converter(scope, problems)
    cases = converter.mapping(top.get("cases"), "'cases'")
    defaults = converter.mapping(top.get("defaults"), "'defaults'")
    if not cases:
        return
    if "suite" not in top:
        problems.add(top["cases"].key_place, "these cases have no suite", " Add `suite: NAME` to the file.")
        return
    suite = converter.convert(top["suite"], FILE_KEYS["suite"], "'suite'", "?")
    check_suite(suite, top["suite"].place, problems)
    if "kind" in top:
        defaults = {"kind": top["kind"]} | defaults
    for name, node in cases.items():
        check_name(name, node.key_place, problems)
        yield from _variants_of(suite, name, node, defaults, shared, scope, globs, problems)


def _variants_of(
    suite: str,
    name: str,
    node: Node,
    defaults: dict[str, Node],
    shared: Shared,
    outer: Scope,
    globs: Globs,
    problems: Problems,
) -> Iterator[Template]:
    within = f"case '{name}'"
    scope = outer.within({"name": literal(name)})
    converter = Converter(scope, problems, within)
    written = _merge(defaults, converter.mapping(node, "a case"), converter)
    for variant_name, (at, further) in _chosen_variants(written.pop("variants", None), converter).items():
        if variant_name and variant_name not in shared.variants:
            advice = partial(choices, variant_name, shared.variants)
            problems.add_unknown(at.key_place, f"unknown variant '{variant_name}'", advice, within)
            continue
        variant = shared.variants.get(variant_name, _AS_WRITTEN)
        keys = _merge(written, converter.mapping(variant.keys, "'with'"), converter)
        keys = _merge(keys, further, converter)
        if "variants" in keys:
            converter.report(keys.pop("variants").key_place, "a variant cannot have 'variants'")
        if "kind" not in keys:
            converter.report(node.key_place, "missing key 'kind'", " Set it on the case or for the file.")
            continue
        own_scope = scope.within({"suffix": literal(variant.suffix)})
        own = Converter(own_scope, problems, within)
        matrix = read_matrix(keys.pop("matrix", None), own, globs)
        sequence = _sequence(keys.pop("sequence", None), matrix, own)
        if kind := own.resolve(keys.pop("kind")):
            body = Node(keys, node.file, node.key_line)
            overlaid = frozenset(keys.keys() - written.keys() - further.keys())
            yield Template(
                variant.suite or suite,
                name,
                variant_name,
                variant,
                kind,
                body,
                matrix,
                sequence,
                own_scope,
                overlaid,
            )


def _merge(below: dict[str, Node], above: dict[str, Node], converter: Converter) -> dict[str, Node]:
    """A reference may stand for a mapping, which must merge like one."""
    merged = below | above
    for key in below.keys() & above.keys():
        lower, upper = converter.peek(below[key]), converter.peek(above[key])
        if isinstance(lower.value, dict) and isinstance(upper.value, dict):
            merged[key] = upper._replace(value=_merge(lower.value, upper.value, converter), expanded=False)
    return merged


def _chosen_variants(written: Node | None, converter: Converter) -> dict[str, tuple[Node, dict[str, Node]]]:
    """Each variant's place and further keys. The empty name stands for the case as written."""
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


def _sequence(written: Node | None, matrix: Mapping[str, object], converter: Converter) -> str | None:
    key: str | None = written and converter.convert(written, TEXT, "'sequence'")
    if written and key and key not in matrix:
        converter.report(
            written.place, f"the sequence '{key}' is not a matrix key", partial(choices, key, matrix)
        )
        return None
    return key or None
