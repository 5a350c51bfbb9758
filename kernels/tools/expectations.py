"""What each of a case's expectations is about, so that shrinking can leave that alone."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from kernels.ir.parser import parse

Settings = Mapping[str, Any]

OVERRIDES = ("tiling", "data", "expect")
_PROGRAM = ("graph", "strides", "target", "fusion", "schedule")
_RUN = (*_PROGRAM, "sizes", "tiling")
# `seed` is the case's plus the run's place in `sizes`, which its random data follows.
_ABOUT = {
    "values": ("graph", "strides", "sizes", "data", "seed", "tolerance", "numerics"),
    **dict.fromkeys(("kernels", "groups", "source"), _PROGRAM),
    **dict.fromkeys(("uses", "avoids"), _RUN),
    **dict.fromkeys(("stats", "error"), (*_RUN, "data", "seed")),
}


def claims_of(case: Settings, root: Path) -> Iterator[tuple[str, Any, list[Any]]]:
    """For each expectation of each run: its key, its value, and the keys that give it its meaning."""
    for number, entry in enumerate(case.get("sizes", [{}])):
        data, expect = ({**case.get(key, {}), **entry.get(key, {})} for key in ("data", "expect"))
        if not expect:
            continue
        fixed = {name for name, recipe in data.items() if "values" in recipe or "file" in recipe}
        is_random = any(value.name not in fixed for value in parse(case["graph"], root).fed)
        run = {
            **case,
            "sizes": {name: extent for name, extent in entry.items() if name not in OVERRIDES},
            "tiling": entry.get("tiling", case.get("tiling")),
            "data": data,
            "seed": case.get("seed", 0) + number if is_random else 0,
        }
        for key, stated in expect.items():
            yield key, stated, [run.get(part) or None for part in _ABOUT[key]]


def without_expectations(case: Settings, keys: Collection[str] = tuple(_ABOUT)) -> Settings:
    """Neither the case nor any of its runs keeps one of those keys."""

    def stripped(owner: Settings) -> dict[str, Any]:
        kept = {key: stated for key, stated in owner.get("expect", {}).items() if key not in keys}
        return {key: own for key, own in {**owner, "expect": kept}.items() if key != "expect" or kept}

    return stripped(case) | ({"sizes": list(map(stripped, case["sizes"]))} if "sizes" in case else {})
