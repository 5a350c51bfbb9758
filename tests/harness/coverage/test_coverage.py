"""--cov, on the real coverage.py, gcc and gcov."""

import os
import re
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from harness.coverage.native.gcda import sum_counters
from harness.coverage.native.source_text import estimate_executable_lines
from tests.harness.coverage.reading import lcov, missed
from tests.harness.native import cmake_project, gtest_cases
from tests.kernels.programs import needs_programs

TOOL = """\
#include <string.h>
int main(int count, char **words) {
  int result = 1;
  if (!strcmp(words[1], "a"))
    result = 0;
  if (!strcmp(words[1], "b"))
    result = 0;
  return result;
}
"""
MODULE = "def sign(x):\n    if x > 0:\n        return 1\n    return -1\n"
BUILD = """
builds:
  tool:
    run: cc ${{ coverage_flags }} -o build/tool src/tool.c
    inputs: [src/tool.c]
    outputs: [build/tool]
"""


def require_same_as_forced(project):
    incremental = (project.root / "cov/coverage.info").read_text()
    project.run("--cov", "--force")
    assert (project.root / "cov/coverage.info").read_text() == incremental


@pytest.fixture
def mixed(project):
    """A project in C and Python, with files that run, files that do not, and one that is excluded."""
    needs_programs("cc", "gcov")
    project.write("src/tool.c", TOOL)
    project.write("src/signs.py", MODULE)
    project.write("src/unused.py", "x = 1\n")
    project.write("src/unbuilt.c", "int f(void) {\n  return 1;\n}\n")
    project.write("src/third_party/other.py", "x = 1\n")
    project.write(
        "child.py", "import subprocess, sys\nsubprocess.run([sys.executable, *sys.argv[1:]], check=True)"
    )
    cases = f"""
        a: {{needs: [tool], inputs: [], run: build/tool a}}
        b: {{needs: [tool], inputs: [], run: build/tool b}}
        py: {{inputs: [], cwd: src, run: [{sys.executable}, ../child.py, -c, "import signs; signs.sign(1)"]}}
    """
    project.cases(cases, BUILD)
    project.write("suites/c.yaml", "coverage: {include: [src], exclude: ['*/third_party/*']}")
    return project


@pytest.mark.slow
def test_both_languages_and_their_subprocesses_are_in_one_report(mixed):
    assert mixed.run("--cov").status == 0
    assert {name: missed(mixed, name) for name in lcov(mixed)} == {
        "src/signs.py": [4],
        "src/tool.c": [],
        "src/unbuilt.c": [1, 2],
        "src/unused.py": [1],
    }
    assert lcov(mixed)["src/tool.c"][3] == 2
    assert not list(mixed.root.rglob("*.gcda"))


@pytest.mark.slow
def test_the_report_is_of_the_selection_whether_cached_or_not(mixed):
    mixed.run("--cov")
    report = mixed.run("a", "-c")
    assert (report.ran, missed(mixed, "src/tool.c"), missed(mixed, "src/signs.py")) == (
        set(),
        [7],
        [1, 2, 3, 4],
    )


@pytest.mark.slow
def test_after_an_edit_only_the_affected_cases_run_and_the_totals_are_true(mixed):
    mixed.run("--cov")
    mixed.write("src/signs.py", "\n\n" + MODULE)
    time.sleep(0.05)  # An edit just before a case starts counts as one while it runs.
    assert mixed.run("--cov").ran == {"py"}
    assert missed(mixed, "src/signs.py") == [6]
    # The lines move, but the program stays the same.
    mixed.write("src/tool.c", TOOL.replace("  return result", "\n\n  return result"))
    assert mixed.run("--cov").ran == set()
    assert lcov(mixed)["src/tool.c"][10] == 2
    require_same_as_forced(mixed)


@pytest.mark.slow
def test_runs_with_and_without_coverage_keep_their_own_passes(mixed):
    assert [len(mixed.run(*options).ran) for options in [(), ("--cov",), (), ("--cov",)]] == [3, 3, 0, 0]
    assert missed(mixed, "src/tool.c") == []


@pytest.mark.slow
def test_what_is_lost_is_measured_again(mixed):
    mixed.run("--cov")
    for path in (mixed.root / "build/harness/coverage").iterdir():
        path.write_bytes(b"junk")
    next(mixed.root.glob("build/*.gcno")).unlink()
    assert mixed.run("--cov").cases["a"]["reason"] == "its coverage is lost"
    assert lcov(mixed)["src/tool.c"][3] == 2


@pytest.mark.slow
def test_fail_under_is_judged_only_when_the_gate_is_selected(mixed):
    mixed.write("suites/c.yaml", "coverage: {include: [src/tool.c], fail_under: 100, gate: [a, py]}")
    assert mixed.run("a", "--cov").status == 0
    report = mixed.run("a", "py", "--cov")
    assert report.status == 1
    assert "lines 6 of 7 (85.7%) is under `fail_under`, which is 100%" in report.output
    assert mixed.run("--cov").status == 0


@pytest.mark.parametrize("include", ["nowhere", "src/unused.py"])
def test_an_empty_report_is_an_error(mixed, include):
    mixed.write("suites/c.yaml", f"coverage: {{include: [{include}]}}")
    report = mixed.run("a", "--cov")
    assert report.status == 1
    assert "the report is empty" in report.output


def test_a_gate_that_matches_nothing_is_rejected(mixed):
    mixed.write("suites/c.yaml", "coverage:\n  gate: [nope]")
    assert "suites/c.yaml:2: the selector 'nope' matches nothing" in mixed.harness("lint").output


def test_a_python_with_no_coverage_py_is_measured(project):
    project.write("signs.py", MODULE + "sign(-1)\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.root / "env"], check=True)
    project.cases("py: {run: env/bin/python signs.py}")
    project.run("--cov")
    assert {name: missed(project, name) for name in lcov(project)} == {"signs.py": [3]}


@pytest.mark.exhaustive
def test_each_pytest_file_keeps_its_own_coverage(project):
    project.write("signs.py", MODULE)
    project.write("conftest.py", "")
    for name, x in {"up": 1, "down": -1}.items():
        project.write(f"test_{name}.py", f"import signs\ndef test():\n    assert signs.sign({x}) == {x}")
    project.cases("all: {paths: [.]}", "coverage: {include: [signs.py]}", kind="pytest")
    project.run("--cov")
    assert project.run("--cov").ran == set()
    project.write("test_down.py", "def test(): pass")
    project.run("--cov")
    assert "1 passed, 1 deselected" in project.log("all")
    assert missed(project, "signs.py") == [4]
    (project.root / "test_up.py").unlink()
    project.run("--cov")
    assert missed(project, "signs.py") == [1, 2, 3, 4]


@pytest.mark.exhaustive
def test_a_cmake_build_is_instrumented_apart_and_each_ctest_test_keeps_its_own(native):
    lists = (
        "set(CMAKE_C_FLAGS -Wall)\nadd_executable(tool tool.c)\nadd_executable(one one.c main.c)\n"
        "add_library(idle idle.c)\nadd_test(NAME a COMMAND tool a)\nadd_test(NAME b COMMAND tool b)"
    )
    sources = {
        "tool_c": TOOL,
        "one_c": "int check(void) { return 1; }",
        "idle_c": "int\nidle(void)\n{ return 1; }",
    }
    cases = gtest_cases("one") + "all: {kind: ctest, dir: build/native}"
    cmake_project(native, lists, cases, build="generator: Ninja", **sources)
    assert native.run("--cov").status == 0
    assert [missed(native, name) for name in ("tool.c", "one.c", "idle.c")] == [[], [], [2, 3]]
    assert not (native.root / "build/native").exists()
    native.edit_in_secret("CMakeLists.txt", "tool b", "tool a")
    assert native.run("--cov").ran == {"all"}
    assert (missed(native, "tool.c"), lcov(native)["tool.c"][5]) == ([7], 2)
    require_same_as_forced(native)


def test_a_command_may_not_run_what_is_in_the_plain_folder(native):
    cmake_project(native, "", "it: {needs: [native], run: build/native/tool}", kind="command")
    assert "Write ${{ builds.native.dir }} instead" in native.run("--cov").output


def test_the_three_reports_agree_also_on_names_with_commas(project):
    needs_programs("c++", "gcov")
    source = """\
        template <class A, class B> int both(A a, B b) {
          return a && b ? 0 : 1;
        }
        struct Box { virtual ~Box() {} };
        int never(int a, int b) { return a + b; }
        int excused() { return 1; }  // LCOV_EXCL_LINE
        int main() { Box box; return both(1, 2.0) + both('a', 2); }
    """
    project.write("src/a <b>&.cpp", source)
    project.write("src/signs.py", MODULE)
    project.cases(
        "it: {needs: [tool], run: build/tool}", BUILD.replace("cc ", "c++ ").replace("tool.c", "*.cpp")
    )
    report = project.run("--cov")
    info = (project.root / "cov/coverage.info").read_text()
    totals = {
        tag: sum(map(int, re.findall(rf"\n{tag}:(\d+)", info)))
        for tag in ("LH", "LF", "BRH", "BRF", "FNH", "FNF")
    }
    assert (totals["LH"], totals["LF"]) == (4, 9)
    assert "FN:1,3,_Z4bothIidEiT_T0_" in info
    assert "lines 4 of 9" in report.output

    xml = ElementTree.parse(project.root / "cov/coverage.xml").getroot()
    attributes = ("lines-covered", "lines-valid", "branches-covered", "branches-valid")
    assert [int(xml.get(name)) for name in attributes] == list(totals.values())[:4]
    methods = [method.get("name") for method in xml.iter("method")]
    assert "int both<int, double>(int, double)" in methods
    assert len(methods) == totals["FNF"]
    assert all(
        {"complexity", "signature", "line-rate", "branch-rate"} < set(each.attrib)
        for each in xml.iter("method")
    )

    page = " ".join(
        re.sub(r"<[^>]*>", " ", (project.root / "cov/coverage_report/index.html").read_text()).split()
    )
    for title, prefix in {"Lines": "L", "functions": "FN", "branches": "BR"}.items():
        assert re.search(rf"{title} {totals[prefix + 'H']} of {totals[prefix + 'F']} ", page), page


def test_summed_counters_are_those_that_a_program_adds_up_itself(tmp_path):
    needs_programs("cc", "gcov")
    (tmp_path / "tool.c").write_text("int idle(int x) { return x ? 1 : 2; }\n" + TOOL)

    plain = {"PATH": os.environ["PATH"]}  # Under --cov, GCOV_PREFIX would send the counters elsewhere.

    def output(*command):
        return subprocess.run(command, cwd=tmp_path, env=plain, capture_output=True, check=False).stdout

    output("cc", "--coverage", "-o", "tool", "tool.c")
    counters, singles = tmp_path / "tool.gcda", []
    for word in "aabx":
        output("./tool", word)
        singles.append(counters.read_bytes())
        counters.unlink()
    for word in "aabx":
        output("./tool", word)
    expected = output("gcov", "-bjt", "tool.gcno")
    assert b'"count": 4' in expected
    (total,) = sum_counters(singles)
    counters.write_bytes(total)
    assert output("gcov", "-bjt", "tool.gcno") == expected


def test_a_file_that_was_never_compiled_is_given_its_likely_lines():
    text = (
        '#define A {;}\nint g;\nstruct S { int a; };\nint f() {\n  // a;\n  if (g)\n    h("};");\n}\nint k();'
    )
    assert estimate_executable_lines(text) == [4, 6, 7]
