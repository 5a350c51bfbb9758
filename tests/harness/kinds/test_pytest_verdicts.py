"""What a pytest case runs and reports, and all that must not count as a pass."""

import re
from collections import Counter
from xml.etree import ElementTree

import pytest

GOOD = "def test_good(): pass\n"
MIXED = """
    import pytest

    def test_good(): pass
    def test_bad(): assert [1, 2] == [1, 3]
    def test_skipped(): pytest.skip()
    @pytest.mark.xfail
    def test_expected(): assert False
    @pytest.fixture
    def leaky():
        yield
        raise OSError("at teardown")
    def test_torn_down(leaky): pass
"""
# For each way not to pass: the test file, the case's further keys, its status, and words that say why.
NON_PASSES = {
    "exits": (f"import os\n{GOOD}def test_exit(): os._exit(0)", "", "failed", "before it had run every test"),
    "quits": (
        f"import pytest\n{GOOD}def test_quit(): pytest.exit('bye', returncode=0)",
        "",
        "failed",
        "before it had run every test",
    ),
    "dies_late": (f"import atexit, os\natexit.register(os.abort)\n{GOOD}", "", "crashed", "SIGABRT"),
    "exits_late": (f"import atexit, os\natexit.register(os._exit, 5)\n{GOOD}", "", "failed", "status 5"),
    "unimportable": ("import no_such_module", "xfail: excused", "failed", "No module named 'no_such_module'"),
    "deselected": (GOOD, "args: [-k, nothing]", "failed", "none was selected"),
    "only_collected": (GOOD, "args: [--collect-only]", "failed", "before it had run every test"),
    "skipped": ("import pytest\npytest.importorskip('no_such_module')", "", "failed", "was skipped"),
    "xfailed": ("import pytest\n@pytest.mark.xfail\ndef test_it(): assert 0", "", "failed", "was xfailed"),
    "misused": (GOOD, "args: [--no-such-option]", "failed", "unrecognized arguments: --no-such-option"),
    "absent": (None, "", "failed", "not found: test_absent.py"),
}


def statuses(case):
    """Return the status of each inner test, by name."""
    return {test["name"]: test["status"] for test in case["tests"]}


def test_each_test_is_reported_and_a_failure_is_told_in_pytests_words(project):
    project.write("tests/test_mixed.py", MIXED)
    project.cases("unit: {paths: [tests]}", kind="pytest")
    report = project.run()
    assert report.verdicts == {"unit": "failed"}
    assert statuses(report.cases["unit"]) == {
        "tests/test_mixed.py::test_good": "passed",
        "tests/test_mixed.py::test_bad": "failed",
        "tests/test_mixed.py::test_skipped": "skipped",
        "tests/test_mixed.py::test_expected": "xfailed",
        "tests/test_mixed.py::test_torn_down": "failed",
    }
    assert "(2 of 5 tests failed)" in report.output
    assert report.output.count("At index 1 diff: 2 != 3") == 1
    junit = ElementTree.parse(project.root / "build/reports/junit.xml")
    assert statuses(report.cases["unit"]).keys() <= {test.get("name") for test in junit.iter("testcase")}
    assert {path.name for path in project.root.iterdir()} == {"build", "suites", "tests"}


@pytest.mark.exhaustive
def test_a_pass_needs_status_0_and_a_complete_report_in_which_a_test_ran(project):
    for name, (text, *_) in NON_PASSES.items():
        if text:
            project.write(f"test_{name}.py", text)
    lines = [f"{name}: {{paths: [test_{name}.py], {keys}}}" for name, (_, keys, *_) in NON_PASSES.items()]
    project.cases("\n".join(lines), kind="pytest")
    report = project.run()
    assert report.verdicts == {name: status for name, (_, _, status, _) in NON_PASSES.items()}
    for name, (*_, words) in NON_PASSES.items():
        assert words in report.cases[name]["message"]
    # These files are cached, as they would be beside one that passes. Their cases still do not pass.
    assert project.run("deselected", "skipped").verdicts == {"deselected": "failed", "skipped": "failed"}


def test_it_collects_what_plain_pytest_does(project):
    project.write(
        "pytest.ini",
        """
        [pytest]
        testpaths = checks library
        python_files = check_*.py
        pythonpath = library
        addopts = --doctest-modules --doctest-glob=*.txt -m "not slow" -p extra
        markers = slow
        """,
    )
    project.write("library/extra.py", "import pytest\n@pytest.fixture(params=[1, 2])\ndef size(): pass\n")
    project.write("library/harness.py", '"""\n>>> OURS\nTrue\n"""\nOURS = True\n')
    project.write("checks/conftest.py", "collect_ignore = ['check_ignored.py']\n")
    project.write("checks/check_ignored.py", "raise SystemExit")
    project.write("checks/check_slow.py", f"import pytest\n@pytest.mark.slow\n{GOOD}")
    project.write("checks/manual.txt", ">>> 1 + 1\n2\n")
    project.write("checks/optional/conftest.py", "import pytest\npytest.importorskip('no_such_module')\n")
    project.write(
        "checks/check_paths.py",
        """
        import os, sys, harness
        def test_sized(size): assert harness.OURS
        def test_the_root_is_not_importable(): assert not {"", os.getcwd()} & set(sys.path)
        """,
    )
    project.write("elsewhere/check_unlisted.py", GOOD)
    project.cases("all:", kind="pytest")
    report = project.run()
    assert report.status == 0, report.output
    summary = project.program("pytest", "-q").output.splitlines()[-1]
    plain = {status: int(count) for count, status in re.findall(r"(\d+) (passed|failed|skipped)", summary)}
    assert Counter(test["status"] for test in report.cases["all"]["tests"]) == plain
    assert plain == {"passed": 5, "skipped": 1}


def test_paths_are_from_the_root_and_may_be_globs_or_node_ids(project):
    for name in ("a", "b", "c1"):
        project.write(f"sub/test_{name}.py", GOOD + "def test_other(): pass\n")
    paths = "[sub/test_a.py::test_good, sub/test_b.py::test_other, sub/test_c*.py]"
    project.cases(f"unit: {{cwd: sub, paths: {paths}}}", kind="pytest")
    assert list(statuses(project.run().cases["unit"])) == [
        "test_a.py::test_good",
        "test_b.py::test_other",
        "test_c1.py::test_good",
        "test_c1.py::test_other",
    ]
    project.write("sub/test_c2.py", GOOD)
    assert "test_c2.py::test_good" in statuses(project.run().cases["unit"])


@pytest.mark.slow
def test_arguments_after_two_dashes_go_to_pytest_and_store_no_verdict(project):
    project.write("test_it.py", GOOD + "def check_bad(): assert False\ndef test_bad(): assert False\n")
    project.cases("unit: {paths: [test_it.py]}", kind="pytest")
    narrowed = project.run("unit", "--", "-k", "good")
    assert (narrowed.status, list(statuses(narrowed.cases["unit"]))) == (0, ["test_it.py::test_good"])
    assert project.run().verdicts == {"unit": "failed"}

    project.write("test_it.py", GOOD + "def check_bad(): assert False\n")
    assert project.run().status == 0
    # doit would take the last word for a variable of its own.
    widened = project.program("doit", "unit", "--", "-o", "python_functions=check_*")
    assert statuses(widened.cases["unit"]) == {"test_it.py::check_bad": "failed"}
    assert project.harness("why", "--", "-x").status == 2


@pytest.fixture
def plain(make_project):
    """A project with a plain path. Given no paths, pytest rejects a directory with brackets in its name."""
    return make_project("plain")


def test_the_files_share_one_session_in_pytests_order(plain):
    plain.write(
        "conftest.py",
        """
        import pytest
        @pytest.fixture(scope="session", autouse=True)
        def once(): print("set up", file=open("build/notes", "a"))
        @pytest.fixture(autouse=True)
        def each(request): print(request.path.name, file=open("build/notes", "a"))
        def pytest_collection_modifyitems(items): items.reverse()
        """,
    )
    for name in "abc":
        plain.write(f"test_{name}.py", GOOD)
    plain.cases("unit:", kind="pytest")
    assert plain.run().status == 0
    notes = (plain.root / "build/notes").read_text().splitlines()
    assert notes == ["set up", "test_c.py", "test_b.py", "test_a.py"]


def test_a_failed_import_has_the_traceback_that_it_would_have_without_the_harness(plain):
    plain.write("broken.py", "1 / 0")
    plain.write(
        "test_it.py",
        """
        import pytest, traceback
        @pytest.mark.parametrize(("name", "depth"), [("absent", 1), ("broken", 2)])
        def test_it(name, depth):
            with pytest.raises(Exception) as caught:
                __import__(name)
            assert len(traceback.extract_tb(caught.tb)) == depth
        """,
    )
    plain.cases("unit:", kind="pytest")
    assert plain.program("pytest").status == plain.run().status == 0


@pytest.mark.slow
def test_a_clash_of_names_is_pytests_error_even_with_a_cached_file(plain):
    plain.write("a/test_same.py", GOOD)
    plain.cases("unit:", kind="pytest")
    assert plain.run().status == 0
    plain.write("b/test_same.py", GOOD)
    for _ in range(2):
        assert "import file mismatch" in plain.run().cases["unit"]["message"]


@pytest.mark.slow
@pytest.mark.parametrize("args", ["[]", "[-p, xdist, -n2]"])
def test_a_crash_loses_only_the_test_that_crashed(plain, args):
    plain.write("test_a.py", f"import os\n{GOOD}def test_crash(): os.abort()\ndef test_after(): pass")
    plain.write("test_b.py", GOOD)
    plain.cases(f"unit: {{args: {args}}}", kind="pytest")
    report = plain.run()
    assert report.status == 1
    assert statuses(report.cases["unit"]) == {
        "test_a.py::test_good": "passed",
        "test_a.py::test_crash": "failed",
        "test_a.py::test_after": "passed",
        "test_b.py::test_good": "passed",
    }


@pytest.mark.slow
def test_syrupy_keeps_the_snapshots_of_deselected_files(plain):
    for name in "ab":
        plain.write(f"test_{name}.py", "def test_it(snapshot): assert 1 == snapshot")
    plain.cases("unit: {args: [-p, syrupy, --snapshot-update]}", kind="pytest")
    plain.run()
    plain.run()
    plain.write("test_a.py", "def test_it(snapshot): assert 2 == snapshot")
    assert plain.run().status == plain.run("test_a.py").status == 0
    assert sorted(path.name for path in (plain.root / "__snapshots__").iterdir()) == [
        "test_a.ambr",
        "test_b.ambr",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--build-only", "--update"])
def test_an_option_that_stores_no_verdict_leaves_every_file_to_run(project, option):
    project.write("test_it.py", GOOD)
    project.cases("unit: {paths: [test_it.py]}", kind="pytest")
    assert project.run(option).status == 0
    assert project.run().ran == {"unit"}


@pytest.mark.slow
def test_naming_one_test_after_its_whole_case_does_not_narrow_the_run(project):
    project.write("t/test_a.py", "def test_good(): pass\ndef test_bad(): assert False")
    project.cases("a: {paths: [t]}", kind="pytest")
    assert project.run("a", "t/test_a.py::test_good").verdicts == {"a": "failed"}
