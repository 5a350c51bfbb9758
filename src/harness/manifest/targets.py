"""Implements `--target T`, which moves the cases of every kind that has `retarget` to another target.

The option travels with the params, so that it reaches shards and a cluster as they do. If a manifest declares
a param of that name, the option sets that param and moves nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from harness.errors import HarnessError, summary
from harness.manifest.shared import KindCatalog, Shared
from harness.model import Case

TARGET_PARAM = "target"


def retarget(cases: Sequence[Case], shared: Shared, catalog: KindCatalog, started_in: str) -> list[Case]:
    """Return the cases, with those that can move on `shared.target`.

    A case's own `xfail` is about its own target, so it gives way to the new target's `known_faults`.
    """
    target, moved = shared.target, []
    known_faults = shared.known_faults.get(target, {})
    for case in cases:
        if move := getattr(catalog[case.kind], "retarget", None):
            try:
                settings = move(case, target, started_in)
            except Exception as error:
                reason = error if isinstance(error, ValueError) else summary(error)
                raise HarnessError(f"--target: {reason}") from None
            if settings is not None:
                case = replace(case, settings=settings, target=target, xfail=_known_fault(case, known_faults))
        moved.append(case)
    return moved


def _known_fault(case: Case, known_faults: Mapping[str, str]) -> str:
    """Return the reason of the first glob that matches the case's id, its last part, or its bare name."""
    names = (case.id, case.id.rpartition(":")[2], case.name)
    return next((why for glob, why in known_faults.items() if any(fnmatchcase(n, glob) for n in names)), "")
