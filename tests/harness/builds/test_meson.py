"""Meson's builds and the `meson` kind, on the real Meson."""

import re

import pytest

PROGRAM = '#include "{0}.h"\nint main(void) {{ return STATUS; }}'


@pytest.fixture
def meson(native):
    native.write(
        "meson.build",
        """
        project('p', 'c')
        foreach name : ['a', 'b']
          level = '-DLEVEL=' + get_option('level')
          test(name, executable(name, name + '.c', c_args: level, build_by_default: false))
        endforeach
        """,
    )
    native.write("meson.options", "option('level', type: 'string', value: '0')")
    for name in "ab":
        native.write(f"{name}.c", PROGRAM.format(name))
    native.write("a.h", "#define STATUS 0")
    native.write("b.h", "#define STATUS LEVEL")
    use(native)
    return native


def use(project, build="", keys="needs: [m]"):
    project.cases(
        f"it: {{dir: '${{{{ builds.m.dir }}}}', {keys}}}",
        f"builds:\n  m:\n    meson: {{{build}}}",
        kind="meson",
    )


def statuses(report):
    return {test["name"]: test["status"] for test in report.cases["it"]["tests"]}


def compiled(project):
    return re.findall(
        r"Compiling C object (\w+)\.p", (project.root / "build/harness/logs/build/m.log").read_text()
    )


@pytest.mark.slow
def test_a_project_with_a_shared_library_is_idle_after_its_first_run(native):
    native.write("meson.build", "project('p', 'c')\nshared_library('a', 'a.c', soversion: 0)")
    native.write("a.c", "int a;")
    native.write("suites/s.yaml", "builds: {m: {meson: {source: .}}}")
    assert native.run().status == 0
    assert native.harness("why").output == "build:m: up to date\n"


@pytest.mark.exhaustive
def test_an_edit_rebuilds_and_reruns_only_what_it_affects(meson):
    assert statuses(meson.run()) == {"a": "passed", "b": "passed"}
    assert meson.run().ran == set()
    meson.edit_in_secret("a.h", "0", "1")
    assert statuses(meson.run()) == {"a": "failed", "b": "passed"}
    assert (compiled(meson), re.findall(r"1/1 (?:p:)?(\w)", meson.log("it"))[:1]) == (["a"], ["a"])

    with (meson.root / "meson.build").open("a") as file:
        file.write("test('c', executable('c', 'c.c'))")
    meson.write("c.c", "int main(void) {}")
    assert statuses(meson.run()) == {"a": "failed", "b": "passed", "c": "passed"}
    assert compiled(meson) == ["c"]


@pytest.mark.exhaustive
def test_an_option_or_its_default_counts_as_in_a_new_folder(meson):
    use(meson, "options: {level: 1}")
    assert statuses(meson.run())["b"] == "failed"
    use(meson)
    assert statuses(meson.run())["b"] == "passed"
    meson.edit_in_secret("meson.options", "0", "2")
    assert statuses(meson.run())["b"] == "failed"


@pytest.mark.slow
def test_a_case_may_need_one_target(meson):
    meson.write("b.c", "not C")
    use(meson, keys="needs: ['m:a'], args: [a]")
    assert statuses(meson.run("it")) == {"a": "passed"}
    use(meson, keys="needs: ['m:aa']")
    assert "there is no target 'aa'. Did you mean 'a'?" in meson.run("it").output


@pytest.mark.slow
def test_meson_s_results_become_statuses(native):
    tests = {
        "passes": ("true", "", "passed"),
        "skips": ("exit 77", "", "skipped"),
        "expected": ("false", "should_fail: true", "xfailed"),
        "unexpected": ("true", "should_fail: true", "failed"),
        "errs": ("exit 99", "", "failed"),
        "hangs": ("sleep 60", "timeout: 1", "failed"),
        "tap": ("echo 1..1; echo not ok 1", "protocol: 'tap'", "failed"),
        "variable": ("test $A = b", "env: ['A=b']", "passed"),
    }
    lines = (f"test('{name}', sh, args: ['-c', '{run}'], {keys})" for name, (run, keys, _) in tests.items())
    native.write("meson.build", "\n".join(["project('p')", "sh = find_program('sh')", *lines]))
    use(native)
    assert statuses(native.run()) == {name: status for name, (*_, status) in tests.items()}


def test_a_mistake_in_meson_build_blocks_the_case_and_is_shown(meson):
    meson.write("meson.build", "project('p')\nnonsense()")
    report = meson.run()
    assert report.verdicts == {"it": "blocked"}
    assert 'Unknown function "nonsense"' in report.output


@pytest.mark.exhaustive
def test_coverage_is_measured_in_a_folder_of_its_own(meson):
    assert meson.run("--cov").status == 0
    assert "a.c" in (meson.root / "cov/coverage.info").read_text()
    assert [path.name for path in (meson.root / "build").glob("m*")] == ["m-cov"]
