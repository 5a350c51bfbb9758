"""Checks the files and directories that a command's `expect.files` names."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.expectations import check_text
from harness.goldens import Goldens
from harness.layout import IN_TMPDIR
from harness.model import Context


def check_files(expected: Mapping[str, Mapping[str, Any]], context: Context) -> Iterator[str]:
    tmpdir = context.environment.get("TMPDIR", "")
    for name, checks in expected.items():
        path = (
            Path(tmpdir, name.removeprefix(IN_TMPDIR)) if name.startswith(IN_TMPDIR) else context.root / name
        )
        if path.is_file():
            text = path.read_bytes().decode(errors="surrogateescape")
            yield from check_text(
                text, checks, label=name, root=context.root, update=context.update, tmpdir=tmpdir
            )
        elif not path.is_dir():
            yield f"it did not make {name}"
        elif checks.keys() != {"golden"}:
            yield f"{name} is a directory, so `golden` is the only check that it can have"
        else:
            goldens = Goldens(context.root, tmpdir, context.update)
            yield from goldens.check_directory(path, checks["golden"].rstrip("/"), name.rstrip("/"))
            for note in goldens.notes:
                print(note, file=sys.stderr)
