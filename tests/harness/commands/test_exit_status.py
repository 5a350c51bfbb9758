"""Status 0 means that all that was asked ran and passed, with any dodo.py, and no report says otherwise."""

import json
import signal
from xml.etree import ElementTree

import pytest

DODO = """
from doit import create_after, get_var

def task_lint():
    return {
        "actions": ["echo %(fix)s %(level)s " + get_var("who", "nobody") + " > linted"],
        "params": [
            {"name": "fix", "long": "fix", "type": bool, "default": False},
            {"name": "level", "short": "l", "default": "low"},
        ],
    }

def task_broken():
    return {"actions": ["false"]}

def task_exits():
    return {"actions": [lambda: __import__("sys").exit(0)]}

def task_untidy():
    return {"actions": ["true"], "teardown": ["false"]}

def needing(**needs):
    return {"actions": ["touch published"], **needs}

def task_publish():
    return needing(task_dep=["s"])

def task_wild():
    return needing(task_dep=["s:*", "lin*"])

def task_equals():
    return needing(task_dep=["s:n=1"])

@create_after(executed="lint")
def task_late():
    return needing(task_dep=["s"])

@create_after(executed="lint")
def task_late_wild():
    yield needing(name="one", task_dep=["s:n*"])

def task_calculate():
    return {"actions": [lambda: {"task_dep": ["publish"]}]}

def task_calculated():
    return needing(calc_dep=["calculate"])
"""


@pytest.fixture
def mixed(project):
    project.cases("n=1: {run: 'echo >> ran; test ! -e sabotage', tags: [quick]}\nother: {run: 'true'}")
    project.write("dodo.py", DODO)
    return project


def is_green(project):
    """Whether any of the reports is there, and shows no failure."""
    junit, results = project.root / "build/reports/junit.xml", project.root / "build/reports/results.json"
    if not (junit.exists() or results.exists()):
        return False
    totals, document = ElementTree.parse(junit).getroot().attrib, json.loads(results.read_text())
    is_fine = not document.get("problems") and all(each["status"] != "failed" for each in document["cases"])
    return is_fine or totals["failures"] == totals["errors"] == "0"


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "words",
    [
        "lint --fix publish",
        "lint -l high publish -j1",
        "wild",
        "equals",
        "late",
        "late -n2",
        "late_wild",
        "calculated",
        "late publish --continue",
    ],
)
def test_a_task_runs_only_after_the_suite_that_it_depends_on_has_passed(mixed, words):
    sabotage = mixed.write("sabotage", "")
    report = mixed.doit(*words.split())
    assert (report.status, report.verdicts["n=1"]) == (1, "failed")
    assert not (mixed.root / "published").exists()
    sabotage.unlink()
    assert mixed.doit(*words.split()).status == 0
    assert (mixed.root / "published").exists()
    assert (mixed.root / "ran").read_text() == "\n\n"


def test_a_late_dependency_adds_to_the_reports_and_repeats_no_case(mixed):
    assert mixed.doit("s:n=1", "late").verdicts == {"n=1": "passed", "other": "passed"}
    assert (mixed.root / "ran").read_text() == "\n"


@pytest.mark.parametrize("words", ["publish --tag quick", "s late --build-only", "publish --shard 1/2"])
def test_a_part_of_a_suite_does_not_satisfy_a_task_that_depends_on_it(mixed, words):
    report = mixed.doit(*words.split())
    assert report.status == 2 and "depends on all of 's'" in report.output
    assert not (mixed.root / "published").exists()


def test_each_option_goes_to_whoever_declares_it(mixed):
    report = mixed.doit("lint", "--fix", "-l", "a=b", "s:n=1", "who=me", "-n", "2", "-a")
    assert (report.status, report.verdicts) == (0, {"n=1": "passed"})
    assert (mixed.root / "linted").read_text() == "True a=b me\n"
    assert mixed.doit("lint", "--fixx").status == mixed.doit("lint", "--fixx=1").status == 2


def test_continue_runs_the_tasks_that_do_not_need_what_failed(mixed):
    mixed.write("sabotage", "")
    assert mixed.doit("s", "lint").status == 1 and not (mixed.root / "linted").exists()
    assert mixed.doit("s", "broken", "lint", "--continue").status == 1 and (mixed.root / "linted").exists()


def test_default_tasks_do_not_hide_the_suites(mixed):
    mixed.write("sabotage", "")
    mixed.write("dodo.py", f"{DODO}\nDOIT_CONFIG = {{'default_tasks': ['lint']}}")
    assert mixed.program("harness", "run").status == mixed.doit().status == 1
    mixed.write("dodo.py", f"{DODO}\nDOIT_CONFIG = {{'default_tasks': ['s:other', 'lint', '--fix']}}")
    assert mixed.program("harness", "run").status == 1
    assert mixed.doit().verdicts == {"other": "passed"}
    assert (mixed.root / "linted").read_text().startswith("True")


def test_a_task_that_is_named_like_a_suite_stands_for_both(project):
    project.cases("it: {run: test ! -e sabotage}")
    project.write("dodo.py", "def task_s():\n    return {'actions': ['touch done']}")
    assert project.doit("s").verdicts == {"it": "passed"} and (project.root / "done").exists()
    project.write("sabotage", "")
    assert project.doit("s").status == 1
    project.cases("it: {rn: 'true'}")
    assert project.doit("s").status == 2


def test_a_task_can_make_what_the_manifests_lack(project):
    project.cases("it: {run: 'true', inputs: [data]}")
    project.write("dodo.py", "def task_fetch():\n    return {'actions': ['touch data']}")
    assert project.doit("fetch").status == project.doit("s").status == 0


def test_an_ignored_case_is_skipped_until_it_is_forgotten(mixed):
    mixed.write("sabotage", "")
    assert mixed.doit("ignore", "s:n=1", "broken").status == 0
    report = mixed.doit("s", "broken")
    assert (report.status, report.verdicts) == (0, {"n=1": "skipped", "other": "passed"})
    assert mixed.doit("s", "--no-skips").status == 1
    assert mixed.doit("forget", "s:n=1").status == 0
    assert mixed.doit("s").status == 1


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "words",
    [
        "run typo",
        "run --forse",
        "run broken",
        "run exits broken",
        "run untidy",
        "run s broken",
        "run s:other --cache ran",
        "merge none",
        "-m typo",
    ],
)
def test_no_green_report_outlives_a_run_that_fails(mixed, words):
    assert mixed.doit("s").status == 0 and is_green(mixed)
    assert mixed.program("harness", *words.split()).status != 0
    assert not is_green(mixed)


@pytest.mark.parametrize("selector", ["s:skipped", "build:b"])
def test_a_failure_that_no_case_shows_is_in_the_reports(project, selector):
    project.cases("skipped: {run: 'true', skip: later}", "builds: {b: {run: 'false'}}")
    assert project.run(selector).status == 1
    assert (project.root / "build/reports/junit.xml").exists() and not is_green(project)


def test_failed_after_a_kill_runs_what_failed_and_what_was_cut_off(project):
    project.cases("good: {run: 'true'}\nbad: {run: 'false'}\nslow: {run: test -e again || sleep 60}")
    process = project.start("harness", "run", "-j1")
    next(line for line in process.stdout if line.startswith("FAILED"))
    process.send_signal(signal.SIGKILL)
    process.communicate()
    project.write("again", "")
    assert project.run("--failed").verdicts == {"bad": "failed", "slow": "passed"}


def test_a_failure_stays_until_the_case_itself_has_passed(project):
    project.cases("good: {run: 'true'}\nbad: {run: 'false'}")
    project.run()
    assert project.run("good").status == project.run("bad", "--build-only").status == 0
    assert project.run("--failed").verdicts == {"bad": "failed"}


def test_failed_with_no_run_on_record_runs_everything(project):
    project.cases("bad: {run: 'false'}")
    assert project.run("--failed").status == 1
