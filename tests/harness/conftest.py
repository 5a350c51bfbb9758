"""A scratch project that tests fill with files and run the harness on."""

import io
import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import storage
from harness.commands.dispatch import harness_command
from harness.deps.observer.fast_path import compile_library, save_library
from harness.engine.workspace import Workspace
from tests.kernels.programs import needs_programs

FIXTURES = Path(__file__).parent / "fixtures"
# Loading those of our own environment would take a third of each small pytest session.
NO_PLUGINS = "{PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1'}"
DOIT_SETTINGS = "[tool.doit.plugins.command]\n" + "".join(
    f'{name} = "harness.doit:{name.title()}"\n'
    for name in ("run", "list", "info", "clean", "forget", "ignore")
)


class Report(NamedTuple):
    status: int
    output: str
    # The entries of results.json, by the last part of their ids.
    cases: dict

    @property
    def verdicts(self):
        return {name: case["status"] for name, case in self.cases.items()}

    @property
    def ran(self):
        """The names of the cases that really ran, and were not cached."""
        return {name for name, case in self.cases.items() if case["reason"] and not case["cached"]}


class Project:
    def __init__(self, root, bytecode, fast_path_library=""):
        self.root = root
        # The observer's library, compiled once for all projects.
        self.fast_path_library = fast_path_library
        self._bytecode = bytecode
        (root / "suites").mkdir(parents=True, exist_ok=True)

    def write(self, name, text, executable=False):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        if executable:
            path.chmod(0o755)
        return path

    def edit_in_secret(self, name, old, new):
        """Replaces text in a file, but keeps its size, its inode and its mtime."""
        path = self.root / name
        before = path.stat()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert path.stat().st_size == before.st_size

    def cases(self, cases, rest="", kind="command"):
        """Writes the suite `s`. Its first case is on line 4."""
        if kind == "pytest":
            rest = f"{textwrap.dedent(rest)}\nenv: {NO_PLUGINS}"
        body = textwrap.indent(textwrap.dedent(cases).strip("\n"), "  ")
        self.write("suites/s.yaml", f"suite: s\nkind: {kind}\ncases:\n{body}\n{textwrap.dedent(rest)}")

    def toy_cases(self, cases, rest=""):
        self.write("compiler/rules.py", "def translate(text):\n    return text.lower()\n")
        self.write("source.txt", "GOOD")
        self.cases(cases, rest, kind="toy")

    def load(self, **params):
        return Workspace(str(self.root), str(self.root)).load(params).tasks

    def harness(self, *arguments):
        """Runs a command in this process, which is many times faster than `program`."""
        self._share_bytecode()
        storage._warning_counter.cache_clear()  # A process warns of a damaged folder only once.
        output = io.StringIO()
        with chdir(self.root), redirect_stdout(output), redirect_stderr(output):
            status = harness_command(str(self.root), arguments)
        return self._report(status, output.getvalue())

    def run(self, *arguments):
        return self.harness("run", "-j2", *arguments)

    def start(self, name, *arguments, cwd=".", **options):
        self._share_bytecode()
        if name == "doit" and not (self.root / "pyproject.toml").exists():
            self.write("pyproject.toml", DOIT_SETTINGS)
            (self.root / "dodo.py").touch()
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
        command = [Path(sys.executable).with_name(name), *arguments]
        environment = os.environ | {"PYTHONPATH": str(FIXTURES)}
        return subprocess.Popen(command, cwd=self.root / cwd, env=environment, **options)

    def program(self, name, *arguments, cwd="."):
        return self.finish(self.start(name, *arguments, cwd=cwd))

    def doit(self, *arguments):
        return self.program("doit", *arguments)

    def finish(self, process):
        output = process.communicate(timeout=120)[0]
        return self._report(process.returncode, output)

    def log(self, name):
        return (self.root / f"build/harness/logs/s/{name}.log").read_text(errors="replace")

    def _share_bytecode(self):
        """Compiling the harness anew for each project would take most of the tests' time."""
        link = self.root / "build/harness/bytecode"
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(self._bytecode)
            if self.fast_path_library:
                save_library(self.fast_path_library, str(link.with_name("observer")))

    def _report(self, status, output):
        assert "Traceback (most recent call last)" not in output
        results = self.root / "build/reports/results.json"
        cases = json.loads(results.read_text())["cases"] if results.exists() else []
        return Report(status, output, {case["id"].rpartition(":")[2]: case for case in cases})


@pytest.fixture(scope="session")
def make_project(tmp_path_factory):
    bytecode = tmp_path_factory.mktemp("bytecode")
    fast_path_library = compile_library(str(tmp_path_factory.mktemp("observer")))
    return lambda name="a [b] é": Project(
        tmp_path_factory.mktemp("project").resolve() / name, bytecode, fast_path_library
    )


@pytest.fixture(autouse=True)
def _toy_kinds(monkeypatch):
    monkeypatch.syspath_prepend(FIXTURES)


@pytest.fixture
def project(make_project):
    return make_project()


@pytest.fixture
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)

    return wait


@pytest.fixture
def is_running():
    def check(pid):
        try:
            return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except (FileNotFoundError, ProcessLookupError):
            return False

    if not Path("/proc/self/stat").exists():
        pytest.skip("needs /proc")
    return check


@pytest.fixture
def native(make_project):
    """A project whose path CMake can take: it reads brackets as a list's."""
    needs_programs("cmake", "make", "ninja", "cc")
    return make_project("a b é")
