"""What is run again, what is not, and the reason that is given."""

import os
import py_compile
import shutil
import sys

import pytest

from harness.deps import file_digests


@pytest.fixture
def cached(project, monkeypatch):
    monkeypatch.setenv("PATH", f"{project.root}/early:{project.root}/bin:{os.environ['PATH']}")
    project.write("data/a.txt", "one")
    project.write("data/deep/b.txt", "one")
    project.write("bin/judge", "#!/bin/sh\n", executable=True)
    project.cases(
        """
        a: {run: X=1 judge, inputs: [data/**/*.txt], pass_env: [MOOD], timeout: 10}
        other: {run: "true", inputs: []}
        """
    )
    assert project.run().ran == {"a", "other"}
    return project


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            lambda project, _: project.edit_in_secret("data/deep/b.txt", "one", "two"),
            "data/deep/b.txt changed",
        ),
        (lambda project, _: project.write("data/c.txt", ""), "data/c.txt was added"),
        (lambda project, _: (project.root / "data/a.txt").unlink(), "data/a.txt was removed"),
        (
            lambda project, _: (project.root / "data/a.txt").chmod(0o755),
            "the executable bit of data/a.txt changed",
        ),
        (lambda project, _: project.write("bin/judge", "#!/bin/sh\n\n"), "bin/judge changed"),
        (
            lambda project, _: project.write("early/judge", "#!/bin/sh\n", True),
            "early/judge was added, judge on PATH is now early/judge",
        ),
        (lambda _, patch: patch.setenv("MOOD", ""), "the variable MOOD changed"),
        (
            lambda project, _: project.edit_in_secret("suites/s.yaml", "10", "11"),
            "the setting 'timeout' changed",
        ),
    ],
)
def test_a_change_reruns_only_its_case_and_is_named(cached, monkeypatch, change, reason):
    change(cached, monkeypatch)
    assert cached.harness("why").output == f"s:a: would run: {reason}\ns:other: up to date\n"
    report = cached.run()
    assert (report.ran, report.cases["a"]["reason"]) == ({"a"}, reason)
    assert cached.run().ran == set()


def test_what_cannot_affect_a_case_reruns_nothing(cached, monkeypatch):
    manifest = cached.root / "suites/s.yaml"
    manifest.write_text(f"# A comment\n{manifest.read_text()}  new: {{run: 'true', inputs: []}}\n")
    cached.write("data/a.txt", "one")
    cached.write("data/notes.md", "")
    monkeypatch.setenv("UNRELATED", "1")
    monkeypatch.setenv("PATH", f"/nowhere:{os.environ['PATH']}")
    assert cached.run().ran == {"new"}


def test_the_locale_counts(cached, monkeypatch):
    monkeypatch.setenv("LC_TIME", "POSIX")
    assert cached.run().ran == {"a", "other"}


def test_a_moved_project_reruns_nothing(project, make_project):
    project.write("in", "")
    project.cases("a: {run: 'cat ${{ root }}/in', inputs: ['${{ root }}/in'], env: {A: '${{ root }}'}}")
    project.run()
    moved = make_project()
    shutil.copytree(project.root, moved.root, symlinks=True, dirs_exist_ok=True)
    report = moved.run()
    assert (report.verdicts, report.ran) == ({"a": "passed"}, set())


def test_a_case_without_inputs_a_flaky_one_and_an_xfailed_one_always_run(project):
    project.cases(
        """
        bare: {run: "true"}
        flaky: {run: "rm seen || { touch seen; false; }", retries: 1, inputs: []}
        known: {run: "false", xfail: known, inputs: []}
        """
    )
    project.run()
    assert project.run().ran == {"bare", "flaky", "known"}


def test_a_failure_under_force_erases_the_pass(project):
    project.cases("a: {run: test ! -e sabotage, inputs: [], ignore: [sabotage]}")
    project.run()
    project.write("sabotage", "")
    assert [project.run(*options).status for options in ([], ["--force"], [])] == [0, 1, 1]


@pytest.fixture
def built(project):
    project.write("source.txt", "code\n# comment\n")
    project.cases(
        "a: {run: grep code build/one/out, needs: [second], inputs: []}",
        """
        builds:
          first:
            run: grep -v '#' source.txt > build/one/out
            inputs: [source.txt]
            outputs: [build/one/out]
          second: {run: touch build/two, needs: [first], inputs: [], outputs: [build/two]}
        """,
    )
    assert project.run().status == 0
    return project


def test_a_rebuild_with_identical_outputs_reruns_nothing_after_it(built):
    built.write("source.txt", "code\n# another comment\n")
    report = built.run()
    assert "build:first" in report.output
    assert "build:second" not in report.output
    assert report.ran == set()


def test_the_outputs_of_an_indirect_need_count(built):
    built.write("source.txt", "text\n")
    assert built.run().verdicts == {"a": "failed"}


def test_an_altered_output_is_built_again(built):
    built.edit_in_secret("build/one/out", "code", "junk")
    assert "its output build/one/out was altered" in built.harness("why").output
    assert built.run().ran == set()
    assert (built.root / "build/one/out").read_text() == "code\n"


def test_an_old_output_cannot_pass_for_a_new_one(built):
    built.edit_in_secret("suites/s.yaml", "touch build/two", "true  build/two")
    assert "did not make build/two" in built.run().output


def test_a_build_without_outputs_passes_on_its_own_inputs(project):
    project.write("source.txt", "good")
    project.cases(
        "a: {run: grep good copy, needs: [b], inputs: []}",
        "builds: {b: {run: cp source.txt copy, inputs: [source.txt]}}",
    )
    project.run()
    project.write("source.txt", "evil")
    assert project.run().verdicts == {"a": "failed"}


def test_an_input_that_a_build_makes_waits_for_that_build(project):
    project.cases(
        "a: {run: cat out/x, inputs: [out/x]}", "builds: {b: {run: mkdir out; touch out/x, outputs: [out]}}"
    )
    assert project.run("s").verdicts == {"a": "passed"}


@pytest.mark.parametrize(
    "meddling",
    [
        "echo new > data/a.txt",
        "cp -p data/a.txt keep; echo new > data/a.txt; cp -p keep data/a.txt",
        "touch data/b.txt; rm data/b.txt",
    ],
)
def test_a_pass_is_not_cached_if_an_input_changed_meanwhile(project, meddling):
    project.write("data/a.txt", "old")
    project.cases(f"a: {{run: 'sleep 0.02; {meddling}', inputs: [data/*.txt]}}")
    project.run()
    project.write("data/a.txt", "old")
    assert "changed while it last ran" in project.harness("why").output


def test_links_are_followed_and_a_loop_of_them_ends(project):
    project.write("elsewhere/a.txt", "good")
    project.write("data/keep", "")
    (project.root / "data/link").symlink_to("../elsewhere")
    (project.root / "data/loop").symlink_to(".")
    project.cases("a: {run: grep good data/link/a.txt, inputs: [data]}")
    assert project.run().status == 0
    project.edit_in_secret("elsewhere/a.txt", "good", "evil")
    assert project.run().cases["a"]["reason"] == "data/link/a.txt changed, elsewhere/a.txt changed"


def test_a_command_does_not_run_the_bytecode_of_an_old_input(project):
    py_compile.compile(project.write("answer.py", "raise SystemExit(0)\n"))
    project.cases(f"a: {{run: ['{sys.executable}', -S, -c, import answer], inputs: [answer.py]}}")
    assert project.run().status == 0
    project.edit_in_secret("answer.py", "0", "1")
    assert project.run().verdicts == {"a": "failed"}


def test_two_edits_within_one_tick_of_the_file_clock_are_told_apart(project, monkeypatch):
    path = project.write("a.txt", "one")
    mode, stamp = file_digests._look(str(path))
    monkeypatch.setattr(file_digests, "_look", lambda _: (mode, stamp))
    monkeypatch.setattr(file_digests.time, "time_ns", lambda: stamp[0] + 1000)
    digests = file_digests.FileDigests(str(project.root))
    first = digests.state("a.txt").digest
    path.write_text("two")
    assert digests.state("a.txt").digest != first


@pytest.mark.parametrize(
    "damage", [lambda content: content[:-9], lambda content: content.replace(b"a", b"b")]
)
def test_damaged_state_costs_a_warning_and_a_rerun(cached, damage):
    for path in (cached.root / "build/harness").rglob("*"):
        if path.is_file():
            path.write_bytes(damage(path.read_bytes()))
    report = cached.run()
    assert (report.status, report.ran) == (0, {"a", "other"})
    assert "damaged" in report.output
    assert "damaged" not in cached.run().output
