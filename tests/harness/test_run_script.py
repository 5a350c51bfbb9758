"""`./run` installs pytest only for what may need it."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "run"


@pytest.mark.parametrize(
    ("command", "installed"),
    [
        ("doit st:backend", ["core"]),
        ("doit st:e2e st:backend:one -j 2 --variant v35 --no-skips", ["core"]),
        ("harness run st:e2e", ["core"]),
        ("doit onnx", ["core", "test"]),
        ("kernels run a.graph", ["core"]),
        ("kernels run a.onnx --target host", ["core", "onnx"]),
        ("harness list", ["core"]),
        ("doit st:backend --shard 1/2 --cache shared", ["core"]),
        ("doit st:backend --cluster host:8786", ["core", "cluster"]),
        ("harness watch st:backend", ["core", "watch"]),
        ("doit", ["core", "test"]),
        ("doit ut:all st:all", ["core", "test"]),
        ("harness run st:backend st:tools", ["core", "test"]),
    ],
)
def test_the_test_extra_is_installed_unless_only_kernel_suites_are_selected(project, command, installed):
    shutil.copy(SCRIPT, project.root)
    for name in ("pyproject.toml", "constraints.txt"):
        project.write(name, "")
    project.write(".venv/noted-root", f"{project.root}\n")
    for name in ("python", "doit", "harness", "kernels"):
        project.write(f".venv/bin/{name}", '#!/bin/sh\necho "$@"\n', executable=True)
    done = subprocess.run(
        [project.root / "run", *command.split()], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == command.split()[1:]
    notes = [line.split()[2] for line in done.stderr.splitlines() if line.startswith("run: installing")]
    assert notes == installed
