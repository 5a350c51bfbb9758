"""Selectors, options, and the commands of `harness` and `doit`."""

import pytest


@pytest.fixture
def suites(project):
    for suite in ("st:a", "st:b", "stx"):
        project.write(
            f"suites/{suite.replace(':', '/')}.yaml",
            f"""
            suite: {suite}
            kind: command
            defaults: {{run: "true", inputs: []}}
            cases:
              one: {{tags: [quick], needs: [tool]}}
              two: {{variants: [base, v35]}}
            """,
        )
    project.write(
        "suites/project.yaml",
        """
        params: {toolkit: {default: kit}}
        variants: {base: {suffix: ""}, v35: {suffix: _v2}}
        builds: {tool: {run: touch build/bin/tool, inputs: [], outputs: [build/bin/tool]}}
        groups: {inner: ["st:b:one"], outer: [inner, "stx:one"]}
        """,
    )
    return project


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("outer", "st:b:one stx:one"),
        ("st:a", "st:a:one st:a:two st:a:two_v2"),
        ("st:a:two st:a:two stx:one", "st:a:two stx:one"),
        ("st --tag quick", "st:a:one st:b:one"),
        ("st:a --tag quick stx --toolkit=x st:b", "st:a:one st:b:one stx:one"),
        ("--variant v35 st", "st:a:two_v2 st:b:two_v2"),
        ("st:*:one", "st:a:one st:b:one"),
        ("two_v2", "st:a:two_v2 st:b:two_v2 stx:two_v2"),
        ("build:tool", "build:tool"),
    ],
)
def test_selectors_and_options_choose_cases(suites, arguments, expected):
    assert sorted(suites.harness("list", *arguments.split()).output.split()) == expected.split()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("run st:a st:a:on", "'st:a:on' matches nothing. Did you mean 'st:a:one'?"),
        ("run nothing*", "matches nothing"),
        ("run --tag quik", "Did you mean 'quick'?"),
        ("run --forse", "Did you mean '--force'?"),
        ("run --tolkit=x", "Did you mean '--toolkit'?"),
        ("run -j0", "1 or more"),
        ("lsit", "Did you mean 'list'?"),
        ("list --force", "unknown option --force"),
        ("why -- x", "takes no arguments after `--`"),
        ("lint st", "takes no selector"),
        ("exec st:a:one --cov", "collects no coverage"),
        ("clean st", "use `doit clean SELECTOR`"),
    ],
)
def test_bad_usage_gets_one_line_and_status_2(suites, arguments, expected):
    report = suites.harness(*arguments.split())
    assert (report.status, report.output.count("\n")) == (2, 1)
    assert expected in report.output


@pytest.mark.parametrize(
    ("arguments", "usage"),
    [("-h", "COMMAND"), ("-u --help", "COMMAND"), ("run st -j0 --help", "run"), ("merge -h", "merge")],
)
def test_help_comes_before_any_error_and_leaves_the_reports(suites, arguments, usage):
    before = suites.run("stx:one").cases
    suites.write("dodo.py", "raise SystemExit")
    report = suites.harness(*arguments.split())
    assert (report.status, report.cases) == (0, before)
    assert report.output.startswith(f"usage: harness {usage} ")


def test_doits_help_leaves_the_reports_too(suites):
    before = suites.run("stx:one").cases
    report = suites.doit("run", "--help")
    assert (report.status, report.cases) == (0, before)


def test_with_no_arguments_the_commands_are_listed_as_bad_usage(project):
    report = project.harness()
    assert (report.status, report.output) == (2, project.harness("--help").output)


def test_failed_runs_only_the_last_failures(project):
    project.cases("a: {run: 'true'}\nb: {run: test -e fixed}")
    project.run()
    project.write("fixed", "")
    assert project.run("--failed").verdicts == {"b": "passed"}
    assert "Nothing" in project.run("--failed").output


def test_clean_removes_what_was_made_and_nothing_else(project):
    mine = [project.write(name, "") for name in ("build/mine", "out/mine", "source.txt")]
    project.cases(
        "a: {run: 'false', needs: [b]}",
        """
        builds:
          b:
            run: touch out/made deep/er/made source.txt; ln -s ../suites out/link
            inputs: [source.txt]
            outputs: [out, deep/er/made, source.txt]
        """,
    )
    assert project.run().verdicts == {"a": "failed"}
    assert project.program("harness", "clean", cwd="out").status == 0
    left = {str(path.relative_to(project.root)) for path in project.root.rglob("*")}
    assert left == {"build", "out", "suites", "suites/s.yaml"} | {
        str(path.relative_to(project.root)) for path in mine
    }


def test_doit_takes_selectors_then_options(suites):
    report = suites.program("doit", "st:a", "stx:one", "--tag", "quick", "-j1", "-v", "--toolkit=a=b")
    assert (report.status, report.output.count("PASSED")) == (0, 3)
    assert suites.program("doit", "nothing*").status == 2


def test_doit_lists_explains_and_cleans(suites):
    suites.run("st:a")
    listed = suites.program("doit", "list", "--status", "--quiet").output
    assert {"U st:a", "R st:b", "U build:tool", "R outer"} <= {line.strip() for line in listed.splitlines()}
    assert suites.program("doit", "clean", "build:tool").status == 0
    assert not (suites.root / "build/bin").exists()
    assert "it needs build:tool" in suites.program("doit", "info", "st:a:one").output


def test_ordinary_tasks_live_beside_the_manifests(project):
    project.cases("a: {run: test ! -e sabotage}")
    project.write(
        "dodo.py",
        """
        def task_pack():
            return {
                "actions": ["echo %(word)s >> packed"],
                "params": [{"name": "word", "long": "word", "default": "plain"}],
                "task_dep": ["s"],
            }
        """,
    )
    assert project.program("doit", "pack", "--word", "fancy").verdicts == {"a": "passed"}
    assert project.program("doit").status == 0
    project.write("sabotage", "")
    assert project.program("doit", "pack").status == 1
    assert (project.root / "packed").read_text() == "fancy\nplain\n"


def test_a_run_with_nothing_to_do_imports_nothing_heavy(project, monkeypatch):
    project.toy_cases("a:")
    project.program("doit")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    report = project.program("doit")
    imported = {line.rpartition("|")[2].strip() for line in report.output.splitlines()}
    assert report.cases["a"]["cached"]
    assert "harness.engine.keys" in imported
    assert not imported & {
        "argparse",
        "yaml",
        "jsonschema",
        "rich",
        "numpy",
        "kernels",
        "harness.process.pool",
    }


def test_doit_forgets_and_cleans_ordinary_tasks_too(project):
    project.cases("a: {run: 'true', inputs: []}")
    project.write(
        "dodo.py",
        """
        def task_pack():
            return {"actions": ["echo >> out"], "file_dep": ["dodo.py"], "targets": ["out"], "clean": True}
        """,
    )
    project.program("doit")
    project.program("doit", "forget")
    assert project.program("doit").ran == {"a"}
    assert (project.root / "out").read_text() == "\n\n"
    assert project.program("doit", "clean").status == 0
    assert not (project.root / "out").exists()
    assert not (project.root / "build").exists()
