"""The `lit` kind, on the real lit."""

import re
import sys
from pathlib import Path

import pytest

from tests.harness.native import LIT_CONFIG

CHECKER = f"config.substitutions.append(('FileCheck', '{Path(sys.executable).with_name('filecheck')}'))\n"


@pytest.fixture
def suite(make_project):
    """A project with one passing lit test. Its path is plain, since lit substitutes it unquoted."""
    project = make_project("plain")
    project.write("test/lit.cfg", LIT_CONFIG + CHECKER)
    project.write("test/pass.test", "RUN: echo good | FileCheck %s\nCHECK: good")
    project.cases("it: {paths: [test]}", kind="lit")
    return project


def run(project, *arguments):
    """Run the case, and return its entry of results.json and the tests that lit's log shows."""
    report = project.run(*arguments)
    ran = (
        re.findall(r"^[A-Z]+: suite :: (\S+)\.test \(", project.log("it"), re.MULTILINE) if report.ran else []
    )
    return report.cases["it"], sorted(ran)


def test_lit_s_results_become_statuses(suite):
    results = {
        "unsupported": ("UNSUPPORTED: true\nRUN: false", "skipped"),
        "requires": ("REQUIRES: board\nRUN: false", "skipped"),
        "xfail": ("XFAIL: *\nRUN: false", "xfailed"),
        "xpass": ("XFAIL: *\nRUN: true", "failed"),
        "unresolved": ("no command here", "failed"),
    }
    for name, (text, _) in results.items():
        suite.write(f"test/{name}.test", text)
    found = {Path(test["name"]).stem: test["status"] for test in run(suite)[0]["tests"]}
    assert found == {name: status for name, (_, status) in results.items()} | {"pass": "passed"}
    assert run(suite)[1] == ["unresolved", "xpass"]


def test_a_failure_shows_the_run_line_and_filecheck_s_message(suite):
    suite.write("test/fold.test", "RUN: true\nRUN: echo unfolded | FileCheck %s\nCHECK: constant")
    output = suite.run().output
    assert "echo unfolded | " in output
    assert 'Couldn\'t match "constant"' in output
    assert "harness run s:it::test/fold.test" in output


@pytest.mark.slow
def test_new_files_are_found_and_scratch_files_rerun_nothing(suite):
    suite.write("test/scratch.test", "RUN: echo a >%t\nRUN: grep a %t")
    assert run(suite)[1] == ["pass", "scratch"]
    assert suite.run().ran == set()
    suite.write("test/sub/new.test", "RUN: false")
    assert run(suite)[1] == ["sub/new"]
    (suite.root / "test/sub/new.test").unlink()
    case, ran = run(suite)
    assert (case["status"], len(case["tests"]), ran) == ("passed", 2, [])


@pytest.mark.slow
def test_a_config_counts_for_the_tests_below_it(suite):
    suite.write("test/sub/a.test", "RUN: true")
    run(suite)
    suite.write("test/sub/lit.local.cfg", "config.unsupported = False")
    assert run(suite)[1] == ["sub/a"]
    suite.write("test/sub/lit.local.cfg", "config.unsupported = True")
    assert run(suite)[1] == ["sub/a"]
    suite.write("test/lit.cfg", LIT_CONFIG + "config.substitutions.append(('FileCheck', 'false'))")
    assert run(suite)[0]["status"] == "failed"


def test_args_reach_the_config(suite):
    suite.write(
        "test/lit.cfg", LIT_CONFIG + "config.substitutions.append(('FileCheck', lit_config.params['tool']))"
    )
    suite.cases("it: {paths: [test], args: [-Dtool=grep]}", kind="lit")
    suite.write("test/pass.test", "RUN: echo good | FileCheck good")
    assert run(suite)[0]["status"] == "passed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("test/lit.cfg", "raise ValueError('no compiler')", "no compiler"),
        ("test/lit.cfg", LIT_CONFIG + "config.suffixes = []", "no test ran"),
        ("test/pass.test", "UNSUPPORTED: true\nRUN: true", "no test ran"),
    ],
)
def test_these_do_not_pass_even_as_xfail(suite, name, text, words):
    suite.cases("it: {paths: [test], xfail: known}", kind="lit")
    suite.write(name, text)
    process = suite.start("harness", "run")
    assert words in process.communicate()[0]
    assert process.returncode == 1
