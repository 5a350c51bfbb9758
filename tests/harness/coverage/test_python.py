"""Python's coverage: processes that end early, other users of coverage.py, and a project's exclusions."""

import sys
from xml.etree import ElementTree

import pytest

from tests.harness.coverage.reading import lcov, missed

POOL = """\
import multiprocessing, sys
def work(n):
    return n + 1
if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        pool.map(work, range(4))
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_workers_of_a_pool_count_although_it_terminates_them(project, method):
    project.write("m.py", POOL)
    project.cases(f"it: {{run: {sys.executable} m.py {method}}}")
    assert "warning" not in project.run("--cov").output
    assert missed(project, "m.py") == []


@pytest.mark.slow
def test_pytest_cov_does_not_take_the_counts_and_any_other_coverage_py_is_named(project):
    project.write("lib.py", "def f():\n    return 1\n")
    project.write("test_lib.py", "import lib\ndef test_f():\n    assert lib.f()\n")
    project.write(
        "pytest.ini", "[pytest]\naddopts = --cov=. -p no:xdist -p no:hypothesispytest -p no:anyio\n"
    )
    python = f"{sys.executable} -m"
    project.cases(
        f"plug-in: {{run: {python} pytest test_lib.py}}\nown: {{run: {python} coverage run lib.py}}"
    )
    report = project.run("--cov")
    assert (report.status, missed(project, "lib.py")) == (0, [])
    (warning,) = [line for line in report.output.splitlines() if line.startswith("warning")]
    assert "s:own: it started its own coverage.py" in warning


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".coveragerc", "[run]\nomit = */old.py\n[report]\nexclude_also = if DEBUG"),
        ("pyproject.toml", "[tool.coverage.report]\nomit = ['old.py']\nexclude_lines = ['if DEBUG']"),
    ],
)
def test_a_projects_own_exclusions_apply(project, name, text):
    project.write(name, text)
    project.write("old.py", "x = 1\n")
    project.write("m.py", "DEBUG = 0\nif DEBUG:\n    print(1)\n")
    project.cases(f"it: {{run: {sys.executable} m.py}}")
    project.run("--cov")
    assert lcov(project) == {"m.py": {1: 1}}


def test_a_function_has_only_its_own_lines_and_defining_it_is_no_call(project):
    source = """\
        def brief(): return 1
        def called(): return 1
        def outer():
            def inner():
                return 1
            return inner
        class A:
            @property
            def x(self):
                return 1
            @x.setter
            def x(self, value):
                pass
        called(), outer(), A().x
    """
    project.write("m.py", source)
    project.cases(f"it: {{run: {sys.executable} m.py}}")
    project.run("--cov")
    methods = ElementTree.parse(project.root / "cov/coverage.xml").iter("method")
    expected = [("brief", 0), ("called", 1), ("outer", 1), ("outer.inner", 0), ("A.x", 1), ("A.x", 0)]
    assert [(each.get("name"), float(each.get("line-rate"))) for each in methods] == expected
    assert "FN:5,5,outer.inner" in (project.root / "cov/coverage.info").read_text()


def test_lcov_gets_no_branches_for_a_line_that_ran_and_took_none(project):
    project.write("m.py", "import sys\nif sys.exit():\n    x = 1\nif x:\n    x = 2\n")
    project.cases(f"it: {{run: {sys.executable} m.py}}")
    assert "branches 0 of 4" in project.run("--cov").output
    assert "BRDA:4,0,0,-\nBRDA:4,0,1,-\nBRF:2\n" in (project.root / "cov/coverage.info").read_text()
