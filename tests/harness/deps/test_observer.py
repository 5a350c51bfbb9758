"""The observer itself: it sees what strace sees, and changes no result."""

import os
import re
import shlex
import subprocess
import sys
import time

import pytest

from harness.deps.observer import syscalls, trace
from harness.deps.recorder import Recorder
from tests.harness.deps.test_observed_reads import define, run_until_cached, why
from tests.kernels.programs import needs_programs

# strace shows what each descriptor stands for, so a path needs no tracking of directories.
CALL = re.compile(r'^\d+ +(\w+)\((?:\w+<([^>]*)>, )?"([^"]+)"(.*)\) += (-?\d+)', re.MULTILINE)
LISTING = re.compile(r"^\d+ +getdents64\(\d+<([^>]*)>", re.MULTILINE)
WORKLOADS = {
    "compiler": "cc -c -o t.o t.c; ar rc t.a t.o; cc -o t t.a; ./t",
    "python": f"{sys.executable} -c 'import json, sqlite3, threading, os; list(os.walk(\"data\"))'",
    "tools": "cp -r data copy; tar czf t.tgz copy; rm -r copy; find data -type f | xargs sha1sum; ls -l data",
    # Enough calls for the fast path, which must see the same as Python does.
    "c++": "for i in 1 2; do echo '#include <regex>' | c++ -xc++ -E - -o t.i; done; make -s t",
}


@pytest.fixture
def traces(monkeypatch):
    found, usual = [], Recorder.add_trace
    monkeypatch.setattr(Recorder, "add_trace", lambda own, each: (found.append(each), usual(own, each)))
    return found


def compile_c(project, source, *flags):
    needs_programs("cc")
    subprocess.run(
        ["cc", "-xc", "-", "-o", "t", *flags], input=source, text=True, cwd=project.root, check=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKLOADS)
def test_it_sees_every_path_that_strace_sees(make_project, traces, name):
    needs_programs("strace", "cc", "c++", "make")
    project = make_project("plain")
    project.write("t.c", "#include <stdio.h>\nint main(void) { return 0; }")
    project.write("data/deep/a", "a")
    # Each process writes a file of its own, so that no line is split.
    strace = "strace -ff -y -s 4096 -e trace=%file,getdents64 -o ../calls"
    define(project, f"{strace} sh -ec {shlex.quote(WORKLOADS[name])}", env={"TMPDIR": str(project.root)})
    assert project.run().status == 0, project.log("a")
    calls = "".join(
        f"0 {line}\n" for log in project.root.parent.glob("calls.*") for line in log.read_text().splitlines()
    )
    seen = {(operation, path) for operation, path, _, _ in traces[-1].accesses}
    paths, checked = {path for _, path in seen}, 0
    for call, directory, written, flags, result in CALL.findall(calls):
        directory, name_ = os.path.split(os.path.join(directory or project.root, written).rstrip("/"))
        path, real = (
            os.path.realpath(directory).rstrip("/") + "/" + name_,
            os.path.realpath(f"{directory}/{name_}"),
        )
        if call == "getcwd" or real.startswith(("/proc/", "/sys/")) or (result == "-1" and "/../" in written):
            continue
        assert {path, real} & paths, f"{call} of {written}"
        is_read = call == "execve" or (
            call == "openat" and "O_RDONLY" in flags and "O_DIRECTORY" not in flags
        )
        if is_read and result != "-1" and os.path.isfile(real):
            assert (trace.READ, real) in seen
        if call == "openat" and "O_CREAT" in flags and result != "-1" and not real.startswith("/dev/"):
            assert {(trace.REPLACE, real), (trace.MODIFY, real)} & seen
        checked += 1
    listed = {path for path in LISTING.findall(calls) if not path.startswith(("/proc/", "/sys/"))}
    assert listed <= {path for operation, path in seen if operation in (trace.LIST, trace.IMPORTS)}
    assert checked > 100


def test_the_fast_path_invalidates_a_path_that_the_job_changes(project):
    needs_programs("cc")
    project.fast_path_library = ""
    for name in ("one", "two"):
        project.write(f"{name}/word", name)
    script = """
import os
link = os.path.abspath("link")
for target in ("one", "two"):
    os.symlink(target, link)
    for _ in range(5000): os.close(os.open(link + "/word", os.O_RDONLY))
    os.unlink(link)
"""
    run_until_cached(project, [sys.executable, "-S", "-c", script])
    assert list((project.root / "build/harness/observer").glob("*.so"))
    project.write("two/word", "new")
    assert why(project) == "two/word changed"


@pytest.mark.parametrize(("column", "header"), [(0, "asm/unistd_64.h"), (1, "asm-generic/unistd.h")])
def test_the_numbers_of_system_calls_are_the_kernels(column, header):
    needs_programs("cc")
    if column == 0 and os.uname().machine != "x86_64":
        pytest.skip("needs the headers of x86-64")
    source = f"#define __ARCH_WANT_NEW_STAT\n#define __ARCH_WANT_RENAMEAT\n#include <{header}>\n"
    source += "".join(f"@ {name} __NR_{name}\n" for name in syscalls.NUMBERS)
    output = subprocess.run(
        ["cc", "-E", "-P", "-"], input=source, capture_output=True, text=True, check=True
    ).stdout
    theirs = {name: int(number) for name, number in re.findall(r"@ (\w+) (\d+)", output)}
    ours = {name: row[column] for name, row in syscalls.NUMBERS.items() if row[column] is not None}
    # Headers before Linux 6.6 lack it.
    assert theirs | {"fchmodat2": 452} == ours


LEAK = "#include <stdlib.h>\nint main(void) { for (int i = 0; i < 9; i++) *(volatile char *)malloc(9) = 0; }"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "run", "status", "words"),
    [
        (["-fsanitize=address"], "./t", 1, "detected memory leaks"),
        (["-g"], "gdb -nx -batch -ex 'break main' -ex run -ex continue ./t", 0, "Breakpoint 1, main"),
        ([], "valgrind --leak-check=full --error-exitcode=7 ./t", 7, "definitely lost"),
    ],
    ids=["LeakSanitizer", "gdb", "valgrind"],
)
def test_tools_that_watch_a_program_work_under_it(project, flags, run, status, words):
    needs_programs(*run.split()[:1] * (run != "./t"))
    compile_c(project, LEAK, *flags)
    run_until_cached(project, run, expect={"exit": status})
    assert words in project.log("a")


@pytest.mark.slow
def test_a_shells_children_do_not_make_its_calls_fail(project):
    run = "echo >>runs; for i in $(seq 200); do true & test -e suites; echo a | grep -q a; done; wait"
    run_until_cached(project, run)
    assert (project.root / "runs").read_text() == "\n"


def test_a_shell_still_gets_its_signals_and_can_be_stopped(project):
    inner = "trap : USR1; /bin/true; mkfifo p; exec 3<p"
    run = f'sh -c "{inner}" & until test -p p; do sleep 0.01; done; kill -STOP $!; sleep 0.05; '
    run += "grep -i stop /proc/$!/status; kill -CONT $!; sleep 0.05; kill -USR1 $!; wait $! || true"
    define(project, run, timeout=20)
    assert project.run().status == 0
    # The wait for the pipe is the call's own, so the signal must end it.
    assert "Interrupted system call" in project.log("a")


def test_a_program_whose_calls_signals_interrupt_runs_again_unobserved(project):
    script = """
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
open("runs", "a").write("x")
for _ in range(3000): os.path.exists("suites") or os.abort()
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    define(project, [sys.executable, "-S", "-c", script])
    assert project.run().verdicts == {"a": "passed"}
    assert "signals interrupt" in why(project)
    project.write("runs", "")
    assert project.run().ran == {"a"}
    assert (project.root / "runs").read_text() == "x"


def test_each_thread_is_seen(project):
    for number in range(8):
        project.write(f"data/{number}", "a")
    script = "from concurrent.futures import ThreadPoolExecutor as T\n"
    script += "list(T(8).map(lambda n: open(f'data/{n}').read(), range(8)))"
    run_until_cached(project, [sys.executable, "-S", "-c", script])
    project.write("data/5", "b")
    assert why(project) == "data/5 changed"


def test_a_call_that_hides_paths_makes_the_case_always_run(project):
    compile_c(project, "#include <unistd.h>\nint main(void) { char p[120] = {0}; syscall(425, 1, p); }")
    define(project, "./t")
    assert project.run().status == 0
    assert why(project) == "it could not be observed: it used io_uring"


def test_what_a_daemon_of_an_earlier_case_reads_counts_for_no_other(project):
    project.write("data", "a")
    daemon = "setsid sh -c 'while :; do read x <data; echo >started; sleep 0.02; done' >/dev/null 2>&1 &"
    cases = f"""
        first: {{run: "{daemon} until test -e started; do sleep 0.01; done"}}
        a: {{run: sleep 0.2, cache: true}}
    """
    project.cases(cases)
    project.harness("run", "-j1")
    time.sleep(0.05)
    project.write("data", "b")
    assert why(project) == "up to date"
