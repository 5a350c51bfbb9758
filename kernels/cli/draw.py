"""`kernels draw`: draws a graph before and after fusion."""

import shutil
import subprocess
from argparse import Namespace
from pathlib import Path

from kernels.cli.lookup import find_case_with_options
from kernels.driver.testing.settings import generate_program
from kernels.ir.dot import dot_text
from kernels.ir.errors import KernelsError


def draw(options: Namespace) -> int:
    """Write before.dot and after.dot, and an SVG of each if Graphviz is installed."""
    case, root = find_case_with_options(options)
    program = generate_program(case, root)
    dot = shutil.which("dot")
    for name, text in (("before", dot_text(program.graph)), ("after", program.fused.to_dot())):
        path = Path(options.output, f"{name}.dot")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
            print(path)
            if dot:
                _render(dot, text, path.with_suffix(".svg"))
        except OSError as error:
            raise KernelsError(f"cannot write to {path.parent}: {error.strerror}") from None
    if not dot:
        print("For SVG too, install Graphviz: its dot program was not found.")
    return 0


def _render(dot: str, text: str, path: Path) -> None:
    done = subprocess.run([dot, "-Tsvg"], input=text.encode(), capture_output=True, check=False)
    if done.returncode:
        raise KernelsError(f"Graphviz could not draw {path}: {done.stderr.decode(errors='replace').strip()}")
    path.write_bytes(done.stdout)
    print(path)
