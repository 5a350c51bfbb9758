import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


class Shell:
    """Types commands in a folder, as a user with our programs on PATH would."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def __call__(self, line, status=0):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        done = subprocess.run(
            ["sh", "-ec", line],
            cwd=self.folder,
            env=os.environ | {"PATH": path, "COVERAGE_PROCESS_START": ""},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    @property
    def results(self):
        return json.loads((self.folder / "build/reports/results.json").read_text())

    @property
    def verdicts(self):
        return {case["id"]: case["status"] for case in self.results["cases"]}


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)
