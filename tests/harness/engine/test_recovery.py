"""Signals at random moments, damaged state, a full disk, and cases that misbehave."""

import errno
import os
import random
import re
import resource
import signal
import time
from pathlib import Path

import pytest

from harness import storage
from harness.cache import journal
from tests.harness.everything import CASES, fill
from tests.untraced import untraced

MOMENTS = int(os.environ.get("SIGNAL_MOMENTS", "6"))
JOBS = 2


def processes_in(root):
    """Return the ids of a run's processes, which all have the project as their working directory."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            found += [entry.name] * (entry / "cwd").readlink().is_relative_to(root)
        except OSError:
            continue
    return found


@pytest.mark.exhaustive
@pytest.mark.usefixtures("is_running")
@pytest.mark.parametrize("moment", range(MOMENTS))
def test_a_signal_at_a_random_moment_loses_only_the_cases_in_flight(project, wait_until, tmp_path, moment):
    draw, number = random.Random(moment), (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)[moment % 3]
    script = "sleep 600 & setsid sleep 600 & sleep 0.01; echo ${{ n }} >> ended; test ${{ n }} != 7"
    project.toy_cases(
        f"""
        command:
          {{kind: command, matrix: {{n: {list(range(20))}}}, needs: [copy], inputs: [], run: "{script}"}}
        forked: {{matrix: {{n: {list(range(20, 30))}}}, python: "os.system('{script}')"}}
        """,
        "builds: {copy: {run: cp source.txt build/copy, inputs: [source.txt], outputs: [build/copy]}}",
    )
    ended, options = project.write("ended", ""), [f"-j{JOBS}", *["--cache", str(tmp_path)] * (moment % 2)]
    process = project.start("doit", "s", *options, start_new_session=True)
    # Python has no handler of ours until it has started. After that, any moment up to the reports will do.
    wait_until((project.root / "build/harness/lock").exists)
    progress = max(0, draw.randrange(-6, 31))
    wait_until(lambda: len(ended.read_text().split()) >= progress)
    time.sleep(draw.random() * (0.02 if progress else 0.3))
    # A terminal signals the whole group.
    (os.killpg if draw.random() < 0.5 else os.kill)(process.pid, number)
    assert project.finish(process).status in (130, -number, 1)
    wait_until(lambda: not processes_in(project.root))

    before = set(ended.read_text().split())
    report = project.run(*options)
    assert "warning" not in report.output
    assert [name for name, verdict in report.verdicts.items() if verdict != "passed"] == ["command-7"]
    again = {name.partition("-")[2] for name in report.ran}
    assert again >= set(map(str, range(30))) - before
    assert len(again & before - {"7"}) <= JOBS
    # A process that was sent SIGKILL takes a moment to go. One that was missed would sleep for ten minutes.
    wait_until(lambda: not processes_in(project.root))


DAMAGES = {
    "cut short": lambda content, draw: content[: draw.randrange(len(content))],
    "garbled": lambda content, draw: (
        content[: (at := draw.randrange(len(content)))] + bytes([content[at] ^ 1]) + content[at + 1 :]
    ),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_to_any_part_of_the_state_costs_a_warning_and_changes_no_verdict(native, damage):
    draw = random.Random(damage)
    fill(native).run("--cov")
    state = native.root / "build/harness"
    parts = [
        state / name
        for name in ("stat-cache", "manifests", "pieces", "details", "coverage", "journal", "deps", "builds")
    ]
    parts.append(native.root / "build/native-cov/CMakeFiles/harness.state")
    for part in parts:
        for path in filter(Path.is_file, (part, *part.rglob("*"))):
            path.write_bytes(DAMAGES[damage](path.read_bytes(), draw))
    report = native.run("--cov")
    assert (report.status, report.verdicts) == (0, dict.fromkeys(CASES, "passed"))
    assert all(
        name in report.output for name in ("journal is damaged", "stat-cache is", "manifests/", "state is")
    )
    for part in (state / "pieces", state / "coverage", state / "details"):
        for path in filter(Path.is_file, part.rglob("*")):
            path.write_bytes(DAMAGES[damage](path.read_bytes(), draw))
        report = native.run("--cov")
        assert report.status == 0
        assert re.search(rf"warning: .*/{part.name}/.* is damaged", report.output)
    assert "warning" not in native.run("--cov").output


@pytest.mark.parametrize("folder", ["stages", "blobs"])
def test_a_damaged_stage_is_reported_though_a_worker_found_it(project, folder):
    project.toy_cases("a:")
    project.run()
    for path in (project.root / "build/harness" / folder).iterdir():
        path.unlink()
        path.write_text("evil")
    project.toy_cases("a: {retries: 1}")
    report = project.run()
    assert report.verdicts == {"a": "passed"}
    assert re.search(rf"warning: .*/{folder}/.* is damaged", report.output)


def test_a_journal_cut_between_two_lines_is_noticed(project):
    project.cases("a: {matrix: {n: [1, 2]}, run: 'true', inputs: []}")
    project.run()
    path = project.root / "build/harness/journal"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert "journal is damaged" in project.run().output


def test_a_damaged_database_of_doits_own_is_made_again(project):
    project.cases("a: {run: 'true'}")
    project.program("doit")
    project.write(
        "dodo.py", "def task_own(): return {'actions': ['echo ran > ran'], 'file_dep': ['dodo.py']}"
    )
    project.program("doit", "own")
    for path in project.root.glob("build/harness/doit.db*"):
        path.write_text("junk")
    (project.root / "ran").unlink()
    report = project.program("doit", "own")
    assert (report.status, (project.root / "ran").exists()) == (0, True)
    assert "is damaged" in report.output


def test_state_of_another_version_is_rebuilt_and_never_read(project, monkeypatch):
    project.toy_cases("a:\nb: {kind: command, run: 'true', inputs: []}")
    save = storage.save
    with monkeypatch.context() as patch:
        patch.setattr(journal, "_HEADER", b"harness journal 999 of %d")
        patch.setattr(
            storage, "save", lambda path, version, value: save(path, f"{version}.1", "of another shape")
        )
        project.run()
    report = project.run()
    assert (report.status, report.ran) == (0, {"a", "b"})
    assert "of another version" in report.output


@pytest.mark.exhaustive
@pytest.mark.parametrize("max_bytes", [0, 300, 3000, 30_000])
def test_running_out_of_room_anywhere_is_a_clear_error_and_caches_no_false_pass(project, max_bytes):
    project.cases(
        f"a: {{matrix: {{n: {list(range(30))}}}, run: 'yes | head -c 2000; cat word', inputs: [word]}}"
    )
    project.write("word", "x" * 40_000)
    project.program("harness", "lint")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))

    with untraced():  # Our own coverage would run out of room too.
        report = project.finish(project.start("harness", "run", preexec_fn=limit))
    assert report.status == 1
    assert re.search(
        r"the disk is full, so the harness cannot write \S.*build/.*Free some space", report.output
    )
    assert not list(project.root.rglob("*.tmp"))
    assert len(project.run().ran) == 30


def test_a_failure_that_could_not_be_written_down_still_erases_the_pass(project, monkeypatch):
    project.cases("a: {run: test ! -e sabotage, inputs: []}")
    project.run()
    project.write("sabotage", "")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(journal, "write_atomically", full)
        assert "the disk is full" in project.run("--force").output
    assert project.run().verdicts == {"a": "failed"}


FORKED = "{kind: toy, python: \"os.system('''%s''')\", timeout: %s}"


@pytest.mark.exhaustive
@pytest.mark.usefixtures("is_running")
@pytest.mark.parametrize("case", ['{run: "%s", timeout: %s}', FORKED], ids=["command", "forked"])
@pytest.mark.parametrize(
    ("script", "seconds", "verdict"),
    [
        ("echo start; yes", 0.5, "timeout"),
        ("echo start; yes >&2 & sleep 0.1", 60, "passed"),
        ("echo start; setsid yes & sleep 0.1", 60, "passed"),
        ("echo start; (setsid sleep 600 &)", 60, "passed"),
        ("echo start; trap true TERM INT HUP; while true; do sleep 0.05 || true; done", 0.3, "timeout"),
        ("echo start; cat; read line || true; cat /dev/tty || true", 60, "passed"),
    ],
    ids=["floods", "a child floods", "a stray floods", "a daemon", "ignores SIGTERM", "reads"],
)
def test_a_case_that_misbehaves_neither_hangs_nor_bloats_the_run(project, case, script, seconds, verdict):
    project.toy_cases("")
    project.cases(f"a: {case % (script, seconds)}")
    assert project.run().verdicts == {"a": verdict}
    assert project.log("a").startswith("start\n")
    files = [path for path in (project.root / "build").rglob("*") if path.name != "a.log.gz"]
    assert sum(path.stat().st_size for path in files) < 5 << 20
    assert not [pid for pid in processes_in(project.root) if pid != str(os.getpid())]


def test_each_case_gets_an_empty_temporary_folder_whatever_the_last_did_to_its_own(project):
    deeds = ["true", "touch $TMPDIR/litter", "chmod 0 $TMPDIR", "rmdir $TMPDIR", "true", "true"]
    check = 'echo $TMPDIR; test -z "$(ls -A "$TMPDIR")"; stat -c %a "$TMPDIR"'
    quoted = (deed.replace("$TMPDIR", '"$TMPDIR"') for deed in deeds)
    project.cases("\n".join(f"c{n}: {{run: '{check}; {deed}'}}" for n, deed in enumerate(quoted)))
    report = project.run("-j1")
    assert report.status == 0
    folders, modes = zip(*(project.log(name).splitlines() for name in report.cases), strict=True)
    assert (len(set(folders)), len(set(modes))) == (len(deeds), 1)
