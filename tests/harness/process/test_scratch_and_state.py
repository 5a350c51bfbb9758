"""Deep checkouts, scripts that wipe `build/`, Ctrl-Z, read-only trees, and what a killed run leaves."""

import errno
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from harness import storage


def test_tmpdir_has_room_for_a_socket_wherever_the_checkout_is(make_project, monkeypatch):
    project = make_project("deep/" * 30 + "p")
    monkeypatch.setenv("TMPDIR", str(project.root))
    project.write(
        "bind.py",
        "import os, socket\nsocket.socket(socket.AF_UNIX).bind(os.environ['TMPDIR'] + '/' + 'a' * 45)",
    )
    project.cases(f"it: {{run: [{sys.executable}, bind.py]}}")
    assert project.run().status == 0


def test_a_script_that_starts_by_removing_build_passes_and_keeps_its_log(project):
    project.cases("it: {run: 'echo before; rm -rf build; touch \"$TMPDIR/a\"; echo after', cache: true}")
    assert project.program("harness", "run").verdicts == {"it": "passed"}
    assert project.log("it") == "before\nafter\n"


def test_a_failure_keeps_its_log_though_a_later_case_removes_build(project):
    project.cases("bad: {run: echo evidence; false}\nwipes: {run: rm -rf build}")
    project.program("harness", "run", "-j1")
    assert (project.root / "build/reports/logs/s/bad.log").read_text() == "evidence\n"


def test_a_tree_too_deep_for_python_goes_with_tmpdir(project):
    project.cases(f'it: {{run: \'echo "$TMPDIR"; mkdir -p "$TMPDIR/{"d/" * 1100}"\', observe: false}}')
    assert project.run().status == 0
    assert not os.path.exists(project.log("it").strip())


@pytest.mark.slow
def test_time_under_ctrl_z_is_not_the_cases(project, wait_until):
    project.cases("it: {run: 'touch started; until test -e go; do sleep 0.01; done', timeout: 1.5}")
    process = project.start("harness", "run")
    wait_until((project.root / "started").exists)
    process.send_signal(signal.SIGSTOP)
    time.sleep(1.7)
    process.send_signal(signal.SIGCONT)
    time.sleep(0.1)
    project.write("go", "")
    assert project.finish(process).verdicts == {"it": "passed"}


@pytest.mark.parametrize("command", ["list", "lint", "why"])
def test_a_command_that_runs_nothing_works_in_a_read_only_tree(project, monkeypatch, command):
    def refuse(path, *_):
        raise OSError(errno.EROFS, "Read-only file system", path)

    project.cases("it: {run: 'true', inputs: [suites]}")
    project.fast_path_library = ""
    monkeypatch.setattr(storage, "open_new", refuse)
    report = project.harness(command)
    assert (report.status, report.output.count("\n")) == (0, 1)
    assert os.listdir(project.root / "build/harness") == ["bytecode"]


def test_a_temporary_folder_goes_with_its_run_or_after_a_kill_with_the_next(project, wait_until):
    project.cases("it: {run: 'echo \"$TMPDIR\" > new; mv new place; test -e go || sleep 60'}")
    place = project.root / "place"
    process = project.start("harness", "run")
    wait_until(place.exists)
    first = Path(place.read_text().strip())
    process.kill()
    process.communicate()
    project.write("go", "")
    assert project.run().status == 0
    assert not first.parent.parent.exists() and not Path(place.read_text().strip()).parent.parent.exists()
