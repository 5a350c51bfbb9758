"""The command kind's `expect.files`, masked goldens, `skip_exit` and `wrapper`, and UBSan's reports."""

import subprocess

import pytest

from tests.harness.everything import copied
from tests.kernels.programs import needs_programs

OVERFLOW = "int main(int count, char **words) { volatile int big = 2147483647; big += count; return 0; }"


def tree(path):
    return {str(each.relative_to(path)): each.read_text() for each in path.rglob("*") if each.is_file()}


def test_a_file_is_compared_and_updated(project):
    project.write("source", "one\n")
    project.cases("it: {run: cp source out/a, cache: true, expect: {files: {out/a: {golden: a.golden}}}}")
    assert "a.golden does not exist" in project.run().output
    assert project.run("--update").status == project.run().status == 0
    assert project.run().ran == set()
    project.write("a.golden", "two\n")
    assert "-two\n  +one" in project.run().output


@pytest.mark.parametrize("place", ["out", "$TMPDIR/out"])
def test_a_directory_is_compared_and_updated(project, place):
    for name in ("source/same", "source/sub/new", "golden/same", "golden/gone/old", "golden/.gitattributes"):
        project.write(name, "text")
    run = f'mkdir -p "{place}"; cp -r source/. "{place}"'
    project.cases(f"it: {{run: '{run}', expect: {{files: {{{place}: {{golden: golden}}}}}}}}")
    message = project.run().cases["it"]["message"]
    assert "lacks gone/old" in message and "has sub/new" in message
    assert project.run("--update").status == project.run().status == 0
    assert tree(project.root / "golden") == dict.fromkeys(["same", "sub/new", ".gitattributes"], "text")
    assert [path.read_text() for path in project.root.glob(".set-aside/golden/gone/*/old")] == ["text"]
    (project.root / "source/same").unlink()
    assert "lacks same" in project.run().output


@pytest.mark.parametrize("golden", [".", "out", "out/inner", "suites", "suites/s.yaml"])
def test_update_leaves_a_golden_that_cannot_be_the_directory_s(project, golden):
    project.cases(f"it: {{run: mkdir -p out; touch out/a, expect: {{files: {{out: {{golden: {golden}}}}}}}}}")
    assert project.run("--update").verdicts == {"it": "failed"}
    assert (project.root / "suites/s.yaml").read_text().startswith("suite:")


def test_a_file_that_the_command_did_not_write_does_not_pass(project):
    for name in ("out", "golden"):
        project.write(name, "same")
    project.cases("it: {run: 'true', expect: {files: {out: {golden: golden}}}}")
    assert "did not write out" in project.run().output


def test_a_file_is_not_its_own_golden(project):
    project.cases("it: {run: echo new > out, expect: {files: {out: {golden: out}}}}")
    assert "out is its own golden" in project.run().output


def test_a_source_that_the_command_edits_in_place_is_never_removed(project):
    project.write("a.c", "old")
    project.cases("it: {run: sed -i s/old/new/ a.c, expect: {files: {a.c: {contains: new}}}}")
    assert project.run().status == project.run().status == project.harness("clean").status == 0
    assert (project.root / "a.c").read_text() == "new"


def test_goldens_hold_in_another_run_and_another_checkout(project, make_project):
    run = 'echo "$PWD/a.c -I$PWD $TMPDIR/x ${PWD}2" | tee out'
    project.cases(f"it: {{run: '{run}', expect: {{stdout: {{golden: a}}, files: {{out: {{golden: b}}}}}}}}")
    project.run("--update")
    assert (project.root / "a").read_text() == f"<root>/a.c -I<root> <tmpdir>/x {project.root}2\n"
    project.cases("it: {run: 'echo \"$PWD $TMPDIR\"', expect: {stdout: {golden: a}}}")
    project.run("--update")
    assert copied(project, make_project("other")).run().status == 0


def test_a_golden_that_holds_the_root_itself_still_matches(project):
    project.write("golden", f"{project.root}\n")
    project.cases("it: {run: pwd, expect: {stdout: {golden: golden}}}")
    assert project.run().status == 0


def test_skip_exit_reports_a_skip_that_is_never_cached(project):
    project.cases(
        "it: {run: 'exit ${{ n }}', skip_exit: 77, cache: true, matrix: {n: [0, 77, 78]}}\n"
        "plain: {run: exit 77}"
    )
    verdicts = {"it-0": "passed", "it-77": "skipped", "it-78": "failed", "plain": "failed"}
    assert project.run().verdicts == project.run().verdicts == verdicts
    assert project.run("it-77", "--no-skips").verdicts == {"it-77": "failed"}


def test_a_wrapper_starts_the_program_or_else_the_shell(project):
    project.write("emulator", '#!/bin/sh\necho "$1"', executable=True)
    runs = {"words": "firmware.bin 'a b'", "list": "[firmware.bin]", "script": "a | b"}
    project.cases("\n".join(f"{name}: {{wrapper: [./emulator], run: {run}}}" for name, run in runs.items()))
    assert project.run().status == 0
    assert [project.log(name).split()[-1] for name in runs] == ["firmware.bin", "firmware.bin", "/bin/sh"]


@pytest.mark.slow
def test_a_ubsan_report_fails_the_case_unless_its_options_say_otherwise(native):
    needs_programs("cc")
    command = ["cc", "-fsanitize=undefined", "-x", "c", "-", "-o", native.root / "overflow"]
    subprocess.run(command, input=OVERFLOW, text=True, check=True)
    native.write(
        "dir/CTestTestfile.cmake", "add_test(a ../overflow)\nset_tests_properties(a PROPERTIES WILL_FAIL ON)"
    )
    native.cases(
        """
        plain: {run: ./overflow}
        ignored: {run: ./overflow || true}
        bare: {run: env -i ./overflow}
        expected: {run: ./overflow, expect: {exit: 1}}
        other_option: {run: ./overflow, env: {UBSAN_OPTIONS: print_stacktrace=0}}
        ctest: {kind: ctest, dir: dir}
        allowed: {run: ./overflow, env: {UBSAN_OPTIONS: halt_on_error=0}}
        """
    )
    verdicts = native.run().verdicts
    assert (verdicts.pop("allowed"), set(verdicts.values())) == ("passed", {"failed"})
