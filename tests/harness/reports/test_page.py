"""The report and the coverage pages in Chromium, from the published folders alone."""

import gzip
import json
import shlex
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror=document.title='run'><!--&amp;]]>"
BUILDS = "builds: {tool: {run: 'true'}}"
CASES = """
    good: {run: echo fine, inputs: [], needs: [tool]}
    off: {run: 'true', skip: not today}
    known: {run: 'false', xfail: tuples are not parsed yet}
    after: {run: 'true', needs: ['s:bad']}
    bad: {run: echo sorry; exit 1}
"""


def ids(page):
    return page.locator(".row .id").all_text_contents()


def row(page, name):
    return page.locator(".row", has=page.locator(".id", has_text=name))


def view(page):
    opened = page.locator(".row[open] .id").all_text_contents()
    return ids(page), opened, page.input_value("#filter"), page.input_value("#order")


def linked_files(page):
    """Return the files that the page's links lead to, having checked that each exists."""
    links = page.eval_on_selector_all("a[href], link[rel=stylesheet]", "all => all.map(each => each.href)")
    paths = {Path(unquote(urlsplit(link).path)) for link in links}
    assert [path for path in paths if not path.is_file()] == []
    return {path.name: path for path in paths}


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= 390


def test_failures_come_first_with_their_reasons_and_each_count_is_of_its_rows(project, publish):
    project.cases(CASES, BUILDS)
    project.run()
    page = publish()
    assert ids(page)[:4] == ["s:bad", "s:after", "s:known", "s:off"]
    assert page.title() == "a [b] é: failed"
    reasons = page.locator(".why:visible").all_text_contents()
    assert reasons == ["exit status 1: sorry", "s:bad failed", "tuples are not parsed yet", "not today"]
    for has_builds, passes in [(True, 2), (False, 1)]:
        page.set_checked("#builds", has_builds)
        assert page.locator("#statuses button").last.text_content() == f"{passes} passed"
        for button in page.locator("#statuses button").all():
            button.click()
            assert len(ids(page)) == int(button.text_content().split()[0])
            button.click()


def test_a_link_a_reload_and_back_show_the_same_view(project, publish):
    project.cases(CASES, BUILDS)
    project.run()
    page = publish()
    steps = [
        lambda: page.locator("#filter").press_sequentially("s:"),
        lambda: page.select_option("#order", "id"),
        lambda: row(page, "s:good").locator("summary").first.click(),
        lambda: row(page, "s:bad").locator("summary").first.click(),
        lambda: page.get_by_role("button", name="1 passed").click(),
    ]
    views = []
    for step in steps:
        views.append(view(page))
        step()
    last = view(page)
    assert last == (["s:good"], ["s:good"], "s:", "id")
    page.reload()
    other = page.context.new_page()
    other.goto(page.url)
    assert view(page) == view(other) == last
    for expected in reversed(views):
        page.go_back()
        page.evaluate("new Promise(requestAnimationFrame)")
        assert view(page) == expected


def test_a_failure_opens_at_its_test_with_its_line_and_values_and_a_rerun_command(project, publish):
    project.write(
        "test_a.py", "def test_good(): pass\ndef test_sum():\n    total = 2 + 2\n    assert total == 5\n"
    )
    project.cases("it's: {paths: [test_a.py]}", kind="pytest")
    project.run()
    page = publish()
    assert page.text_content(".why") == "test_a.py::test_sum: assert 4 == 5"
    assert page.locator(".body pre").first.text_content().startswith("test_a.py:4: assert 4 == 5")
    page.locator(".command button").first.click()
    page.focus("#filter")
    page.keyboard.press("Control+V")
    assert shlex.split(page.input_value("#filter")) == ["harness", "run", "s:it's::test_a.py::test_sum", "-v"]
    page.fill("#filter", "")
    assert b"test session starts" in gzip.decompress(linked_files(page)["it%27s.log.gz"].read_bytes())
    page.get_by_role("link", name="test_a.py:4").first.click()
    assert "assert total == 5" in page.text_content(":target")


def test_any_name_and_any_bytes_are_shown_as_text_and_fit_the_screen(project, publish):
    (project.root / "noise").write_bytes(
        MARKUP.encode() * 9 + bytes(range(256)) + b"\xef\xbf\xbe\xed\xa0\x80"
    )
    cases = {MARKUP: {"run": "cat noise; false"}}
    project.write("suites/s.yaml", json.dumps({"suite": "s", "kind": "command", "cases": cases}))
    project.run()
    page = publish()
    assert (ids(page), page.locator("img").count(), page.title()) == ([f"s:{MARKUP}"], 0, "a [b] é: failed")
    assert MARKUP + r"\x00\x01" in page.text_content(".body")
    assert len(linked_files(page)) == 3
    assert fits(page)


def test_a_failed_kernel_case_has_its_arrays_and_a_picture_of_the_wrong_elements(project, publish):
    project.write("k.py", "def f(a):\n    y = abs(a)\n    y[:, 16:] = -1\n    return y\n")
    graph = '"a: f32[4, 18]\\ny = abs(a)\\nreturn y"'
    project.cases(
        f"bad: {{graph: {graph}, implementation: {{python: 'k.py:f'}}}}\ngood: {{graph: {graph}}}",
        kind="kernel",
    )
    project.run()
    assert project.run().ran == {"bad"}
    page = publish()
    assert page.eval_on_selector("img", "image => image.decode().then(() => image.naturalWidth)") > 200
    files = linked_files(page)
    assert np.array_equal(np.load(files["wrong_y.npy"]), np.load(files["result_y.npy"]) == -1)
    assert np.array_equal(
        np.load(files["expected_y.npy"]), abs(np.load(files["input_a.npy"])), equal_nan=True
    )
    assert fits(page)
    cached = row(page, "s:good")
    cached.locator("summary").first.click()
    cached.get_by_text("source", exact=True).click()
    assert "#include" in cached.locator("pre").text_content()


def test_a_link_reaches_a_case_far_down_and_the_focus_is_never_hidden(project, publish):
    project.cases(f"it: {{run: 'true', skip: many, matrix: {{n: {list(range(600))}}}}}")
    project.run()
    page = publish()
    is_focus_visible = """() => {
        const focus = document.activeElement, box = focus.getClientRects()[0];
        return focus.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
    }"""
    assert len(ids(page)) == 500
    page.locator("#more").press("Enter")
    assert (len(ids(page)), page.text_content(":focus .id")) == (600, "s:it-500")
    for key in ["Enter", *["Shift+Tab"] * 20]:
        page.keyboard.press(key)
        assert page.evaluate(is_focus_visible)
    other = page.context.new_page()
    other.goto(f"{page.url.partition('#')[0]}#open=s:it-550")
    assert 0 <= other.locator(".row[open] > summary").bounding_box()["y"] < 800


def test_the_history_and_every_coverage_page_are_reached_from_the_report_and_lead_back(project, publish):
    project.write(".gitignore", "build\ncov\n")
    git = ["git", "-C", project.root, "-c", "user.name=a", "-c", "user.email=a@b"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "Start", "--allow-empty"], check=True)
    project.write("src/a <b>#.py", f"def idle():\n    return {MARKUP * 3!r}\n")
    project.cases("it: {run: 'test -e seen || { touch seen; exit 1; }; python src/*.py', retries: 1}")
    project.run("--cov-diff", "HEAD")
    page = publish()
    report = page.url
    page.click("#history-tab")
    assert "1 of 1 (100%)" in page.text_content("#history")
    page.get_by_role("link", name="Coverage of lines changed since HEAD: 1 of 2 (50.0%)").click()
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(255, 255, 255)"
    for link in ("Functions", "idle"):
        assert linked_files(page)
        assert fits(page)
        page.get_by_role("link", name=link).click()
    assert page.locator("tr.missed td").all_text_contents() == ["+2", "0", "", f"    return {MARKUP * 3!r}"]
    assert fits(page)
    page.get_by_role("link", name="Test report").click()
    assert page.url == report
