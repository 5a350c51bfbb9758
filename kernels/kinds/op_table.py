"""Sums up a run on one target as a table of ops by dtypes.

A case that passes shows that each of its ops works in its dtype. A case that does not pass counts against an
op only if it is the case's one op, or the only one that has not passed elsewhere. Otherwise no op is blamed.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.events import Result
from harness.model import Status
from kernels.driver.testing.settings import CaseError, load_graph
from kernels.ir.dtypes import DTYPES, DType
from kernels.ir.graph import Instruction
from kernels.ir.ops import OPS
from kernels.kinds.retarget import UNSUPPORTED

Cell = tuple[str, DType]

# Each verdict with its mark. A later one outranks an earlier one in the same cell.
_MARKS = {"unclear": "?", "unsupported": "-", "passed": "ok", "known": "known", "wrong": "WRONG"}
_RANKS = list(_MARKS)
_VERDICTS = {
    **dict.fromkeys((Status.PASSED, Status.FLAKY, Status.XPASSED), "passed"),
    **dict.fromkeys((Status.FAILED, Status.CRASHED, Status.TIMEOUT), "wrong"),
    Status.XFAILED: "known",
}


def cell_of(instruction: Instruction) -> Cell:
    """Return an instruction's op, and the dtype of its data."""
    roles = OPS[instruction.op].roles(len(instruction.operands))
    data = [each for each, role in zip(instruction.operands, roles, strict=True) if role == "data"]
    return instruction.op, (*data, *instruction.operands, instruction.result)[0].dtype


def op_table(results: Sequence[Result], root: Path) -> Iterator[str]:
    """Yield the lines of the table, and then those that count its cells and each suite's cases."""
    judged = [(result, verdict) for result in results if (verdict := _verdict(result))]
    cells = _attribute([(_cells_in(result, root), verdict) for result, verdict in judged])
    if not cells:
        return
    ops = [op for op in OPS if any((op, dtype) in cells for dtype in DTYPES.values())]
    dtypes = [dtype for dtype in DTYPES.values() if any((op, dtype) in cells for op in ops)]
    rows = [[op, *(_MARKS.get(cells.get((op, dtype), ""), "") for dtype in dtypes)] for op in ops]
    width = max(map(len, ops))
    yield ""
    for name, *marks in (["op", *map(str, dtypes)], *rows):
        yield " ".join([name.ljust(width), *(mark.ljust(5) for mark in marks)]).rstrip()
    yield ""
    yield "ok: passed.  -: unsupported.  known: wrong, as expected.  ?: never passed, but never ran alone."
    for suite in dict.fromkeys(result.case.suite for result, _ in judged):
        own = [verdict for result, verdict in judged if result.case.suite == suite]
        yield f"cases of {suite}: {_counts(own)}"
    yield f"ops by dtypes on {results[0].case.target}: {_counts(list(cells.values()))}"


def _verdict(result: Result) -> str:
    """Return what a result says of the target, which is nothing if the case could not be run."""
    if result.status is Status.SKIPPED:
        return "unsupported" if result.message.startswith(UNSUPPORTED) else ""
    return "" if result.is_broken else _VERDICTS.get(result.status, "")


def _cells_in(result: Result, root: Path) -> set[Cell]:
    try:
        return set(map(cell_of, load_graph(result.case, root).graph.live_instructions()))
    except CaseError:
        return set()


def _attribute(cases: Sequence[tuple[set[Cell], str]]) -> dict[Cell, str]:
    """Return the verdict of each cell, given the cells and the verdict of each case."""
    verdicts = {cell: "passed" for cells, verdict in cases if verdict == "passed" for cell in cells}
    passed = set(verdicts)
    for cells, verdict in cases:
        suspects = cells if len(cells) == 1 else cells - passed
        for cell in suspects:
            own = verdict if len(suspects) == 1 else "unclear"
            verdicts[cell] = max(verdicts.get(cell, own), own, key=_RANKS.index)
    return verdicts


def _counts(verdicts: Sequence[str]) -> str:
    counts = Counter(verdicts)
    counts["wrong"] += counts["known"]
    text = ", ".join(f"{counts[word]} {word}" for word in ("passed", "unsupported", "wrong"))
    return text + f" ({counts['known']} known)" * bool(counts["known"])
