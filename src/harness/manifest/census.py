"""Count cases without making any."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, NoReturn

from harness.manifest.matrix import count_combinations
from harness.manifest.nodes import MAX_CASES, Node, Problems
from harness.manifest.references import Scope, literal
from harness.manifest.shared import Shared
from harness.manifest.typed import Converter

# The number of values of each matrix key.
_Lengths = dict[str, int]


class _VariantCounts(NamedTuple):
    """A case's variants: how many leave its matrix alone, and the axes that each of the others sets."""

    plain: int
    overlays: list[_Lengths]


def reject_too_many_cases(place: str, problems: Problems) -> NoReturn:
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
                reject_too_many_cases(node.key_place, problems)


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
