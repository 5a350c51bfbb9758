"""Makes a failing case smaller, one step at a time, for as long as it still fails."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from kernels.driver.testing.settings import OVERRIDES
from kernels.fuzz.smaller_graphs import smaller_graphs
from kernels.ir.binding import check_sizes
from kernels.ir.errors import GraphError
from kernels.ir.graph import Graph
from kernels.ir.parser import parse

_OPTIONAL = ("tolerance", "tiling", "schedule", "strides", "data", "fusion")

Settings = Mapping[str, Any]

_PROGRAM = ("graph", "strides", "target", "fusion", "schedule")
_RUN = (*_PROGRAM, "sizes", "tiling")
# The keys that each expectation depends on. `seed` stands for the case's seed plus the entry's place in
# `sizes`, which decides its random data.
_DEPENDS_ON = {
    "values": ("graph", "strides", "sizes", "data", "seed", "tolerance", "numerics"),
    **dict.fromkeys(("kernels", "groups", "source"), _PROGRAM),
    **dict.fromkeys(("uses", "avoids"), _RUN),
    **dict.fromkeys(("stats", "error"), (*_RUN, "data", "seed")),
}


@dataclasses.dataclass
class _Shrinker:
    """A greedy search. `best` is the smallest case so far that still fails."""

    best: Settings
    fails: Callable[[Settings], bool]
    root: Path
    tried: set[str] = dataclasses.field(default_factory=set)

    def exhaust(self, step: Callable[[Settings], Iterator[Settings]]) -> bool:
        """Take a step's first candidate that still fails, again and again. Return whether any was taken."""
        before = self.best
        while better := next(filter(self._still_fails, step(self.best)), None):
            self.best = better
        return self.best is not before

    def _still_fails(self, candidate: Settings) -> bool:
        if repr(candidate) in self.tried:
            return False
        self.tried.add(repr(candidate))
        return self._is_valid(candidate) and self._means_the_same(candidate) and self.fails(candidate)

    def _means_the_same(self, candidate: Settings) -> bool:
        """Say whether each expectation that a candidate keeps is still about the same thing.

        One whose subject had changed would fail for no fault of the compiler's.
        """
        stated = list(stated_expectations(self.best, self.root))
        return all(claim in stated for claim in stated_expectations(candidate, self.root))

    def _is_valid(self, candidate: Settings) -> bool:
        try:
            graph = parse(candidate["graph"], self.root)
            for entry in candidate.get("sizes", [{}]):
                check_sizes(graph, _without_overrides(entry))
        except GraphError:
            return False
        return True

    def graphs(self, case: Settings) -> Iterator[Settings]:
        return (_with_graph(case, graph) for graph in smaller_graphs(parse(case["graph"], self.root)))


def shrink_case(case: Settings, fails: Callable[[Settings], bool], root: Path = Path()) -> Settings:
    """Return the smallest case that can be found which still fails.

    `case` has a `graph`, and `fails` says whether some keys fail in the same way as it does.
    """
    shrinker = _Shrinker(case, fails, root, {repr(case)})
    # A user's kernel computes one graph, so for any other it would be wrong through no fault of its own.
    graphs = [] if "implementation" in case else [shrinker.graphs]
    steps = (_fewer_expectations, _fewer_runs, _fewer_keys, *graphs, _smaller_sizes)
    while any([shrinker.exhaust(step) for step in steps]):  # noqa: C419
        pass
    return shrinker.best


def _without(mapping: Settings, key: str) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if name != key}


def _tidied(case: Settings) -> Settings:
    """Return a case without its empty keys."""
    return {key: value for key, value in case.items() if value not in ({}, [], [{}])}


def _fewer_expectations(case: Settings) -> Iterator[Settings]:
    yield _tidied(without_expectations(case))
    for owner in (case, *case.get("sizes", ())):
        yield from (_tidied(without_expectations(case, [key])) for key in owner.get("expect", ()))


def _fewer_runs(case: Settings) -> Iterator[Settings]:
    """Yield the case with one entry of `sizes`, and then with only its first few.

    An entry's data follows its place in the list, so those before the one that fails may have to stay.
    """
    entries = case.get("sizes", [])
    for entry in (
        entries if len(entries) > 1 or any(key in entry for entry in entries for key in OVERRIDES) else ()
    ):
        own = {key: {**case.get(key, {}), **entry.get(key, {})} for key in ("data", "expect")}
        own |= {"tiling": entry["tiling"]} if "tiling" in entry else {}
        sizes = _without_overrides(entry)
        yield _tidied({**case, "sizes": [sizes], **own})
    yield from ({**case, "sizes": entries[:count]} for count in range(1, len(entries)))


def _fewer_keys(case: Settings) -> Iterator[Settings]:
    """Yield the case without one of its optional keys, or without one part of such a key."""
    yield from (_without(case, key) for key in _OPTIONAL if key in case)
    if isinstance(target := case.get("target"), Mapping):
        yield {**case, "target": target["chip"]}
    for key in ("target", "tiling", "strides", "data"):
        parts = case[key] if isinstance(case.get(key), Mapping) else {}
        yield from (
            _tidied({**case, key: _without(parts, name)})
            for name in parts
            if (key, name) != ("target", "chip")
        )


def _smaller_sizes(case: Settings) -> Iterator[Settings]:
    """Yield the case with one size of its last entry smaller."""
    *others, last = case.get("sizes", [{}])
    for name, extent in _without_overrides(last).items():
        for smaller in sorted({1, 2, 3, extent // 8, extent // 2, extent * 3 // 4, extent - 1}):
            if 0 < smaller < extent:
                yield {**case, "sizes": [*others, {**last, name: smaller}]}


def _without_overrides(entry: Settings) -> dict[str, int]:
    return {name: extent for name, extent in entry.items() if name not in OVERRIDES}


def _with_graph(case: Settings, graph: Graph) -> Settings:
    """Return the case with another graph, and without the keys for values and sizes that it lacks."""
    names = {"data": graph.inputs, "strides": (*graph.inputs, *graph.outputs)}
    kept = {
        key: {
            name: own for name, own in case.get(key, {}).items() if name in {value.name for value in values}
        }
        for key, values in names.items()
    }
    sizes = [
        {name: own for name, own in entry.items() if name in (*graph.symbols, *OVERRIDES)}
        for entry in case.get("sizes", [])
    ]
    return _tidied({**case, "graph": str(graph), "sizes": sizes, **kept})


def stated_expectations(case: Settings, root: Path) -> Iterator[tuple[str, Any, list[Any]]]:
    """Yield each expectation of each run: its key, its value, and the settings that it depends on."""
    for number, entry in enumerate(case.get("sizes", [{}])):
        data, expect = ({**case.get(key, {}), **entry.get(key, {})} for key in ("data", "expect"))
        if not expect:
            continue
        fixed = {name for name, recipe in data.items() if "values" in recipe or "file" in recipe}
        is_random = any(value.name not in fixed for value in parse(case["graph"], root).run_inputs)
        run = {
            **case,
            "sizes": {name: extent for name, extent in entry.items() if name not in OVERRIDES},
            "tiling": entry.get("tiling", case.get("tiling")),
            "data": data,
            "seed": case.get("seed", 0) + number if is_random else 0,
        }
        for key, stated in expect.items():
            yield key, stated, [run.get(part) or None for part in _DEPENDS_ON[key]]


def without_expectations(case: Settings, keys: Collection[str] = tuple(_DEPENDS_ON)) -> Settings:
    """Return a case without these keys of `expect`, in itself and in each entry of its `sizes`."""

    def stripped(owner: Settings) -> dict[str, Any]:
        kept = {key: stated for key, stated in owner.get("expect", {}).items() if key not in keys}
        return {key: own for key, own in {**owner, "expect": kept}.items() if key != "expect" or kept}

    return stripped(case) | ({"sizes": list(map(stripped, case["sizes"]))} if "sizes" in case else {})
