"""Keeps the files that are published with a failure, so that `build/reports/` needs nothing outside it.

They lie among the logs, with secrets masked, until the task runs again. `files.py` copies them from there.

| Path below `build/harness/logs/`  | Holds                                                       |
|-----------------------------------|-------------------------------------------------------------|
| `ID.log.gz`                       | The whole log, of which `ID.log` has only the ends          |
| `ID.files/NAME`                   | An attachment. One that is a directory keeps its files      |
| `ID.files/sources/PAGE.html`      | The lines around the place of a cause                       |
"""

import os
import zlib
from collections.abc import Iterable, Iterator

from harness.events import Cause, Evidence, Result
from harness.layout import REPORT_PAGE, REPORTS, evidence_directory, log_path, published_path
from harness.masking import MaskedStream, Masks
from harness.process.output import Log
from harness.reports.causes import find_causes
from harness.storage import read_blocks, remove_tree, write_atomically

WHOLE_LOG, SOURCE = "whole log", "source line"

# For all of one failure's attachments.
_MAX_ATTACHED_BYTES, _MAX_ATTACHED_FILES = 1 << 30, 1000
_MAX_EXCERPTS, _CONTEXT_LINES = 100, 25
# Only code is published. A test's output may name any file, and data or settings may hold a secret.
_CODE_SUFFIXES = ".c .cc .cmake .cpp .cu .cuh .cxx .def .h .hh .hpp .inc .ll .mlir .py .rs .s .sh .td .test"


def with_evidence(root: str, result: Result, log: Log) -> Result:
    """Store a failure's evidence, and return the result with that and its causes filled in."""
    remove_evidence(root, result.case.id)
    causes, evidence = find_causes(root, result), []
    if not log.is_empty:
        evidence.append(Evidence(WHOLE_LOG, "", f"{result.log}.gz"))
        write_atomically(f"{root}/{result.log}.gz", _gzipped(log.whole()))
    directory = evidence_directory(result.case.id)
    evidence += _copy_attachments(root, directory, result.attachments, log.masks)
    evidence += _write_excerpts(root, f"{directory}/sources", causes, log.masks)
    return result._replace(causes=causes, evidence=evidence)


def remove_evidence(root: str, case_id: str) -> None:
    """Remove the evidence of a task's last failure."""
    for path in evidence_paths(case_id):
        remove_tree(f"{root}/{path}")


def evidence_paths(case_id: str) -> tuple[str, str]:
    """Return the file and the directory that may hold a task's evidence."""
    return f"{log_path(case_id)}.gz", evidence_directory(case_id)


def _gzipped(blocks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(level=1, wbits=31)  # 31 asks for gzip's header.
    yield from map(compressor.compress, blocks)
    yield compressor.flush()


def _copy_attachments(
    root: str, directory: str, attachments: Iterable[tuple[str, str]], masks: Masks
) -> Iterator[Evidence]:
    """Copy each attached file, and each file of an attached directory, as far as the limits allow."""
    room, copies = _MAX_ATTACHED_BYTES, set[str]()
    for number, (label, attached) in enumerate(attachments):
        for path in _files_in(os.path.normpath(os.path.join(root, attached))):
            name = os.path.relpath(path, os.path.dirname(os.path.normpath(os.path.join(root, attached))))
            original = os.path.join(os.path.dirname(attached), name)
            copy = (
                f"{directory}/{number}/{name}" if f"{directory}/{name}" in copies else f"{directory}/{name}"
            )
            if len(copies) == _MAX_ATTACHED_FILES:
                yield Evidence(label, "the remaining files", "")
                return
            if os.path.getsize(path) > room or not os.access(path, os.R_OK):
                yield Evidence(label, original, "")
                continue
            room -= os.path.getsize(path)
            copies.add(copy)
            write_atomically(f"{root}/{copy}", _masked_blocks(path, masks))
            yield Evidence(label, original, copy)


def _files_in(path: str) -> list[str]:
    """Return a file, or the files below a directory. A link there may lead anywhere, and is left out."""
    below = (f"{directory}/{name}" for directory, _, names in os.walk(path) for name in names)
    return list(filter(os.path.isfile, [path, *sorted(each for each in below if not os.path.islink(each))]))


def _masked_blocks(path: str, masks: Masks) -> Iterator[bytes]:
    ready: list[bytes] = []
    stream = MaskedStream(masks, ready.append)
    with open(path, "rb") as file:
        for block in read_blocks(file):
            stream.write(block)
            yield ready.pop()
    stream.close()
    yield ready.pop()


def _write_excerpts(root: str, directory: str, causes: Iterable[Cause], masks: Masks) -> Iterator[Evidence]:
    """Write a page for each place in the project's code that the causes name."""
    suffixes = tuple(_CODE_SUFFIXES.split())
    places = list(dict.fromkeys((each.file, each.line) for each in causes if each.file.endswith(suffixes)))
    if not places:
        return
    from harness.templates import STYLE, read_template, render, source_lines, source_page_name

    write_atomically(f"{root}/{directory}/{STYLE}", read_template(STYLE))
    yield Evidence(SOURCE, "", f"{directory}/{STYLE}")
    report = os.path.relpath(REPORT_PAGE, f"{REPORTS}/{published_path(directory)}")
    for file, line in places[:_MAX_EXCERPTS]:
        numbered = enumerate(
            source_lines(f"{root}/{file}") if os.access(f"{root}/{file}", os.R_OK) else (), 1
        )
        lines = [
            (number, masks.masked(text)) for number, text in numbered if abs(number - line) <= _CONTEXT_LINES
        ]
        copy = f"{directory}/{source_page_name(f'{file}:{line}')}"
        write_atomically(
            f"{root}/{copy}", render("excerpt.html", path=file, lines=lines, marked=line, report=report)
        )
        yield Evidence(SOURCE, f"{file}:{line}", copy)
