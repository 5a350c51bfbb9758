"""Writes a digest of Python code that no comment or blank line can change.

usage: fingerprint.py OUTPUT SKIPPED PATH...

SKIPPED names the subdirectories to leave out, with commas between them. The `kernel` kind runs this as a
build, on the code that runs and judges a kernel.
"""

import ast
import hashlib
import sys
from pathlib import Path


def main(output: str, skipped: str, *paths: str) -> None:
    """Write a digest of the syntax trees of the Python files in `paths` to the file `output`."""
    digest, left_out = hashlib.sha256(), set(skipped.split(","))
    for top in map(Path, paths):
        for path in [top] if top.suffix == ".py" else sorted(top.rglob("*.py")):
            name = path.relative_to(top.parent)
            if left_out.isdisjoint(name.parts):
                tree = ast.dump(ast.parse(path.read_bytes(), path), annotate_fields=False)
                digest.update(f"{name}\n{tree}\n".encode())
    Path(output).write_text(digest.hexdigest())


if __name__ == "__main__":
    main(*sys.argv[1:])
