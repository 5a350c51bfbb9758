"""Stores what the report page shows of a task's attachments and log, so that a cache hit can show it too.

A task's details are a JSON list of `[label, text, is an image]`, where an image's text is a `data:` URL. They
lie in `build/harness/details/ID.details`, a `storage` file of `_VERSION`. If that is missing, damaged or of
another version, the row shows none.
"""

import binascii
import json
import os
from typing import Any

from harness import storage
from harness.events import Result
from harness.layout import STATE, id_to_path
from harness.masking import Masks
from harness.text import printable

_VERSION = "2"
_MAX_TEXT_BYTES, _MAX_IMAGE_BYTES = 64 << 10, 256 << 10
_IMAGE_TYPES = {".svg": "image/svg+xml", ".png": "image/png", ".jpg": "image/jpeg"}


def script_json(value: Any) -> bytes:
    """Return JSON that is safe inside a <script> element, whatever its strings hold."""
    return json.dumps(value, separators=(",", ":"), check_circular=False).replace("<", "\\u003c").encode()


def save_details(root: str, result: Result, masks: Masks) -> str:
    """Read a result's attachments and log, and store them as its details, with secrets masked.

    Return the path of the details, or "" if there is nothing to show.
    """
    sections = []
    for label, path in (*result.attachments, ("log", result.log)):
        image_type = _IMAGE_TYPES.get(os.path.splitext(path)[1])
        content = _read_head_and_tail(
            os.path.join(root, path), _MAX_IMAGE_BYTES if image_type else _MAX_TEXT_BYTES
        )
        content = masks.masked_bytes(content)
        if image_type and 0 < len(content) <= _MAX_IMAGE_BYTES:
            encoded = binascii.b2a_base64(content, newline=False).decode()
            sections.append((printable(label), f"data:{image_type};base64,{encoded}", True))
        elif content and not image_type:
            sections.append((printable(label), printable(content.decode(errors="surrogateescape")), False))
    return write_details(root, result.case.cache_id, sections) if sections else ""


def write_details(root: str, cache_id: str, sections: Any) -> str:
    """Store sections as the details of a task, and return their path."""
    path = f"{STATE}/details/{id_to_path(cache_id)}.details"
    storage.save(f"{root}/{path}", _VERSION, script_json(sections))
    return path


def load_details(root: str, result: Result) -> bytes:
    """Return a result's details as JSON for the page. They are empty if it has none, or they are lost."""
    return (result.details and storage.load(f"{root}/{result.details}", _VERSION)) or b""


def _read_head_and_tail(path: str, max_bytes: int) -> bytes:
    """Return a file's content, without the middle if it is long. A directory or a missing file has none."""
    try:
        with open(path, "rb") as file:
            content = file.read(max_bytes // 2)
            if left_out := max(0, os.fstat(file.fileno()).st_size - max_bytes):
                file.seek(left_out, os.SEEK_CUR)
                content += b"\n[%d bytes left out]\n" % left_out
            return content + file.read(max_bytes // 2)
    except OSError:
        return b""
