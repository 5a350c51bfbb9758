"""What a run prints on the terminal, and writes to results.json, junit.xml and the logs."""

import json
import os
import pty
from contextlib import suppress
from xml.etree import ElementTree


def test_results_json_has_the_promised_shape_for_fresh_and_cached_cases(project):
    project.cases("a: {run: echo hello, inputs: []}")
    for cached, reason in [(False, "it has not run before"), (True, "")]:
        project.run()
        document = json.loads((project.root / "build/reports/results.json").read_text())
        assert document["cases"][0].pop("seconds") >= 0
        entry = {
            "id": "s:a",
            "status": "passed",
            "cached": cached,
            "reason": reason,
            "message": "",
            "tests": [],
        }
        assert document == {"version": 1, "cases": [entry | {"log": "build/harness/logs/s/a.log"}]}


def test_junit_is_valid_whatever_a_case_prints_or_is_called(project):
    project.cases(
        r"""
        <a&"b">=*/..:
          run: printf '\000\377\033[31m]]></system-out>\357\277\276'; exit 1
        crash: {run: exit 139}
        later: {run: "true", skip: "<later>\x01"}
        fine: {run: "true"}
        """
    )
    report = project.run()
    suite = ElementTree.parse(project.root / "build/reports/junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["4", "1", "1", "1"]
    assert suite[0].get("name") == '<a&"b">=*/..'
    assert suite[0].findtext("system-out") == r"\x00\xff]]></system-out>\ufffe"
    assert "\x1b" not in report.output


def test_only_this_runs_failed_logs_lie_beside_the_reports(project):
    project.cases("a: {run: echo why; test -e fixed}\nb: {run: 'true'}")
    project.run()
    logs = project.root / "build/reports/logs"
    assert {path.name: path.read_text() for path in logs.rglob("*.log")} == {"a.log": "why\n"}
    project.write("fixed", "")
    project.run()
    assert not logs.exists()


def test_plain_output_ends_with_the_counts_and_v_shows_logs(project):
    project.cases("a: {run: echo hello, inputs: []}\nb: {run: 'false'}", "params: {p: {default: x}}")
    assert "  | hello" in project.run("-v").output
    *_, rerun, counts = project.run("--p=a b").output.splitlines()
    assert rerun == "  rerun:  harness run s:b -v '--p=a b'"
    assert counts.startswith("1 passed (1 cached), 1 failed in ")


def test_a_terminal_gets_a_progress_bar(project, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    project.cases("quick: {run: 'true'}\nslow: {run: 'until test -e go; do sleep 0.01; done', timeout: 60}")
    ours, theirs = pty.openpty()
    process = project.start("harness", "run", "-j1", stdout=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
            if b"1/2" in shown:
                project.write("go", "")
    assert process.wait() == 0
    assert b"s:slow" in shown
    assert b"PASSED" not in shown
