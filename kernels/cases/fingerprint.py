"""A digest of the code that runs and judges a kernel, which no comment or blank line can change."""

import ast
import hashlib
from pathlib import Path

# All that `tools.judge` may import, as an import-linter contract holds, and the code that calls it.
_FOLDERS = ("ir", "device", "native", "simulator", "runtime", "check", "tools", "cases")


def judging_digest(package: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for folder in _FOLDERS for path in (package / folder).rglob("*.py")):
        tree = ast.dump(ast.parse(path.read_bytes()), annotate_fields=False)
        digest.update(f"{path.relative_to(package)}\n{tree}\n".encode())
    return digest.hexdigest()
