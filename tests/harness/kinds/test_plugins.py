"""Kinds that are written in Python: warm workers, stages, and what a kind may require.

The cases are of the kind `toy`, in `tests/harness/fixtures/toy_kind.py`.
"""

import pytest


def logged_stages(project, name="a"):
    """Return the lines of a case's log, which say whether each stage ran or was reused."""
    return [line.removeprefix("stage ") for line in project.log(name).splitlines()]


def comment_the_compiler(project):
    with (project.root / "compiler/rules.py").open("a") as file:
        file.write("# A comment\n")


def test_after_a_comment_in_the_code_only_the_first_stage_runs(project):
    project.toy_cases("a:")
    assert project.run().ran == {"a"}
    comment_the_compiler(project)
    case = project.run().cases["a"]
    assert (case["cached"], case["reason"]) == (True, "compiler/rules.py changed")
    assert logged_stages(project) == ["generate: ran", "check: reused"]
    assert project.harness("why").output == "s:a: up to date\n"


def test_cases_share_stages_but_not_verdicts(project):
    project.toy_cases("a:\nb:")
    project.harness("run", "-j1")
    assert logged_stages(project, "b") == ["generate: reused", "check: ran"]


def test_a_worker_runs_the_code_that_was_hashed(project):
    project.toy_cases("a:")
    project.run()
    project.edit_in_secret("compiler/rules.py", "lower", "upper")
    assert "FAILED s:a  (n=1)\n  it is not good\n  rerun:  harness run s:a -v\n" in project.run().output


@pytest.mark.slow
def test_a_verdict_stage_is_not_reused_after_a_failure_under_force(project):
    project.toy_cases("a:")
    project.run()
    project.write("sabotage", "")
    assert project.run("--force").status == 1
    assert logged_stages(project) == ["generate: ran", "check: ran"]
    assert project.run().status == 1


def test_a_verdict_stage_is_not_reused_after_forget(project):
    project.toy_cases("a:")
    project.run()
    assert project.program("doit", "forget", "a").output == "forgot 1 pass\n"
    project.run()
    assert logged_stages(project) == ["generate: reused", "check: ran"]


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--build-only", "--update"])
def test_some_options_keep_stages_but_no_verdict(project, option):
    project.toy_cases("a:")
    assert project.run(option).status == 0
    project.run()
    assert logged_stages(project) == ["generate: reused", "check: ran"]


def test_what_a_kind_cannot_see_still_reruns_its_stages(project):
    project.toy_cases("a: {env: {LEVEL: 1}}")
    project.run()
    project.edit_in_secret("suites/s.yaml", "LEVEL: 1", "LEVEL: 2")
    project.run()
    assert logged_stages(project) == ["generate: ran", "check: ran"]


@pytest.mark.parametrize("folder", ["blobs", "stages"])
def test_a_damaged_stage_is_redone(project, folder):
    project.toy_cases("a:\nb:")
    project.run("a")
    for path in (project.root / "build/harness" / folder).iterdir():
        path.chmod(0o644)
        path.write_text("junk")
    assert project.run("b").status == 0
    assert logged_stages(project, "b") == ["generate: ran", "check: ran"]


def test_a_case_that_crashes_hangs_raises_or_exits_fails_alone(project):
    project.toy_cases(
        """
        crash: {python: "import ctypes; ctypes.string_at(0)"}
        hang: {python: "while True: pass", timeout: 0.1}
        error: {python: "context.stage('x', 1, lambda: 1 / 0)", xfail: known}
        exit: {python: os._exit(0)}
        broken: {python: "outcome = Outcome(False, broken=True)", xfail: known}
        known: {python: "outcome = Outcome(False)", xfail: known}
        fine:
        """
    )
    report = project.run()
    verdicts = ["crashed", "timeout", "failed", "crashed", "failed", "xfailed", "passed"]
    assert list(report.verdicts.values()) == verdicts
    assert "SIGSEGV" in report.cases["crash"]["message"]
    assert "ZeroDivisionError" in report.cases["error"]["message"]


def test_a_dead_worker_is_replaced(project):
    project.toy_cases(
        "a: {python: 'import time; time.sleep(0.1); os.kill(os.getppid(), 9); os._exit(0)'}\nb:"
    )
    assert project.harness("run", "-j1").verdicts == {"a": "crashed", "b": "passed"}


def test_an_error_in_preload_fails_the_kinds_cases(project):
    project.toy_cases("a:")
    project.write("compiler/rules.py", "def (")
    assert "SyntaxError" in project.run().cases["a"]["message"]


def test_a_forked_case_has_its_own_environment_and_a_fresh_folder(project, monkeypatch):
    monkeypatch.setenv("TOY_FLAGS", "-O1")
    monkeypatch.setenv("SECRET", "1")
    project.toy_cases(
        """
        a:
          cwd: compiler
          python: |
            import tempfile
            assert os.environ["TOY_FLAGS"] == "-O1" and "SECRET" not in os.environ
            assert tempfile.gettempdir() == os.environ["TMPDIR"] and sys.stdin.read() == ""
            assert os.getcwd() == str(context.root / "compiler") and os.getpgrp() == os.getpid()
            assert context.digests["toy-kind"] == "1.0"
            assert context.execute(["echo", "hi"], capture=True).stdout == b"hi\\n"
            (context.folder / "kept").touch(exist_ok=False)
        """
    )
    assert project.run("--repeat", "2").status == 0
    assert (project.root / "build/harness/cases/s/a/kept").exists()


def test_a_kinds_build_is_one_task_whose_output_counts(project):
    project.write("runtime.txt", "one")
    project.toy_cases(
        "a: {runtime: true, matrix: {n: [1, 2]}, python: \"context.digests['build/harness/runtime']\"}"
    )
    report = project.run()
    assert (report.status, report.output.count("build:runtime")) == (0, 1)
    project.write("runtime.txt", "two")
    assert "PASSED build:runtime" in project.run("build:runtime").output
    assert project.run().ran == {"a-1", "a-2"}


def test_a_missing_tool_gives_one_message(project):
    project.toy_cases("a: {compiler: no-such-cc, matrix: {n: [1, 2, 3]}}")
    report = project.run()
    assert (report.status, set(report.verdicts.values())) == (1, {"blocked"})
    assert report.output.count("no-such-cc") == 1


def test_discovered_files_count_and_inner_tests_are_cached(project):
    project.toy_cases(
        "a: {python: \"outcome = Outcome(True, tests=[('t', 'passed')], discovered=['found'])\"}"
    )
    project.run()
    case = project.run().cases["a"]
    assert (case["cached"], case["tests"]) == (
        True,
        [{"name": "t", "status": "passed", "seconds": 0, "message": ""}],
    )
    project.write("found", "")
    assert project.run().cases["a"]["reason"] == "found was added"


def test_only_lint_asks_a_kind_to_lint(project):
    project.toy_cases("a: {python: '# TODO'}")
    assert project.harness("list").status == 0
    report = project.harness("lint")
    assert (report.status, report.output) == (2, "suites/s.yaml:4: unfinished\n")


@pytest.mark.slow
def test_a_worker_that_started_early_does_not_outlast_the_build_of_what_it_loads(project):
    build = "builds: {rules: {run: sleep 1; cp new.py compiler/rules.py, observe: false}}"
    project.toy_cases("a: {observe: false, needs: [build:rules]}", build)
    project.write("new.py", "def translate(text):\n    return 'bad'\n")
    assert project.run().verdicts["a"] == "failed"


@pytest.mark.slow
def test_a_worker_that_started_early_does_not_outlast_a_case_that_makes_what_it_reads(project):
    project.toy_cases("cached: {observe: false, inputs: []}")
    project.write("table.txt", "good")
    project.write("compiler/rules.py", "WORD = open('table.txt').read()\ntranslate = lambda text: WORD")
    project.write("other.txt", "")
    assert project.run().status == 0
    project.cases(
        """
        cached: {observe: false, inputs: []}
        make: {kind: command, run: sleep 1; echo bad > table.txt, observe: false}
        a: {observe: false, source: other.txt, needs: ["s:make"]}
        """,
        kind="toy",
    )
    report = project.run()
    assert (report.ran, report.verdicts["a"]) == ({"make", "a"}, "failed")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("observe", "need", "made"),
    [
        ("true", "build:make", "compiler/rules.py"),
        ("false", "build:make", "compiler/rules.py"),
        ("false", "build:make", "table.txt"),
        ("false", "s:make", "compiler/rules.py"),
        ("true", "s:make", "table.txt"),
    ],
)
def test_a_case_sees_what_its_dependency_made_for_a_worker_that_another_case_has_used(
    project, observe, need, made
):
    make = f"run: 'until test -e used; do sleep 0.01; done; cp new {made}', observe: false"
    project.toy_cases(
        f"""
        first: {{observe: {observe}}}
        after: {{kind: command, needs: ["s:first"], run: touch used}}
        second: {{observe: {observe}, needs: ["{need}"]}}
        make: {{kind: command, {make if need == "s:make" else "run: 'true'"}}}
        """,
        f"builds: {{make: {{{make}}}}}",
    )
    project.write("table.txt", "good")
    project.write("compiler/rules.py", "WORD = open('table.txt').read()\ntranslate = lambda text: WORD")
    project.write("new", "translate = lambda text: 'bad'")
    verdicts = project.run().verdicts
    assert (verdicts["first"], verdicts["second"]) == ("passed", "failed")


@pytest.mark.parametrize("observe", ["true", "false"])
def test_cases_share_a_worker_although_each_needs_another_case(project, observe):
    keys = f"observe: {observe}, python: print(os.getppid())"
    project.toy_cases(
        f"""
        a: {{{keys}}}
        make: {{kind: command, needs: ["s:a"], run: echo > made.txt, outputs: [made.txt]}}
        b: {{{keys}, needs: ["s:make"]}}
        """
    )
    assert project.run().status == 0
    assert int(project.log("a").split()[0]) == int(project.log("b").split()[0])
