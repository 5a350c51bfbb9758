"""Writes coverage as LCOV and as Cobertura, for other tools. The harness never reads them back.

LCOV is as geninfo(1) describes it, and Cobertura follows coverage-04.dtd.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from xml.etree.ElementTree import Element, SubElement, tostring

from harness.coverage.model import FileCoverage, Function, Ratio, Totals, missed_ranges
from harness.text import printable

Files = Mapping[str, FileCoverage]

_CLANG_LAMBDA = re.compile(r"\$_\d+|'lambda\d*'")


def lcov_text(root: str, files: Files) -> bytes:
    """Return the LCOV tracefile, which has absolute paths."""
    records = (_lcov_record(os.path.join(root, path), files[path]) for path in sorted(files))
    return os.fsencode("".join(f"{line}\n" for record in records for line in record))


def _lcov_record(path: str, file: FileCoverage) -> Iterator[str]:
    """Yield the lines of one file's record."""
    functions = sorted(filter(None, (_lcov_function(file, *each) for each in file.functions.items())))
    # lcov takes the functions that start on one line for aliases, which must also end on one.
    ends = {start: end for start, end, _, _ in sorted(functions, key=lambda each: (each[3] > 0, each[1]))}
    yield from ("TN:", f"SF:{path}")
    yield from (f"FN:{start},{ends[start]},{name}" for start, _, name, _ in functions)
    yield from (f"FNDA:{calls},{name}" for _, _, name, calls in functions)
    yield from _lcov_totals("FN", Ratio.of(calls for _, _, _, calls in functions))
    # lcov rejects a line that ran and took none of its branches, as when its condition always raises.
    branches = {
        number: counts
        for number, counts in file.branches.items()
        if any(counts) or not file.lines.get(number)
    }
    for number, counts in sorted(branches.items()):
        # A dash says that the line itself never ran.
        yield from (
            f"BRDA:{number},0,{branch},{count if any(counts) else '-'}" for branch, count in enumerate(counts)
        )
    yield from _lcov_totals("BR", Ratio.of(count for counts in branches.values() for count in counts))
    yield from (f"DA:{number},{count}" for number, count in sorted(file.lines.items()))
    yield from _lcov_totals("L", Ratio.of(file.lines.values()))
    yield "end_of_record"


def _lcov_function(file: FileCoverage, key: str, function: Function) -> tuple[int, int, str, int] | None:
    """Return a function's first line, last line, name and calls, in a form that lcov 2 finds consistent.

    lcov rejects a file in which a line ran within a function that never did, and the reverse. But a `def`
    runs its own line, so such a function is narrowed to lines that did not run. If it has none, it is left
    out.
    """
    end, calls = function.end, function.calls
    # genhtml also needs a count for the first line.
    start = function.line if function.line in file.lines else min(function.lines, default=function.line)
    ran = [number for number in range(start, end + 1) if file.lines.get(number)]
    if bool(ran) == bool(calls) or any(
        each.calls and each.line == start for each in file.functions.values() if ran
    ):
        return start, end, key, calls
    if calls:
        return None
    # lcov allows the first line of a lambda, which it knows by the way that gcc demangles it.
    if ran == [start] and "{lambda(" in (name := _CLANG_LAMBDA.sub(r"{lambda(\g<0>)}", function.name)):
        return start, end, name, 0
    idle = missed_ranges(
        {number: file.lines[number] for number in range(start, end + 1) if number in file.lines}
    )
    return (*idle[0], key, 0) if idle else None


def _lcov_totals(prefix: str, ratio: Ratio) -> tuple[str, str]:
    """Return the "found" and "hit" lines for functions, branches or lines."""
    return f"{prefix}F:{ratio.total}", f"{prefix}H:{ratio.hit}"


def cobertura_xml(root: str, files: Files) -> bytes:
    """Return the Cobertura report. A directory is a `package`, a file a `class` and a function a `method`."""
    lines, branches, _ = Totals.of(files.values())
    counts = {"lines-covered": lines.hit, "lines-valid": lines.total}
    counts |= {"branches-covered": branches.hit, "branches-valid": branches.total}
    attributes = _rates(files.values()) | {name: str(count) for name, count in counts.items()}
    document = Element("coverage", attributes, version="2.0.3", timestamp=str(int(time.time())))
    SubElement(SubElement(document, "sources"), "source").text = printable(root)
    directories: dict[str, dict[str, FileCoverage]] = defaultdict(dict)
    for path in sorted(files):
        directories[printable(os.path.dirname(path))][printable(path)] = files[path]
    packages = SubElement(document, "packages")
    for directory, own in directories.items():
        package = SubElement(packages, "package", _rates(own.values()), name=directory.replace("/", "."))
        classes = SubElement(package, "classes")
        for path, file in own.items():
            element = SubElement(classes, "class", _rates([file]), name=path.replace("/", "."), filename=path)
            _add_methods(SubElement(element, "methods"), file)
            _add_lines(element, file)
    return b'<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(document, "unicode").encode() + b"\n"


def _add_methods(parent: Element, file: FileCoverage) -> None:
    for function in sorted(file.functions.values(), key=lambda each: (each.line, each.name)):
        branches = {
            number: [count if hits else 0 for count in file.branches[number]]
            for number, hits in function.lines.items()
            if number in file.branches
        }
        own = FileCoverage(file.source, function.lines, branches)
        _add_lines(
            SubElement(parent, "method", _rates([own]), name=printable(function.name), signature=""), own
        )


def _add_lines(parent: Element, file: FileCoverage) -> None:
    lines = SubElement(parent, "lines")
    for number, count in sorted(file.lines.items()):
        hit, total = Ratio.of(file.branches.get(number, ()))
        line = SubElement(
            lines, "line", number=str(number), hits=str(count), branch="true" if total else "false"
        )
        if total:
            line.set("condition-coverage", f"{100 * hit // total}% ({hit}/{total})")


def _rates(files: Collection[FileCoverage]) -> dict[str, str]:
    """Return the attributes that each level has. The format requires `complexity`, which is not measured."""
    lines, branches, _ = Totals.of(files)
    rates = {"line-rate": lines, "branch-rate": branches}
    return {name: str(hit / total if total else 0) for name, (hit, total) in rates.items()} | {
        "complexity": "0"
    }
