"""Each test's recent verdicts and times, and what `harness history` makes of them."""

from itertools import count

import pytest

from harness.events import Result
from harness.model import Case, InnerTest, Status
from harness.reports import history
from harness.reports.history import MAX_RUNS, History

CASE = Case("s:a", "command", {})
CLOCK = count(1)


def findings_after(root, *runs):
    for fields in runs:
        History(str(root)).record([Result(CASE, Status.PASSED, ended_ns=next(CLOCK))._replace(**fields)])
    return History(str(root)).findings([CASE])


def flaky_lines(project):
    listed = project.harness("history").output.partition("Flaky:")[2].partition("Slower:")[0]
    return [" ".join(line.split()) for line in listed.splitlines()[1:]]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([1.0, 1.1, 0.9, 2.0], [(1.0, 2.0)]),
        ([1.0, 1.0, 3.0, 3.0, 3.2, 3.0, 3.0], [(1.0, 3.0)]),
        ([1.0, 1.0, 3.0, 1.1], []),
        ([1.0, 1.2, 1.4], []),
        ([0.01, 0.01, 0.05], []),
        ([3.0, 1.0], []),
    ],
)
def test_a_test_is_slower_once_all_its_latest_passes_are_well_over_the_earlier(tmp_path, times, expected):
    slower = findings_after(tmp_path, *({"seconds": each} for each in times)).slower
    assert [(test.earlier_seconds, test.seconds) for test in slower] == expected


def test_cache_hits_and_results_that_were_added_before_do_not_count(tmp_path):
    tests = (InnerTest("new", "passed", 2.0), InnerTest("old", "passed", 9.0, cached=True))
    once = {"tests": tests, "ended_ns": 1}
    assert findings_after(tmp_path, once, once, {"cached": True}).slowest == [("s:a::new", "p", 2.0, 0, None)]


def test_the_history_is_bounded_and_forgets_tests_that_are_gone(tmp_path, monkeypatch):
    runs = (
        {"tests": (InnerTest("kept", "passed", 1.0), InnerTest(str(n), "passed", 1.0))} for n in range(50)
    )
    assert {test.name: len(test.verdicts) for test in findings_after(tmp_path, *runs).slowest} == {
        "s:a::kept": MAX_RUNS,
        "s:a::49": 1,
    }
    monkeypatch.setattr(history, "_MAX_TESTS", 2)
    assert findings_after(tmp_path, {"case": Case("s:b", "command", {})}).slowest == []


def test_a_pass_after_a_failure_is_flaky_only_if_nothing_changed(project):
    cases = """
        fixed: {run: grep -q good data, inputs: []}
        unsteady: {run: test -e outside, inputs: [], ignore: [outside]}
        retried: {run: 'test -e seen || ! touch seen', retries: 1}
    """
    project.cases(cases)
    project.write("data", "bad")
    project.run()
    project.write("data", "good")
    project.write("outside", "")
    assert project.run().status == 0
    assert flaky_lines(project) == ["1 of 2 runs (50%) s:unsteady", "1 of 2 runs (50%) s:retried"]


def test_an_inner_test_that_was_fixed_is_not_flaky(project):
    project.write("scripts/a.sh", "test -e outside")
    project.write("scripts/b.sh", "grep -q good data")
    project.cases("it: {dir: scripts, ignore: [outside]}", kind="scripts")
    for name, text in [("data", "bad"), ("data", "good"), ("outside", "")]:
        project.write(name, text)
        project.run()
    assert flaky_lines(project) == ["1 of 3 runs (33%) s:it::a"]


def test_a_failure_under_repeat_gives_a_rate(project):
    project.cases("a: {run: 'echo >> count; test $(wc -l < count) -lt 4'}")
    project.run("--repeat", "9")
    assert flaky_lines(project) == ["1 of 4 runs (25%) s:a"]
