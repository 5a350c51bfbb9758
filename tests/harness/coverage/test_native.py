"""C and C++ under gcc and clang: functions' figures, and counts that are hard to place."""

import re
from xml.etree import ElementTree

import pytest

from harness.coverage.native.source_text import conditional_lines
from tests.harness.coverage.reading import lcov, missed
from tests.kernels.programs import needs_programs

SIGN = "int NAME(int x) {\n  if (x)\n    return 1;\n  return 0;\n}\n"
MAIN = "int one(int), two(int);\nint main(void) {\n  return one(1) + two(0) - 1;\n}\n"
LAMBDAS = """\
template <class T> int twice(T x) {
  return x + x;
}
int idle() { return twice('a'); }
int main(int count, char **) {
  auto unused = [count](int x) {
    return x * count;
  };
  auto brief = [count] { return count; };
  if (count > 1)
    return unused(1) + brief();
  return twice(0);
}
"""


@pytest.fixture(params=["gcc", "clang"])
def compiler(request):
    needs_programs(request.param, {"gcc": "gcov", "clang": "llvm-cov"}[request.param])
    return request.param


def build_and_run(project, command, rest=""):
    build = f"builds: {{tool: {{run: '{command}', inputs: [], outputs: [build/out]}}}}".replace(
        "FLAGS", "${{ coverage_flags }}"
    )
    project.cases("it: {needs: [tool], run: build/out/tool, inputs: []}", f"{build}\n{rest}")
    return project.run("--cov")


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", ".", "/usr/src/debug"])
def test_sources_of_one_name_are_told_apart_whatever_their_prefix_is_mapped_to(project, compiler, prefix):
    for name in ("one", "two"):
        project.write(f"{name}/src/sign.c", SIGN.replace("NAME", name))
    project.write("src/sign.c", SIGN.replace("NAME", "unbuilt"))
    project.write("main.c", MAIN)
    source = f'-ffile-prefix-map="$PWD"={prefix} "$PWD"/src/sign.c' if prefix else "src/sign.c"
    steps = [f"(cd {name}; {compiler} FLAGS -c {source} -o ../build/out/{name}.o)" for name in ("one", "two")]
    link = f"{compiler} FLAGS main.c build/out/*.o -o build/out/tool"
    report = build_and_run(project, "; ".join(["mkdir -p build/out", *steps, link]))
    assert (report.status, "warning" in report.output) == (0, False)
    assert {name: missed(project, name) for name in lcov(project)} == {
        "main.c": [],
        "one/src/sign.c": [4],
        "src/sign.c": [1, 2, 3, 4],
        "two/src/sign.c": [3],
    }


@pytest.mark.slow
def test_a_function_that_never_ran_has_no_lines_that_did_and_lcov_finds_that_consistent(project, compiler):
    project.write("a.cpp", LAMBDAS)
    build_and_run(project, f"mkdir -p build/out; {compiler} FLAGS -x c++ a.cpp -o build/out/tool -lstdc++")
    methods = ElementTree.parse(project.root / "cov/coverage.xml").iter("method")
    rates = [
        (each.get("name").split("(")[0].split("::")[0], float(each.get("line-rate"))) for each in methods
    ]
    assert rates[:3] == [("int twice<char>", 0), ("int twice<int>", 1), ("idle", 0)]
    assert rates[4:] == [("main", 0), ("main", 0)]
    assert 0.5 < rates[3][1] < 1

    info, lines = (project.root / "cov/coverage.info").read_text(), lcov(project)["a.cpp"]
    calls = {name: int(count) for count, name in re.findall(r"FNDA:(\d+),(.*)", info)}
    functions = [
        (int(start), int(end), name) for start, end, name in re.findall(r"FN:(\d+),(\d+),(.*)", info)
    ]
    assert len(functions) == len(rates)
    for start, end, name in functions:
        was_called = any(calls[alias] for line, _, alias in functions if line == start)
        checked = range(start + ("{lambda(" in name), end + 1)
        assert was_called == any(map(lines.get, checked)), name


@pytest.mark.parametrize(
    ("run", "warning"),
    [
        ("./t", "The counts of nowhere.y are left out"),
        ("./t; rm t.gcno", "The counts for t.gcno are left out"),
        (
            "./t; echo 'int main(void) { for (;;); }' > t.c; cc --coverage -c t.c",
            "Counts for t.gcno are left out",
        ),
        ('./t; find "$GCOV_PREFIX" -name t.gcda -exec truncate -s 46 {} +', "s:it: a process was killed"),
    ],
)
def test_counts_that_cannot_be_placed_are_named(project, run, warning):
    needs_programs("cc", "gcov")
    project.write("t.c", 'int f(void) { return 0; }\n#line 1 "nowhere.y"\nint main(void) { return f(); }\n')
    project.write("run.sh", f"cc --coverage t.c -o t; {run}")
    project.cases("it: {run: sh run.sh}")
    assert f"warning: coverage: {warning}" in project.run("--cov").output
    assert warning in (project.root / "cov/coverage_report/index.html").read_text()


def test_an_object_that_a_case_compiles_in_its_temporary_directory_counts(project, compiler):
    project.write(
        "a.c", "int main(int count, char **words) {\n  if (count > 1)\n    return 1;\n  return 0;\n}\n"
    )
    project.cases(f"it: {{run: 'source=$PWD/a.c; cd $TMPDIR; {compiler} --coverage \"$source\" && ./a.out'}}")
    project.run("--cov")
    assert missed(project, "a.c") == [3]


def test_only_statements_with_a_condition_keep_their_branches_under_clang():
    text = 'f("if");\nif (a &&\n    b) {\n  g();\n}\nfor (int i = 0;\n  i < n; i++) {\n  CHECK(x);\n  h(); }'
    assert conditional_lines(text) == {2, 3, 6, 7, 8}
