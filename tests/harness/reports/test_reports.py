"""What a run prints on the terminal, and writes to results.json, junit.xml and the logs."""

import gzip
import json
import os
import pty
import re
from contextlib import suppress
from xml.etree import ElementTree

import pytest

from harness.process import output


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


def junit(project):
    """Return the totals of junit.xml, and its tests by name, having checked that no name is there twice."""
    document = ElementTree.parse(project.root / "build/reports/junit.xml").getroot()
    tests = {test.get("name"): test for test in document.iter("testcase")}
    assert len(tests) == int(document.get("tests"))
    return [int(document.get(name)) for name in ("tests", "failures", "errors", "skipped")], tests


@pytest.mark.slow
def test_each_inner_test_is_there_once_with_its_time_and_its_own_message(project, tmp_path):
    source = f"""
        import os, time, pytest
        def test_slow(): time.sleep(0.05)
        def test_one(): assert 1 == 2
        def test_two(): os.path.join(3)
        @pytest.mark.xfail(reason="not yet")
        def test_known(): assert 0
        def test_off(): pytest.skip("no GPU")
        def test_flaky(): assert os.system("test -e {tmp_path}/seen || ! touch {tmp_path}/seen") == 0
    """
    project.write("test_a.py", source)
    project.write("test_b.py", "import time\ndef test_cached(): time.sleep(0.05)")
    project.cases("a: {paths: [.], retries: 1}", kind="pytest")
    listed = {test["name"].partition("::test_")[2]: test for test in project.run().cases["a"]["tests"]}
    totals, tests = junit(project)
    assert totals == [7, 2, 0, 2]
    found = {name.partition("::test_")[2]: test for name, test in tests.items()}
    assert {
        name: [(each.tag, each.get("message")[:13]) for each in test] for name, test in found.items()
    } == {
        "slow": [],
        "one": [("failure", "assert 1 == 2")],
        "two": [("failure", "TypeError: ex")],
        "known": [("skipped", "not yet")],
        "off": [("skipped", "no GPU")],
        "flaky": [("flakyFailure", "AssertionErro")],
        "cached": [],
    }
    assert (found["two"].get("file"), found["two"].get("line")) == ("test_a.py", "5")
    assert [listed[name]["status"] for name in ("known", "flaky")] == ["xfailed", "flaky"]
    assert listed["one"]["message"].startswith("test_a.py:4: assert 1 == 2")
    for name in ("slow", "cached"):
        assert float(found[name].get("time")) >= 0.05 <= listed[name]["seconds"]


def test_a_time_out_is_in_junit_although_its_inner_tests_have_passed(project):
    project.write("scripts/a.sh", "true")
    project.write("scripts/b.sh", "sleep 30")
    project.cases("it: {dir: scripts, timeout: 0.5}", kind="scripts")
    project.harness("run", "-j1")
    totals, tests = junit(project)
    assert (totals, tests["it"][0].get("type")) == ([2, 0, 1, 0], "timeout")


@pytest.mark.parametrize("needs", ["[]", "[tool]"])
def test_a_failed_build_is_a_failure_whether_or_not_a_case_needs_it(project, needs):
    project.cases(f"a: {{run: 'true', needs: {needs}}}", "builds: {tool: {run: echo no such header; false}}")
    project.run()
    totals, tests = junit(project)
    assert (totals[:2], tests["tool"][0].get("message")) == ([2, 1], "exit status 1: no such header")
    document = json.loads((project.root / "build/reports/results.json").read_text())
    assert [(each["id"], each["status"]) for each in document["builds"]] == [("build:tool", "failed")]
    assert document["cases"][0]["status"] == "blocked" or "build:tool" in document["problems"][0]


@pytest.mark.parametrize("limit", [200 << 20, 1 << 20])
def test_a_failures_whole_log_is_published_up_to_the_limit_with_secrets_masked(project, monkeypatch, limit):
    monkeypatch.setattr(output, "MAX_WHOLE_LOG_BYTES", limit)
    run = "seq 300000; echo $MY_TOKEN; seq 300001 700000"
    project.cases(f"a: {{run: '{run}; false', env: {{MY_TOKEN: hunter2hunter2}}}}\nb: {{run: '{run}'}}")
    project.run()
    whole = "".join(f"{n}\n" + "***\n" * (n == 300000) for n in range(1, 700001))
    published = gzip.decompress((project.root / "build/reports/logs/s/a.log.gz").read_bytes()).decode()
    head, count, tail = re.fullmatch(r"(?s)(.*?)(?:\n\[(\d+) bytes left out]\n(.*))?", published).groups("")
    assert whole.startswith(head) and whole.endswith(tail)
    assert (len(head) + int(count or 0) + len(tail), bool(count)) == (len(whole), limit < len(whole))
    assert [path.name for path in project.root.glob("build/*/logs/s/b.*")] == ["b.log"]


def test_only_code_is_published_when_output_names_a_file_and_its_secrets_are_masked(project, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2hunter2")
    for name in ("a.c", "keys.json"):
        project.write(name, "hunter2hunter2 and more\n")
    project.cases("it: {run: 'echo ${{ file }}:1: error: bad; false', matrix: {file: [a.c, keys.json]}}")
    project.run()
    (excerpt,) = project.root.glob("build/reports/logs/**/*.html")
    assert "it-a.c" in str(excerpt)
    assert "*** and more" in excerpt.read_text()


def test_on_github_failures_are_annotated_and_a_tests_output_cannot_pose_as_a_command(
    project, monkeypatch, tmp_path
):
    summary = tmp_path / "summary"
    variables = {"ACTIONS": "true", "STEP_SUMMARY": summary, "WORKSPACE": project.root.parent}
    for name, value in variables.items():
        monkeypatch.setenv(f"GITHUB_{name}", str(value))
    project.write("a,b.c", "")
    project.write("noise", "::error::1\n  ::warning::2\nx\r::notice::3\nx ##[error]4\n\n</pre># <b>5\n")
    cases = """
        loud: {run: "echo 'a,b.c:7: error: 100%'; cat noise; false"}
        checked: {run: cat noise, expect: {stdout: {contains: other}}}
        fine: {run: cat noise}
    """
    project.cases(cases)
    printed = project.run("-v").output
    commands = sorted(line.strip() for line in re.split(r"[\r\n]", printed) if line.strip().startswith("::"))
    assert [command.split("::")[1] for command in commands] == [
        "error title=s%3Achecked failed,file=a [b] é/suites/s.yaml,line=5",
        "error title=s%3Aloud failed,file=a [b] é/a%2Cb.c,line=7",
    ]
    assert "error: 100%25%0A" in commands[1]
    assert "##[" not in printed
    blocks = summary.read_text().split("\n\n")[:-1]
    assert blocks[1].startswith("<p>1 passed, 2 failed in ")
    assert all(block.startswith(("<h3>", "<p>", "<details>")) and "<b>" not in block for block in blocks)


def test_junit_follows_each_change_to_a_suite_that_passed_before(project):
    def written(*arguments):
        project.run(*arguments)
        document = ElementTree.parse(project.root / "build/reports/junit.xml").getroot()
        return [test.get("name") for test in document.iter("testcase")], document.get("failures")

    project.cases("a: {run: test -s word, inputs: [word]}\nb: {run: 'true', inputs: []}")
    project.write("word", "good")
    assert written() == written() == (["a", "b"], "0")
    assert written("s:b") == (["b"], "0")
    assert written() == (["a", "b"], "0")
    project.write("word", "")
    assert written() == (["a", "b"], "1")
