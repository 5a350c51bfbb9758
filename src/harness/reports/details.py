"""Stores a task's log and attachments as the report page shows them."""

import json
import os
from typing import Any

from harness import storage
from harness.layout import STATE, path_of_id
from harness.masking import Masks
from harness.model import Result
from harness.reports.text import printable

_DETAILS_VERSION = "1"
_MAX_FILE_BYTES = 64 << 10


def script_json(value: Any) -> bytes:
    """Return JSON that is safe inside a <script> element, whatever its strings hold."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c").encode()


def save_details(root: str, result: Result, masks: Masks) -> str:
    """Read a result's attachments and log, and store them as its details, with secrets masked.

    Return the path of the details, or "" if there are no attachments and the log is empty.
    """
    files = [*result.attachments, ("log", result.log)]
    sections = [
        (printable(label), printable(path), masks.masked(_read_head_and_tail(os.path.join(root, path))))
        for label, path in files
    ]
    if not result.attachments and not sections[-1][-1]:
        return ""
    return keep_details(root, result.case.slot, sections)


def keep_details(root: str, slot: str, sections: Any) -> str:
    """Store sections of `[label, path, text]` as the details of a task, and return their path."""
    path = f"{STATE}/details/{path_of_id(slot)}.details"
    storage.save(f"{root}/{path}", _DETAILS_VERSION, script_json(sections))
    return path


def load_details(root: str, result: Result) -> bytes:
    """Return a result's details as JSON for the page. They are empty if it has none, or they are lost."""
    if not result.details:
        return b""
    return storage.load(f"{root}/{result.details}", _DETAILS_VERSION) or b""


def _read_head_and_tail(path: str) -> str:
    """Return a file's text, without the middle if it is long. A directory or a missing file gives ""."""
    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_FILE_BYTES // 2)
            left_out = max(0, os.fstat(file.fileno()).st_size - _MAX_FILE_BYTES)
            file.seek(left_out, os.SEEK_CUR)
            if left_out:
                content += b"\n[%d bytes left out]\n" % left_out
            content += file.read(_MAX_FILE_BYTES // 2)
    except OSError:
        return ""
    return printable(content.decode(errors="surrogateescape"))
