"""`harness init`, `schema` and `exec`."""

import json
import subprocess
import sys

import pytest
import yaml
from jsonschema import Draft202012Validator

from tests.harness.native import CMAKE_HEAD, LIT_CONFIG
from tests.paths import ROOT


def test_init_starts_from_a_cmake_project(native):
    native.write("CMakeLists.txt", CMAKE_HEAD + 'option(WITH_TESTS "" OFF)\nadd_test(NAME a COMMAND true)')
    native.write("test_script.py", "raise SystemExit")
    assert native.harness("init").status == 0
    assert "# defines: {WITH_TESTS: ON}" in (native.root / "suites/native.yaml").read_text()
    assert [(each["name"], each["status"]) for each in native.run().cases["ctest"]["tests"]] == [
        ("a", "passed")
    ]
    assert native.run().ran == set()


@pytest.mark.slow
def test_init_starts_from_a_pytest_project_that_doit_can_then_run(make_project):
    project = make_project("pytest takes no brackets")
    project.write("tests/test_a.py", "def test(): pass")
    project.write("pyproject.toml", "")
    project.harness("init")
    report = project.program("doit", "ut")
    assert report.verdicts == {"pytest": "passed"}, report.output


@pytest.mark.slow
def test_init_needs_no_inputs_for_tests_that_start_programs(make_project):
    project = make_project("plain")
    project.write("tool/main.py", "exit(0)")
    project.write(
        "test_a.py",
        "import os, sys\ndef test(): assert not os.system(sys.executable + ' tool/main.py')",
    )
    project.harness("init")
    project.program("harness", "run")
    assert project.run().ran == set()
    project.edit_in_secret("tool/main.py", "0", "1")
    assert project.run().verdicts == {"pytest": "failed"}


@pytest.mark.slow
def test_init_recognises_several_runners_in_one_project(native):
    native.write("CMakeLists.txt", CMAKE_HEAD + "add_test(NAME a COMMAND true)")
    native.write("lib/meson.build", "project('lib')\ntest('b', find_program('true'))")
    native.write("Makefile", "check:\n\ttrue\n")
    native.write("test/lit.cfg", LIT_CONFIG)
    native.write("test/c.test", "RUN: true")
    native.write("python/test_d.py", "def test(): pass")
    native.harness("init")
    assert native.run().verdicts == dict.fromkeys(["ctest", "meson", "check", "lit", "pytest"], "passed")
    assert not any("inputs" in path.read_text() for path in (native.root / "suites").iterdir())


def test_init_s_make_case_does_not_trust_a_makefile_that_forgets_a_header(native):
    native.write(
        "Makefile", "tool: tool.c\n\tcc tool.c -o tool\ntest: tool t\n\t./t\nt: t.c\n\tcc t.c -o t\n"
    )
    native.write("tool.c", "int main() {}")
    native.write("t.c", '#include "t.h"\nint main() { return STATUS; }')
    native.write("t.h", "#define STATUS 0")
    native.harness("init")
    assert native.run().verdicts == {"test": "passed"}
    assert "cc tool.c" not in (native.root / "build/harness/logs/ut/make/test.log").read_text()
    native.run()
    assert native.run().ran == set()
    native.write("t.h", "#define STATUS 1")
    assert native.run().verdicts == {"test": "failed"}


def test_init_leaves_out_a_make_target_that_starts_another_runner(project):
    project.write("Makefile", "test:\n\tpytest\n")
    project.write("test_a.py", "def test(): pass")
    assert "left out `make test`" in project.harness("init").output
    assert [path.name for path in (project.root / "suites").iterdir()] == ["python.yaml"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text"),
    [("Makefile", "all:\n\ttrue\n"), ("meson.build", "project('a')"), ("CMakeLists.txt", "project(a NONE)")],
)
def test_init_says_so_if_it_finds_no_tests_and_a_run_is_not_green(native, name, text):
    native.write(name, text)
    assert "found no tests" in native.harness("init").output
    assert native.run().status != 0


@pytest.mark.slow
def test_init_gives_an_empty_folder_a_sample_of_each_kind_that_has_one(project):
    (project.root / "suites").rmdir()
    assert project.program("harness", "init").status == 0
    assert project.program("harness", "run").verdicts == {"hello": "passed", "add_abs": "passed"}


def test_init_overwrites_nothing(project):
    files = {"suites/mine.yml": "# mine", "dodo.py": "# mine", "doit.cfg": "[GLOBAL]", "pytest.ini": ""}
    for name, text in files.items():
        project.write(name, text)
    assert "run = harness.doit:Run" in project.harness("init").output
    assert {name: (project.root / name).read_text() for name in files} == files
    assert [path.name for path in (project.root / "suites").iterdir()] == ["mine.yml"]


@pytest.fixture
def validator(project):
    schema = json.loads(project.start("harness", "schema", stderr=subprocess.DEVNULL).communicate()[0])
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_schema_takes_this_project_s_manifests(validator):
    manifests = [*ROOT.glob("suites/**/*.yaml"), *ROOT.glob("examples/*/suites/*.yaml")]
    assert len(manifests) > 50
    for manifest in manifests:
        validator.validate(yaml.load(manifest.read_text(), yaml.CSafeLoader))


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "cases: {a: {tolerence: exact}}",
        "cases: {a: {timeout: soon}}",
        "cases: {a: {variants: {v: {binry: x}}}}",
        "kind: gtst",
        "builds: {a: {cmake: {define: {}}}}",
        "coverage: {fail_under: 101}",
    ],
)
def test_the_schema_rejects_a_mistake(validator, text):
    assert not validator.is_valid(yaml.safe_load(text))


def test_exec_runs_a_case_on_the_terminal_after_its_needs_and_caches_nothing(project, monkeypatch):
    monkeypatch.setenv("SECRET", "leaked")
    build = "builds:\n  made: {run: echo built >made, inputs: [], outputs: [made]}"
    project.cases(
        'it: {needs: [made], inputs: [], env: {A: b}, run: "cat made -; echo $A$SECRET; exit 3"}', build
    )
    process = project.start("harness", "exec", "it", stdin=subprocess.PIPE)
    assert process.communicate("typed\n")[0].endswith("built\ntyped\nb\n")
    assert process.returncode == 3
    assert "s:it: would run: it has not run before" in project.harness("why").output


def test_exec_puts_a_program_before_the_case_s_command(project):
    project.cases("plain: {run: bin/tool a}\nunit: {kind: gtest, binary: bin/tests, filter: A.*}")
    assert project.program("harness", "exec", "plain", "--", "echo", "--args").output == "--args bin/tool a\n"
    assert (
        project.program("harness", "exec", "unit", "--", "echo").output
        == f"{project.root}/bin/tests --gtest_filter=A.*\n"
    )


@pytest.mark.slow
def test_exec_runs_any_other_kind_in_a_process_of_its_own(project):
    project.cases('it: {graph: "a: f32[4]\\ny = -a\\nreturn y", expect: {kernels: 2}}', kind="kernel")
    report = project.program("harness", "exec", "it")
    assert report.status == 1
    assert "FAILED s:it  expected 2 kernel(s)" in report.output
    assert project.program("harness", "exec", "it", "--", "echo").output.startswith(sys.executable)


def test_exec_takes_one_case_whose_needs_succeed(project):
    project.cases("it: {run: echo ran, needs: [bad], matrix: {n: [1, 2]}}", "builds: {bad: {run: 'false'}}")
    assert "'it' is 2: s:it-1, s:it-2" in project.harness("exec", "it").output
    report = project.harness("exec", "it-1")
    assert (report.status, report.output.splitlines()[-1]) == (1, "s:it-1 is blocked: build:bad failed")
