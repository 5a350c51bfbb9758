"""Every way in which a command case can end."""

import pytest

SECOND_TIME = "test -e seen || { touch seen; exit 1; }"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "verdict", "status", "message"),
    [
        ("run: 'true'", "passed", 0, ""),
        ("run: exit 3, expect: {exit: 3}", "passed", 0, ""),
        ("run: 'false; true'", "failed", 1, "exit status 1"),
        ("run: [no-such-program]", "failed", 1, "cannot start no-such-program"),
        ("run: 'true', cwd: nowhere", "failed", 1, "nowhere is not a directory"),
        ("run: 'true', outputs: [out.txt]", "failed", 1, "did not make out.txt"),
        ("run: [sh, -c, kill -SEGV $$]", "crashed", 1, "SIGSEGV"),
        ("run: exit 134", "crashed", 1, "SIGABRT"),
        ("run: [sh, -c, exit 134]", "failed", 1, "exit status 134"),
        ("run: sleep 60, timeout: 0.05", "timeout", 1, "0.05 s"),
        ("run: 'false', xfail: known", "xfailed", 0, ""),
        ("run: 'true', xfail: known", "xpassed", 1, "known"),
        ("run: exit 139, xfail: known", "crashed", 1, "SIGSEGV"),
        ("run: no-such-program, xfail: known", "failed", 1, "127"),
        (f"run: '{SECOND_TIME}', retries: 1", "flaky", 0, "try 2"),
        ("run: 'false', retries: 2", "failed", 1, ""),
        ("run: 'false', skip: later", "skipped", 0, "later"),
        ("run: 'false', when: {exists: board}, inputs: [board]", "skipped", 0, "board does not exist"),
        ("run: 'true', tools: [no-such-tool]", "blocked", 1, "'no-such-tool' was not found"),
        (
            "run: echo a b, expect: {stdout: {contains: a, excludes: c, matches: b$, in_order: [a, b]}}",
            "passed",
            0,
            "",
        ),
        ("run: echo a >&2, expect: {stdout: {contains: [a]}}", "failed", 1, "stdout does not contain 'a'"),
        ("run: echo a >&2, expect: {stderr: {excludes: [a]}}", "failed", 1, "stderr contains 'a'"),
        ("run: echo ab, expect: {stdout: {matches: [^b]}}", "failed", 1, "does not match"),
        ("run: echo a b, expect: {stdout: {in_order: [b, a]}}", "failed", 1, "'a' after 'b'"),
    ],
)
def test_a_case_gets_its_verdict_and_leaves_its_neighbour_alone(project, keys, verdict, status, message):
    project.cases(f"a: {{{keys}}}\nneighbour: {{run: 'true'}}")
    report = project.run()
    assert (report.verdicts, report.status) == ({"a": verdict, "neighbour": "passed"}, status)
    assert message in report.cases["a"]["message"]


def test_a_failed_build_blocks_its_cases_in_one_line_and_shows_its_error(project):
    project.cases(
        "a: {run: 'true', needs: [second], matrix: {n: [1, 2, 3]}, xfail: known}",
        "builds: {first: {run: 'echo syntax error; exit 1'}, second: {run: 'true', needs: [first]}}",
    )
    report = project.run()
    assert set(report.verdicts.values()) == {"blocked"}
    assert "| syntax error" in report.output
    assert [line for line in report.output.splitlines() if "BLOCKED" in line] == [
        "BLOCKED 3 cases: build:first failed"
    ]


def test_a_case_that_needs_a_skipped_build_is_skipped_and_a_run_of_only_skips_fails(project):
    project.cases("a: {run: 'true', needs: [b]}", "builds: {b: {run: 'true', when: {exists: kit}}}")
    report = project.run()
    assert (report.verdicts, report.status) == ({"a": "skipped"}, 1)
    assert project.run("--no-skips").verdicts == {"a": "blocked"}


def test_no_skips_fails_an_unmet_variant_but_not_a_skip(project):
    project.cases(
        "a: {run: 'true', variants: [v]}\nb: {run: 'true', skip: later}",
        "variants: {v: {when: {exists: chip}}}",
    )
    assert project.run("--no-skips").verdicts == {"a-v": "failed", "b": "skipped"}


def test_x_stops_at_the_first_failure(project):
    project.cases("a: {run: 'false'}\nb: {run: 'true'}")
    assert project.harness("run", "-j1", "-x").verdicts == {"a": "failed", "b": "not_run"}


def test_repeat_runs_a_cached_case_and_fails_if_any_run_does(project):
    project.cases("a: {run: 'echo >> count; test $(wc -l < count) != 3', inputs: []}")
    assert project.run().status == 0
    report = project.run("--repeat", "5")
    assert report.verdicts == {"a": "failed"}
    assert "run 2 of 5" in report.output


def test_update_rewrites_a_golden_file_and_stores_no_verdict(project):
    project.cases("a: {run: echo new, inputs: [], expect: {stdout: {golden: a.txt}}}")
    assert "--update" in project.run().output
    golden = project.write("a.txt", "old\n")
    assert "-old\n  +new" in project.run().output
    assert project.run("--update").status == 0
    assert golden.read_text() == "new\n"
    assert project.run().ran == {"a"}
    golden.write_text("old\n")
    assert project.run().verdicts == {"a": "failed"}


def test_build_only_builds_and_runs_no_case(project):
    project.cases(
        "a: {run: touch ran, inputs: [], needs: [b]}", "builds: {b: {run: touch build/b, outputs: [build/b]}}"
    )
    assert project.run("--build-only").status == 0
    assert (project.root / "build/b").exists()
    assert not (project.root / "ran").exists()
    assert project.run().ran == {"a"}
