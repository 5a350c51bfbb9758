"""The dependencies that the observer finds for a command with none declared, and what it leaves out."""

import os
import py_compile
import shutil
import socket
import subprocess
import sys

import pytest
import yaml

from harness.process import pool, slots
from tests.kernels.programs import needs_programs

PYTHON = f"{sys.executable} -S"
C_READER = '#include <stdio.h>\nint main(void) { return fgetc(fopen("data/word", "r")) != 103; }'


def define(project, run, rest="", **keys):
    """Write a manifest with one cacheable command case, `a`. `rest` is more text for the manifest."""
    case = yaml.safe_dump({"a": {"run": run, "cache": True, **keys}}, allow_unicode=True)
    project.cases(case, rest)


def run_until_cached(project, run, **keys):
    """Define the case `a`, run it once, and check that its pass is cached."""
    define(project, run, **keys)
    first = project.run()
    assert first.verdicts == {"a": "passed"}, first.output
    assert why(project) == "up to date"


def why(project):
    """Return the reason that `harness why` gives for the case `a`."""
    return project.harness("why", "s:a").output.removeprefix("s:a: ").removeprefix("would run: ").strip()


def shell(project, script):
    subprocess.run(["sh", "-ec", script], cwd=project.root, check=True)


@pytest.fixture(autouse=True)
def _files(project):
    project.write("data/word", "good\n")
    project.write("other/word", "evil\n")
    project.write("unread", "1")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "run", "change", "reason"),
    [
        ("", "env -i /bin/grep good data/word", "echo evil >data/word", "data/word changed"),
        ("", "cd data; grep good ../data/./word", "echo evil >data/word", "data/word changed"),
        ("", "test ! -e data/veto", "touch data/veto", "data/veto was added"),
        ("", "test ! -e a/b/c", "mkdir -p a/b/c", "a/b/c was added"),
        ("", "test -s data/word", ": >data/word", "data/word changed"),
        ("", "test ! -x data/word", "chmod +x data/word", "data/word changed"),
        ("", "test ! -L data/word", "ln -sf ../other/word data/word", "data/word changed"),
        ("", "test $(stat -c %s data/word) = 5", "echo >>data/word", "data/word changed"),
        ("", "test $(ls data) = word", "touch data/more", "data/more was added"),
        ("", "grep -r good data", "rm data/word", "data/word was removed"),
        ("ln -s data in", "grep good in/word", "ln -sfn other in", "in changed"),
        ("ln -s gone in", "test $(readlink in) = gone", "ln -sfn lost in", "in changed"),
        ("ln -s data in", "cd in; grep good word", "ln -sfn other in", "in changed"),
        (
            "",
            'ln -s "$PWD/data" "$TMPDIR/in"; grep good "$TMPDIR/in/word"',
            "echo >data/word",
            "data/word changed",
        ),
        ("", 'ln data/word "$TMPDIR/in"; grep good "$TMPDIR/in"', "echo >data/word", "data/word changed"),
        ("", "grep good /proc/self/cwd/data/word", "echo >data/word", "data/word changed"),
        (
            "",
            "(grep good data/word >$TMPDIR/o &); sleep 0.1; test -s $TMPDIR/o",
            "echo >data/word",
            "data/word changed",
        ),
        ("mkdir out", "echo >out/new", "rm -r out", "out was removed"),
        ("cp /bin/true i; echo '#!./i' >s; chmod +x s", "./s", "cp /bin/false i", "i changed"),
        ("", "test -e kept || cp data/word kept; grep good kept", "echo >kept", "kept"),
        (
            "cp data/word kept",
            "test kept -nt data/word || cp data/word kept; grep good kept",
            "echo evil >data/word",
            "data/word",
        ),
        (
            "echo 'ok = 1' >m.py",
            f"{PYTHON} -c 'import m, sys; sys.exit(not m.ok)'",
            "echo 'ok = 0' >m.py",
            "m.py changed",
        ),
        (
            "",
            f"{PYTHON} -c 'import colorsys'",
            "echo 'raise SystemExit(1)' >colorsys.py",
            "colorsys.py was added",
        ),
        (
            "",
            f"{PYTHON} -c 'import glob, sys; sys.exit(len(glob.glob(\"*.x\")))'",
            "touch a.x",
            "a.x was added",
        ),
    ],
)
def test_a_change_to_what_was_observed_is_named_and_fails_the_case(project, before, run, change, reason):
    shell(project, before)
    define(project, run.replace("$TMPDIR/o", '"$TMPDIR/o"'))
    # The second run settles a script that asks whether its own file is there yet.
    assert [project.run().status for _ in range(2)] == [0, 0]
    assert why(project) == "up to date"
    shell(project, change)
    assert reason in why(project)
    assert project.run().verdicts == {"a": "failed"}


@pytest.mark.parametrize("flags", [["-static"], []], ids=["static", "dynamic"])
def test_a_native_program_is_seen_with_or_without_the_loader(project, flags):
    needs_programs("cc")
    subprocess.run(
        ["cc", "-xc", "-", "-o", "t", *flags], input=C_READER, text=True, cwd=project.root, check=True
    )
    run_until_cached(project, ["env", "-i", "./t"])
    project.edit_in_secret("data/word", "good", "evil")
    assert project.run().verdicts == {"a": "failed"}


def test_python_does_not_run_the_bytecode_of_an_edited_module(project):
    py_compile.compile(project.write("m.py", "ok = 1"))
    run_until_cached(project, f"{PYTHON} -c 'import m, sys; sys.exit(not m.ok)'")
    project.edit_in_secret("m.py", "1", "0")
    assert project.run().verdicts == {"a": "failed"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "change"),
    [
        ("grep good data/word", "echo 2 >unread; touch data/new new data/word"),
        ("test -e unread", "echo longer >unread"),
        ("test ! -e a/b", "mkdir a; touch a/c"),
        ("ls data", "echo evil >data/word"),
        ("date +%N >out; cat out", "echo other >out"),
        ("echo more >>unread", "echo other >unread"),
        ("echo more >>log", "rm log"),
        ("mkdir -p out/deep; cp data/word out/deep; mv out/deep/word out", "rm -r out"),
        ('echo >"$TMPDIR/a"; ls "$TMPDIR"; cat /proc/uptime /sys/kernel/uevent_seqnum', ""),
        ("head -c 1 /dev/urandom /dev/zero /dev/null; mkfifo p; echo >p & cat p; rm p", ""),
        ("chmod +x data/word; cat data/word", ""),
        ("flock lock true", ""),
        (f"{PYTHON} -c 'import json'", "touch notes.txt"),
        ("ls", "mkdir __pycache__"),
    ],
)
def test_a_change_to_what_is_not_an_input_reruns_nothing(project, run, change):
    run_until_cached(project, run)
    shell(project, change)
    assert project.run().ran == set()


def test_a_compilers_output_and_ccaches_folder_are_not_inputs(project, tmp_path):
    needs_programs("cc", "ccache")
    project.write("t.c", '#include "t.h"\nint main(void) { return V; }')
    project.write("t.h", "#define V 0")
    run_until_cached(project, f"CCACHE_DIR={tmp_path} ccache cc -c t.c; cc -o t t.o; ./t")
    assert project.run("--force").status == 0
    shutil.rmtree(tmp_path)
    assert project.run().ran == set()
    project.edit_in_secret("t.h", "0", "1")
    assert project.run().verdicts == {"a": "failed"}


@pytest.mark.parametrize(
    "run",
    [
        "echo x >>log; test $(wc -l <log) = 1",
        "test ! -e marker; touch marker",
        "grep good data/word; echo evil >data/word",
        "rm unread",
        "mv data moved; grep good moved/word",
    ],
)
def test_a_case_that_changes_its_own_input_is_not_run_until_cached(project, run):
    define(project, run)
    assert [project.run().status for _ in range(2)] == [0, 1]


def test_an_edit_that_is_undone_while_the_case_runs_is_noticed(project, wait_until):
    define(project, "cat data/word; touch started; until test -e go; do sleep 0.01; done", ignore=["go"])
    process = project.start("harness", "run")
    wait_until((project.root / "started").exists)
    project.edit_in_secret("data/word", "good", "evil")
    project.edit_in_secret("data/word", "evil", "good")
    project.write("go", "")
    assert project.finish(process).status == 0
    assert why(project) == "data/word changed while it last ran"


@pytest.mark.parametrize("run", ["tool", ["tool"], "env tool", "make -s"])
def test_only_a_change_to_path_that_changes_a_look_up_reruns(project, monkeypatch, tmp_path, run):
    needs_programs("make")
    project.write("Makefile", "all:\n\ttool\n")
    project.write("bin/tool", "#!/bin/sh\n", executable=True)
    (evil := tmp_path / "tool").write_text("#!/bin/sh\nexit 1")
    evil.chmod(0o755)
    path = f"{project.root}/bin:{os.environ['PATH']}"
    monkeypatch.setenv("PATH", path)
    run_until_cached(project, run)
    monkeypatch.setenv("PATH", f"/nowhere:{project.root}/data:{path}:{tmp_path}")
    assert why(project) == "up to date"
    monkeypatch.setenv("PATH", f"{tmp_path}:{path}")
    assert why(project) == f"tool on PATH is now {evil}"
    assert project.run().verdicts == {"a": "failed"}


def test_a_program_that_was_not_found_counts_on_any_part_of_path(project, monkeypatch):
    project.write("bin/tool", "#!/bin/sh\n", executable=True)
    run_until_cached(project, "if command -v tool; then false; fi")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{project.root}/bin")
    assert project.run().verdicts == {"a": "failed"}


def test_another_home_counts_only_where_it_was_looked_in(project, monkeypatch, tmp_path):
    for name in ("first", "alike", "unlike"):
        (tmp_path / name).mkdir()
    (tmp_path / "unlike/.rc").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "first"))
    run_until_cached(project, 'test ! -e "$HOME/.rc"')
    monkeypatch.setenv("HOME", str(tmp_path / "alike"))
    assert why(project) == "up to date"
    monkeypatch.setenv("HOME", str(tmp_path / "unlike"))
    assert why(project) == "$HOME/.rc was added"


@pytest.fixture(params=["tcp", "unix", "abstract"])
def server(request, tmp_path_factory):
    """Python code that connects to a socket on which this test is listening."""
    family = socket.AF_INET if request.param == "tcp" else socket.AF_UNIX
    addresses = {"tcp": ("127.0.0.1", 0), "unix": str(tmp_path_factory.mktemp("s") / "s")}
    with socket.socket(family) as listener:
        listener.bind(addresses.get(request.param, f"\0harness-{os.getpid()}"))
        listener.listen()
        yield f"import socket; socket.socket({int(family)}).connect({listener.getsockname()!r})"


def test_a_case_that_connects_to_an_outside_socket_always_runs_unless_it_ignores_network(project, server):
    define(project, [sys.executable, "-S", "-c", server])
    assert project.run().status == 0
    assert "a socket not its own" in why(project)
    run_until_cached(project, [sys.executable, "-S", "-c", server], ignore=["network"])


@pytest.mark.parametrize("address", ["2, ('127.0.0.1', 0)", "1, 'own'", "1, ''"])
def test_a_connection_to_its_own_socket_is_cached(project, address):
    script = (
        f"import os, socket; os.chdir(os.environ['TMPDIR']); family, address = {address}\n"
        "s = socket.socket(family); s.bind(address); s.listen()\n"
        "socket.socket(family).connect(s.getsockname())"
    )
    run_until_cached(project, [sys.executable, "-S", "-c", script])


def test_a_device_or_an_outside_pipe_makes_a_case_always_run(project):
    os.mkfifo(project.root / "board")
    define(project, "exec 3<>board")
    assert project.run().status == 0
    assert why(project) == f"it opened the device {project.root}/board"
    run_until_cached(project, "exec 3<>board", ignore=["devices"])


def test_ignored_paths_count_neither_when_read_nor_in_a_listing(project):
    run_until_cached(project, "cat data/* unread", ignore=["unread", "data/*.log"])
    shell(project, "echo 2 >unread; touch data/a.log")
    assert why(project) == "up to date"
    shell(project, "touch data/a.txt")
    assert why(project) == "data/a.txt was added"


def test_the_keys_cache_and_observe_decide_what_is_run_until_cached(project):
    project.cases(
        """
        bare: {}
        cached: {cache: true}
        never: {inputs: [], cache: false}
        blind: {observe: false, cache: true}
        declared: {observe: false, inputs: [unread]}
        both: {inputs: [unread]}
        """,
        "defaults: {run: cat data/word}",
    )
    always = {"bare", "never", "blind"}
    project.run()
    assert project.run().ran == always
    assert "it has `cache: false`, so it always runs" in project.harness("why", "never").output
    project.write("data/word", "new")
    assert project.run().ran == {*always, "cached", "both"}
    project.write("unread", "new")
    assert project.run().ran == {*always, "declared", "both"}


def test_where_the_observer_does_not_work_everything_runs(project, monkeypatch):
    def refuse(*_):
        raise slots.Unobservable("seccomp is not available")

    monkeypatch.setattr(pool, "Slot", refuse)
    define(project, "true")
    assert [project.run().ran for _ in range(2)] == [{"a"}, {"a"}]
    assert why(project) == "it could not be observed: seccomp is not available"


def test_a_harness_inside_an_observed_case_runs_all_its_own(project):
    project.write("inner/suites/s.yaml", "{suite: s, kind: command, cases: {b: {run: 'true', inputs: []}}}")
    harness = os.path.join(os.path.dirname(sys.executable), "harness")
    define(project, f"cd inner; {harness} run; {harness} why")
    assert project.run().status == 0
    assert "the harness is itself observed" in project.log("a")


@pytest.mark.parametrize("inputs", ["[build/gen]", "[build/gen/*.h]", "['build/**/*.h']", "[build]"])
def test_whatever_makes_a_file_in_an_input_folder_or_glob_runs_first(project, inputs):
    builds = """
        builds:
          gen: {run: cp data/word build/gen/ops.h, cache: true, outputs: [build/gen/ops.h]}
          other: {run: "false", outputs: [elsewhere/ops.h]}
    """
    project.cases(f"a: {{run: grep good build/gen/ops.h, inputs: {inputs}}}", builds)
    assert project.run("s").verdicts == {"a": "passed"}
    project.write("data/word", "evil")
    assert project.run("s").verdicts == {"a": "failed"}


@pytest.mark.parametrize("directory", ["gen", "gen.v1"])
def test_a_glob_needs_the_build_of_a_directory_that_it_could_enter(project, directory):
    build = f"{{run: mkdir -p src/{directory}; touch src/{directory}/a.c, outputs: [src/{directory}]}}"
    project.write("src/main.c", "")
    project.cases(f"a: {{run: cat src/{directory}/a.c, inputs: ['src/**/*.c']}}", f"builds: {{b: {build}}}")
    assert project.run("a").verdicts == {"a": "passed"}


def test_an_input_folder_may_hold_the_outputs_of_a_later_task(project):
    builds = "builds: {b: {run: touch data/b, inputs: [data], outputs: [data/b]}}"
    project.cases("a: {run: touch data/a, needs: [b], inputs: [data], outputs: [data/a]}", builds)
    assert project.run().verdicts == {"a": "passed"}


@pytest.mark.parametrize("observe", [True, False])
def test_an_output_that_was_there_before_does_not_count(project, observe):
    define(project, "cat unread", outputs=["unread"], observe=observe)
    assert "did not write unread" in project.run().cases["a"]["message"]
    assert (project.root / "unread").read_text() == "1"


def test_a_warm_workers_cases_depend_on_what_it_loaded_and_on_what_they_read(project):
    project.toy_cases("a: {python: \"open('data/word').read()\"}\nb:")
    project.write("compiler/rules.py", "WORD = open('unread').read()\ndef translate(text): return 'good'")
    project.harness("run", "-j1", "b", "a")
    project.write("unread", "2")
    assert project.run().ran == {"a", "b"}
    project.write("data/word", "new")
    assert project.run("a").cases["a"]["reason"] == "data/word changed"


def test_a_stage_is_not_reused_once_what_its_case_read_has_changed(project):
    project.toy_cases("a:\nb:")
    project.run("a")
    project.write("before.sh", "echo ran >>stages")
    project.run("b")
    assert (project.root / "stages").read_text() == "ran\n"


def test_the_build_folder_may_be_a_link_to_another_disk(project, tmp_path):
    (project.root / "build").symlink_to(tmp_path)
    builds = "builds: {b: {run: 'cp data/word build/word; echo >>count', cache: true, outputs: [build/word]}}"
    define(project, 'cp build/word "$TMPDIR"; grep -r good "$TMPDIR"', builds, needs=["b"])
    assert [project.run().ran for _ in range(2)] == [{"a"}, set()]
    project.write("data/word", "evil")
    assert project.run().verdicts == {"a": "failed"}
    assert (project.root / "count").read_text() == "\n\n"
