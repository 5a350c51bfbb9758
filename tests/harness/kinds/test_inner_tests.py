"""What every kind with inner tests gets: per-test caching, names, workers, shards and a debugger."""

import shlex
import sys

import pytest

from tests.harness.everything import copied
from tests.harness.native import LIT_CONFIG

# A test's name that a shell, a glob or a regular expression would misread.
ODD = "it's [a] $b+(c)*"


class Suite:
    """The case `it`, of any kind. Each test is a shell script that appends its name to the file `ran`."""

    def __init__(self, project, kind):
        self.project, self.kind = project, kind
        self._names = []

    def write(self, tests, keys=""):
        """Write the case, with a test for each name and script in `tests`.

        The method named after the kind writes that runner's files, and returns the case's keys and the rest
        of the manifest.
        """
        project, self._names = self.project, list(tests)
        for name, script in tests.items():
            project.write(
                f"t/{name}.sh",
                f"cd {shlex.quote(str(project.root))}\necho {shlex.quote(name)} >>ran\n{script}",
            )
        own, rest = getattr(self, f"_{self.kind}")()
        project.cases(f"it: {{{own}, {keys}}}", rest, kind=self.kind)

    def _script(self, name):
        return f"{self.project.root}/t/{name}.sh"

    def _scripts(self):
        return "dir: t", ""

    def _ctest(self):
        lines = (f"add_test([=[{name}]=] sh [=[{self._script(name)}]=])" for name in self._names)
        self.project.write("dir/CTestTestfile.cmake", "\n".join(lines))
        return "dir: dir", ""

    def _meson(self):
        lines = (f"test('''{name}''', sh, args: '''{self._script(name)}''')" for name in self._names)
        self.project.write("meson.build", "\n".join(["project('p')", "sh = find_program('sh')", *lines]))
        return "dir: build/m", "builds: {m: {meson: {}}}"

    def _lit(self):
        self.project.write(
            "lit/lit.cfg", f"{LIT_CONFIG}config.test_exec_root = '{self.project.root}/build/lit'"
        )
        for name in self._names:
            self.project.write(f"lit/{name}.test", f'RUN: sh "{self._script(name)}"')
        return "paths: [lit]", ""

    def _pytest(self):
        for number, name in enumerate(self._names):
            self.project.write(
                f"py/test_{number}.py",
                f"import pytest, subprocess\n@pytest.mark.parametrize('_', [{name!r}])\n"
                f"def test(_): subprocess.check_call(['sh', {self._script(name)!r}])",
            )
        return "paths: [py]", ""

    def full_name(self, name):
        """Return the name by which the kind knows a test."""
        if self.kind == "pytest":
            return f"py/test_{self._names.index(name)}.py::test[{name}]"
        return f"lit/{name}.test" if self.kind == "lit" else name

    def run(self, *arguments):
        """Run the harness, and return its report and the tests that really ran."""
        notes = self.project.write("ran", "")
        report, ran = self.project.run(*arguments), notes.read_text().splitlines()
        # A signal to the runner makes the tests that are under way run again, which their log then says.
        logs = [self.project.root / case["log"] for case in report.cases.values() if case.get("log")]
        is_repeated = any("Once more: a signal" in log.read_text() for log in logs if log.exists())
        return report, sorted(set(ran) if is_repeated else ran)


@pytest.fixture(params=["scripts", "ctest", "meson", "lit", "pytest"])
def suite(request, native):
    return Suite(native, request.param)


@pytest.mark.exhaustive
def test_each_test_reruns_by_what_it_read_and_failed_runs_just_the_failed(suite):
    project = suite.project
    project.write("b.txt", "good")
    suite.write({"a": "true", "b": "grep good b.txt", ODD: "true"})
    assert suite.run()[1] == ["a", "b", ODD]
    assert suite.run()[1] == []
    project.edit_in_secret("b.txt", "good", "evil")
    report, ran = suite.run()
    assert (report.cases["it"]["status"], len(report.cases["it"]["tests"]), ran) == ("failed", 3, ["b"])

    project.write("t/a.sh", "false")
    project.edit_in_secret("b.txt", "evil", "good")
    report, ran = suite.run("--failed")
    assert (report.status, ran) == (0, ["b"])
    assert suite.run()[0].status == 1


@pytest.mark.exhaustive
def test_a_name_runs_just_that_test_and_does_not_pass_the_case(suite):
    suite.write({"a": "false", ODD: "true"})
    report, ran = suite.run(f"s:it::{suite.full_name(ODD)}")
    assert (report.status, ran) == (0, [ODD])
    assert suite.run()[0].status == 1
    report, ran = suite.run("it::nothing")
    assert (report.status != 0, ran) == (True, [])


@pytest.mark.exhaustive
def test_k_runs_the_tests_that_have_a_word_and_fails_only_if_no_case_has_one(suite):
    suite.write({"alpha": "true", "beta": "false"})
    suite.project.write("other/gamma.sh", "false")
    suite.project.write("suites/other.yaml", "suite: o\nkind: scripts\ncases: {other: {dir: other}}")
    report, ran = suite.run("it", "other", "--", "-k", "alpha")
    assert (report.status, report.verdicts["other"], ran) == (0, "skipped", ["alpha"])
    assert suite.run("it", "other", "--", "-k", "nowhere")[0].status != 0


@pytest.mark.exhaustive
def test_shards_hold_each_test_once_and_merge_into_one_case(suite, make_project):
    names = [f"t{number}" for number in range(8)]
    suite.write(dict.fromkeys(names, "true") | {"t3": "false"})
    runs, folders = [], []
    for number in (1, 2):
        runs.append(suite.run(f"--shard={number}/2")[1])
        folders.append(str(copied(suite.project, make_project(f"shard {number}")).root / "reports"))
        (suite.project.root / "build/reports").rename(folders[-1])
    assert all(runs) and sorted(runs[0] + runs[1]) == names
    case = suite.project.harness("merge", *folders).cases["it"]
    assert (case["status"], len(case["tests"])) == ("failed", 8)


@pytest.mark.exhaustive
@pytest.mark.parametrize("suite", ["scripts", "ctest", "meson", "lit"], indirect=True)
def test_tests_share_the_workers(suite):
    # Each test waits for the other, so they pass only if they run at once.
    meet = "touch build/{}; timeout 30 sh -c 'until test -e build/{}; do sleep 0.01; done'"
    suite.write({"a": meet.format("a", "b"), "b": meet.format("b", "a")})
    assert suite.run()[0].status == 0
    suite.write(dict.fromkeys("abc", "mkdir build/lock && sleep 0.1 && rmdir build/lock"))
    assert suite.project.harness("run", "-j1").status == 0


@pytest.mark.slow
def test_exec_starts_a_debugger_on_the_test_and_not_on_its_runner(suite):
    suite.write({"a": "true", "b": "true"})
    output = suite.project.program(
        "harness", "exec", f"it::{suite.full_name('b')}", "--", "echo", "debug"
    ).output
    if suite.kind == "pytest":
        assert f"debug {sys.executable} -P -m pytest" in output
    else:
        assert output.rstrip().endswith(f"sh {suite.project.root}/t/b.sh")


@pytest.mark.exhaustive
@pytest.mark.parametrize("suite", ["ctest", "meson", "lit", "pytest"], indirect=True)
def test_a_wrapper_starts_each_test(suite):
    suite.project.write("board", '#!/bin/sh\nON_BOARD=$1; export ON_BOARD; shift; exec "$@"', executable=True)
    suite.write(dict.fromkeys("ab", 'test "$ON_BOARD" = "x y"'), "wrapper: ./board 'x y'")
    assert [suite.run()[1] for _ in range(2)] == [["a", "b"], []]
    suite.project.edit_in_secret("board", "$1", "$2")
    assert suite.run()[0].status == 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lit", "pytest"])
def test_a_path_selects_the_tests_in_it_and_no_other_case(native, kind):
    suite = Suite(native, kind)
    suite.write({"a": "true", "b": "false"})
    native.write("suites/other.yaml", "suite: o\nkind: command\ncases: {other: {run: 'false'}}")
    for path in {suite.full_name("a"), suite.full_name("a").partition("::")[0]}:
        report, ran = suite.run(path)
        assert (report.verdicts, ran) == ({"it": "passed"}, ["a"])


@pytest.mark.parametrize("suite", ["scripts"], indirect=True)
def test_a_change_to_a_tests_environment_reruns_it(suite):
    suite.write({"a": 'test "$MODE" = good', "b": "true"})
    suite.project.write("items.json", '{"a": {"env": {"MODE": "good"}}}')
    assert suite.run()[0].status == 0
    suite.project.write("items.json", '{"a": {"env": {"MODE": "evil"}}}')
    report, ran = suite.run()
    assert (report.status, ran) == (1, ["a"])


@pytest.mark.parametrize("suite", ["scripts"], indirect=True)
def test_a_test_runs_with_its_indirect_needs_and_an_unknown_need_is_named(suite):
    suite.write(dict.fromkeys("abcd", "true"))
    suite.project.write("items.json", '{"c": {"needs": ["b"]}, "b": {"needs": ["a"]}}')
    assert suite.run("it::c")[1] == ["a", "b", "c"]
    suite.project.write("items.json", '{"c": {"needs": ["e"]}}')
    report = suite.run()[0]
    assert (report.status, "the test 'c' needs 'e', which is not among" in report.output) == (1, True)
