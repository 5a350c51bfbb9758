"""--cov-diff, on a real Git repository in which the project is a subdirectory."""

import shutil
import subprocess
import sys

import pytest

from harness.coverage.changes import changed_lines, merge_base
from harness.coverage.model import FileCoverage
from tests.kernels.programs import needs_programs

OLD = "def idle(x):\n    return max(\n        x,\n        1,\n    )\nprint(1)\n"


@pytest.fixture
def git(project):
    needs_programs("git")

    def run(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@b", *arguments]
        subprocess.run(command, cwd=project.root.parent, check=True, capture_output=True)

    project.write(".gitignore", "build\ncov\nshard*\n")
    project.write("m.py", OLD)
    run("init", "-b", "main")
    run("add", "-A")
    run("commit", "-m", "Start")
    run("checkout", "-b", "topic")
    return run


def test_the_changes_are_those_since_the_branch_began_at_their_present_lines(project, git):
    odd = 'é "a"\tb.c'
    project.write("moved.c", OLD)
    project.write(odd, "a\n")
    git("add", "-A")
    git("commit", "-m", "Add")
    git("branch", "base")
    git("mv", project.root / "moved.c", project.root / "new name.c")
    project.write("new name.c", f"{OLD}++ b/m.py\n")
    git("commit", "-am", "Rename")
    git("checkout", "base")
    project.write("m.py", "print(2)\n")
    git("commit", "-am", "Change elsewhere")
    git("checkout", "topic")
    git("config", "diff.noprefix", "true")
    project.write("new name.c", f"first\n{OLD}++ b/m.py\n")
    project.write(odd, "a\nb\n")
    project.write("untracked.c", "a\n")
    files = {name: FileCoverage("gcov", {1: 0}) for name in ("m.py", "new name.c", odd, "untracked.c")}
    root = str(project.root)
    assert changed_lines(root, merge_base(root, "base"), files) == {
        "new name.c": [1, 8],
        odd: [2],
        "untracked.c": [1],
    }


@pytest.mark.slow
def test_changed_lines_have_their_own_threshold_also_in_merged_shards(project, git):
    project.cases(f"it: {{run: {sys.executable} m.py, inputs: []}}", "coverage: {diff: {fail_under: 60}}")
    report = project.run("--cov-diff", "main")
    assert (report.status, "lines changed since main: 0 of 0\n" in report.output) == (0, True)
    project.write("m.py", OLD.replace("1", "2"))
    expected = (
        "lines changed since main: 1 of 2 (50.0%)\n  m.py did not run 2\nFAILED coverage: changed lines"
    )
    report = project.run("--cov-diff", "main")
    assert (report.status, expected in report.output) == (1, True)
    assert project.run("--cov").status == 0
    for number in (1, 2):
        assert project.run("--cov-diff", "main", f"--shard={number}/2").status == 0
        shutil.copytree(project.root / "build/reports", project.root / f"shard{number}")
    report = project.harness("merge", "shard1", "shard2")
    assert (report.status, expected in report.output) == (1, True)


def test_an_unknown_ref_is_refused_before_anything_runs(project, git):
    project.cases("it: {run: touch ran}")
    report = project.run("--cov-diff", "mian")
    assert (report.status, (project.root / "ran").exists()) == (2, False)
    assert "--cov-diff cannot compare HEAD with 'mian'" in report.output
