"""Writes a digest of Python code that no comment or blank line can change: `fingerprint.py OUTPUT FOLDER...`.

The `kernel` kind runs it as a build, on the code that runs and judges a kernel.
"""

import ast
import hashlib
import sys
from pathlib import Path


def main(output: str, *folders: str) -> None:
    digest = hashlib.sha256()
    for path in (path for folder in folders for path in sorted(Path(folder).rglob("*.py"))):
        tree = ast.dump(ast.parse(path.read_bytes(), path), annotate_fields=False)
        digest.update(f"{path.parent.name}/{path.name}\n{tree}\n".encode())
    Path(output).write_text(digest.hexdigest())


if __name__ == "__main__":
    main(*sys.argv[1:])
