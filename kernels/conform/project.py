"""Writes the harness project that `kernels conform` runs.

    DIRECTORY/suites/backend.yaml       the suite st:backend, under its usual ids
    DIRECTORY/suites/ops.yaml           the suite st:ops: the op matrix, with a case for each op and dtype
    DIRECTORY/suites/known_faults.yaml  a link to the user's file, if there is one
    DIRECTORY/source/                   the shipped suites, as a project of their own

In the op matrix, related ops share a case, because compiling is most of our own compiler's cost. Here each
gets its own, so that one which is wrong or unsupported says nothing of the others.
"""

import contextlib
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from harness import Case
from harness.engine.workspace import Workspace
from harness.layout import SUITES
from kernels.driver.testing.case_keys import portable_keys
from kernels.driver.testing.case_text import manifest_text
from kernels.ir.errors import KernelsError
from kernels.ir.parser import parse

_SHIPPED = Path(__file__).with_name("suites")
# Marks a directory as ours.
_MARKER = "source/kernels-conform"

Keys = dict[str, Any]


def write_project(directory: Path, numerics: object, known_faults: Path | None) -> None:
    """Bring the project in a directory up to date. `numerics`, if not None, replaces the target's."""
    if known_faults and not known_faults.is_file():
        raise KernelsError(f"there is no file {known_faults}")
    try:
        _claim(directory)
        cases = _load_shipped(directory / "source")
        backend = {_name(case): _keys(case) for case in cases if case.suite == "st:backend"}
        matrix = [case for case in cases if case.suite == "st:codegen_core" and case.variant == "base"]
        (directory / SUITES).mkdir(exist_ok=True)
        for suite, own in (("backend", backend), ("ops", _split_by_op(matrix))):
            manifest = {"suite": f"st:{suite}", "kind": "kernel", "cases": own}
            manifest |= {"defaults": {"numerics": numerics}} if numerics else {}
            (directory / SUITES / f"{suite}.yaml").write_text(manifest_text(manifest), encoding="utf-8")
        link = directory / SUITES / "known_faults.yaml"
        link.unlink(missing_ok=True)
        if known_faults:
            link.symlink_to(known_faults.resolve())
    except OSError as error:
        raise KernelsError(
            f"cannot write {error.filename}: {error.strerror}. Name another place with --dir"
        ) from None


def _claim(directory: Path) -> None:
    """Mark a new or empty directory as ours, so that no file of a user's is ever replaced."""
    if not (directory / _MARKER).exists():
        if directory.exists() and any(directory.iterdir()):
            raise KernelsError(f"{directory} holds other files. Name a new or empty directory with --dir")
        (directory / _MARKER).parent.mkdir(parents=True)
        (directory / _MARKER).touch()


def _load_shipped(root: Path) -> list[Case]:
    shutil.rmtree(root / SUITES, ignore_errors=True)
    # Contents alone, since an installed package may be read-only.
    for path in (*_SHIPPED.glob("*.yaml"), *_SHIPPED.glob("*/*.yaml")):
        copy = root / SUITES / path.relative_to(_SHIPPED)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    with contextlib.closing(Workspace(str(root.resolve()), str(root.resolve()))) as workspace:
        return list(workspace.load({}).tasks.values())


def _name(case: Case) -> str:
    return case.id.rpartition(":")[2]


def _keys(case: Case) -> Keys:
    keys = portable_keys(case.settings)
    assert keys, "no shipped case is there only for its error"
    # `tolerance: exact` would hold a target to our number rules, whatever its own numerics.
    return {key: own for key, own in keys.items() if key not in ("target", "portable", "tolerance")}


def _split_by_op(cases: Iterable[Case]) -> dict[str, Keys]:
    """Return a case for each op of each case, named as in `sum-i64` where that is unique."""
    parts = [(case, op, keys) for case in cases for op, keys in _parts(case)]
    short = [f"{op}{_name(case).removeprefix(case.name)}" for case, op, _ in parts]
    uses = Counter(short)
    return {
        name if uses[name] == 1 or op == case.name else f"{name}-{case.name}": keys
        for name, (case, op, keys) in zip(short, parts, strict=True)
    }


def _parts(case: Case) -> Iterator[tuple[str, Keys]]:
    """Yield each op that gives some of a case's outputs, with the case cut down to those outputs."""
    keys = _keys(case)
    graph = parse(keys["graph"])
    # Few targets have every storage dtype, so a cast to one counts as an op of its own.
    makers = {
        each.result: f"{each.op}_to_{each.result.dtype}"
        if each.op in ("cast", "bitcast") and each.result.dtype.is_storage
        else each.op
        for each in graph
    }
    for op in dict.fromkeys(makers[value] for value in graph.outputs):
        names = [value.name for value in graph.outputs if makers[value] == op]
        own = _expecting_only(keys, names) | {"graph": str(graph.with_outputs(names).pruned())}
        yield op, own | {"sizes": [_expecting_only(entry, names) for entry in keys["sizes"]]}


def _expecting_only(keys: Mapping[str, Any], outputs: Iterable[str]) -> Keys:
    listed = keys.get("expect", {}).get("values", {})
    values = {name: listed[name] for name in outputs if name in listed}
    return {key: own for key, own in keys.items() if key != "expect"} | (
        {"expect": {"values": values}} if values else {}
    )
