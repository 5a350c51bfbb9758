"""build/reports/index.html, as headless Chromium shows it."""

import html
import json
import os
import re
import subprocess
from xml.etree import ElementTree

import pytest

from tests.kernels.programs import needs_programs

MARKUP = "</script><img src=x onerror=document.title='run'><!--&amp;]]>"
HELPERS = """
const ids = () => [...document.querySelectorAll(".row .id")].map(each => each.textContent);
const type = text => {
  Object.assign(byId("filter"), { value: text }).dispatchEvent(new Event("input"));
  return ids();
};
const press = text => {
  [...document.querySelectorAll("button")].find(each => each.textContent.includes(text)).click();
  return ids();
};
const opened = id => {
  const row = document.querySelectorAll(".row")[ids().indexOf(id)];
  row.dispatchEvent(new Event("toggle"));
  return row.querySelector(".body").textContent;
};
"""


@pytest.fixture
def evaluate_in_page(project, tmp_path):
    """A function that evaluates JavaScript in a copy of the page, which has no other file beside it."""
    needs_programs("chromium")

    def evaluate(expression):
        probe = f"<script>{HELPERS} document.body.textContent = JSON.stringify({expression});</script>"
        page = tmp_path / "index.html"
        page.write_text((project.root / "build/reports/index.html").read_text().replace("</body>", probe))
        flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
        flags += ["--disable-component-update", "--disable-sync", "--disable-quic"]
        flags += [f"--user-data-dir={tmp_path}/profile", *["--no-sandbox"] * (os.geteuid() == 0)]
        command = ["chromium", *flags, "--dump-dom", page.as_uri()]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
        return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))

    return evaluate


@pytest.mark.slow
def test_failures_come_first_and_the_filter_narrows(project, evaluate_in_page):
    cases = """
        good: {run: echo fine, inputs: []}
        off: {run: 'true', skip: not today}
        after: {run: 'true', needs: ['s:bad']}
        bad: {run: echo sorry; exit 1}
    """
    project.cases(cases)
    project.run()
    project.run()
    found = evaluate_in_page(
        "[ids(), opened('s:good'), opened('s:bad'), type('TODAY'), type(''), "
        "press('1 passed'), document.title]"
    )
    assert found[0] == ["s:bad", "s:after", "s:off", "s:good"]
    assert "fine" in found[1]
    assert all(words in found[2] for words in ("neither an `inputs` key", "exit status 1", "sorry"))
    assert found[3:] == [["s:off"], found[0], ["s:good"], "a [b] é: failed"]


def test_any_name_and_any_bytes_are_shown_as_text(project, evaluate_in_page):
    (project.root / "noise").write_bytes(MARKUP.encode() + bytes(range(256)) + b"\xef\xbf\xbe\xed\xa0\x80")
    project.write(
        "suites/s.yaml",
        json.dumps({"suite": "s", "kind": "command", "cases": {MARKUP: {"run": "cat noise; false"}}}),
    )
    project.run()
    names, body, images, title = evaluate_in_page(
        "[ids(), opened(ids()[0]), document.images.length, document.title]"
    )
    assert (names, images, title) == ([f"s:{MARKUP}"], 0, "a [b] é: failed")
    assert MARKUP + r"\x00\x01" in body
    testcase = ElementTree.parse(project.root / "build/reports/junit.xml").find(".//testcase")
    assert testcase.get("name") == MARKUP
    assert testcase.findtext("system-out").startswith(MARKUP)


@pytest.mark.slow
def test_a_kernel_case_shows_its_graph_its_c_and_its_counters_also_when_cached(project, evaluate_in_page):
    project.cases('it: {graph: "a: f32[4]\\ny = abs(a)\\nreturn y"}', kind="kernel")
    project.run()
    assert project.run().ran == set()
    body = evaluate_in_page("opened('s:it')")
    assert all(words in body for words in ("y = abs(a)", "#include", '"cycles"'))


@pytest.mark.slow
def test_many_rows_are_shown_a_part_at_a_time(project, evaluate_in_page):
    project.cases(f"it: {{run: 'true', skip: many, matrix: {{n: {list(range(600))}}}}}")
    project.run()
    assert evaluate_in_page("[ids().length, press('Show more').length, type('it-599')]") == [
        500,
        600,
        ["s:it-599"],
    ]
