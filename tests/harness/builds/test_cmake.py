"""`cmake` builds, on the real CMake, Make and Ninja."""

import os
import shutil

import pytest

from tests.harness.native import cmake_project, gtest_cases

GENERATORS = pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
NINJA = "generator: Ninja"
THREE = """
add_library(shared SHARED shared.c)
foreach(name one two three)
  add_executable(${name} ${name}.c main.c)
endforeach()
target_link_libraries(three shared)
"""
PAIRS = """
foreach(name left right)
  add_executable(${name}_codegen EXCLUDE_FROM_ALL ${name}.c main.c)
  target_compile_definitions(${name}_codegen PRIVATE OUT="${CMAKE_BINARY_DIR}/${name}_made.c")
  set_source_files_properties(${CMAKE_BINARY_DIR}/${name}_made.c PROPERTIES GENERATED ON)
  add_executable(${name}_e2e EXCLUDE_FROM_ALL ${CMAKE_BINARY_DIR}/${name}_made.c main.c)
endforeach()
"""
GENERATOR = """
#include <stdio.h>
int check(void) { FILE *f = fopen(OUT, "w"); fputs("int check(void) { return 1; }", f); return !fclose(f); }
"""


def three_programs(project, build=NINJA):
    cmake_project(
        project,
        THREE,
        gtest_cases("one", "two", "three"),
        build=build,
        one_c="int check(void) { return 1; } /* a */",
        two_c='#include "two.h"\nint check(void) { return TWO; }',
        two_h="#define TWO 1",
        three_c="int shared(void); int check(void) { return shared(); }",
        shared_c="int shared(void) { return 1; }",
    )


def pairs(project, build=NINJA):
    keys = """
        matrix: {stage: [codegen, e2e]}
        sequence: stage
        binary: ${{ builds.native.dir }}/${{ name }}_${{ stage }}
        needs: ["native:${{ name }}_${{ stage }}"]
    """
    rest = f"defaults:{keys}"
    cmake_project(
        project, PAIRS, "left:\nright:", build=build, rest=rest, left_c=GENERATOR, right_c=GENERATOR
    )


@pytest.mark.exhaustive
@GENERATORS
def test_an_edit_that_keeps_the_mtime_reruns_just_what_it_can_affect(native, generator):
    three_programs(native, f"generator: {generator}")
    assert native.run().ran == {"one", "two", "three"}
    assert native.run().ran == set()
    for file, old, new, name in [
        ("one.c", "return 1", "return 0", "one"),
        ("two.h", "TWO 1", "TWO 0", "two"),
        ("shared.c", "return 1", "return 0", "three"),
    ]:
        native.edit_in_secret(file, old, new)
        assert f"{file} changed" in native.harness("why").output
        report = native.run()
        assert report.verdicts[name] == "failed"
        assert {case for case in report.ran if "last verdict" not in report.cases[case]["reason"]} == {name}


@pytest.mark.slow
@GENERATORS
def test_identical_binaries_rerun_nothing_and_an_altered_one_is_built_again(native, generator):
    three_programs(native, f"generator: {generator}")
    native.run()
    native.edit_in_secret("one.c", "/* a */", "/* b */")
    (native.root / "build/native/three").unlink()
    program = native.root / "build/native/two"
    stamp = program.stat()
    program.write_text("#!/bin/sh\nexit 1")
    os.utime(program, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    report = native.run()
    assert (report.status, report.ran) == (0, set())
    assert "up to date" in native.harness("why", "one").output


@pytest.mark.slow
@GENERATORS
def test_a_broken_target_blocks_only_its_own_cases_and_shows_the_error(native, generator):
    three_programs(native, f"generator: {generator}")
    native.write("two.h", "#error no two today")
    report = native.run("s")
    assert report.verdicts == {"one": "passed", "two": "blocked", "three": "passed"}
    assert "error: #error no two today" in report.cases["two"]["message"]
    assert "could not build two" in report.output
    assert report.status == 1


def test_an_unknown_target_is_named_and_the_others_are_built(native):
    three_programs(native)
    native.write("suites/more.yaml", "suite: s\nkind: gtest\ncases:\n  " + gtest_cases("thre"))
    report = native.run("thre", "one")
    assert report.verdicts == {"thre": "blocked", "one": "passed"}
    assert "there is no target 'thre'. Did you mean 'three'?" in report.output


def test_only_the_selected_targets_are_built_in_one_call(native, monkeypatch):
    three_programs(native)
    native.write(
        "bin/cmake", f'#!/bin/sh\necho "$*" >>calls\nexec {shutil.which("cmake")} "$@"', executable=True
    )
    monkeypatch.setenv("PATH", f"{native.root}/bin:{os.environ['PATH']}")
    native.run("one", "two")
    (call,) = [line for line in (native.root / "calls").read_text().splitlines() if "--build" in line]
    assert "--target one two " in call
    assert not (native.root / "build/native/three").exists()


@pytest.mark.slow
def test_cmake_s_cache_keeps_neither_a_removed_define_nor_an_old_default(native):
    lists = 'option(GOOD "" OFF)\nadd_executable(one one.c main.c)\n'
    lists += "if(GOOD)\nadd_compile_definitions(OK=1)\nendif()"
    source = "#ifndef OK\n#define OK 0\n#endif\nint check(void) { return OK; }"
    cmake_project(native, lists, gtest_cases("one"), build=f"{NINJA}, defines: {{GOOD: ON}}", one_c=source)
    assert native.run().verdicts == {"one": "passed"}
    cmake_project(native, lists, gtest_cases("one"), build=NINJA)
    assert native.run().verdicts == {"one": "failed"}
    native.edit_in_secret("CMakeLists.txt", "OFF", "ON ")
    assert native.run().verdicts == {"one": "passed"}


@pytest.mark.slow
@GENERATORS
def test_the_input_of_a_custom_command_counts_by_content(native, generator):
    lists = (
        'add_custom_command(OUTPUT made.c COMMAND cp "${CMAKE_SOURCE_DIR}/made.in" made.c\n'
        "DEPENDS made.in VERBATIM)\n"
        "add_executable(one made.c main.c)"
    )
    source = "int check(void) { return 1; }"
    cmake_project(native, lists, gtest_cases("one"), build=f"generator: {generator}", made_in=source)
    assert native.run().status == 0
    native.edit_in_secret("made.in", "1", "0")
    assert native.run().verdicts == {"one": "failed"}


@pytest.mark.exhaustive
@GENERATORS
def test_a_second_stage_is_built_from_what_the_first_wrote(native, generator):
    pairs(native, f"generator: {generator}")
    assert native.run().verdicts == dict.fromkeys(
        ["left-codegen", "left-e2e", "right-codegen", "right-e2e"], "passed"
    )
    assert native.run().ran == set()
    native.edit_in_secret("left.c", "return 1", "return 0")
    report = native.run()
    assert (report.ran, report.verdicts["left-e2e"]) == ({"left-codegen", "left-e2e"}, "failed")


@pytest.mark.slow
def test_a_generated_source_that_is_lost_or_altered_is_written_again(native):
    pairs(native)
    native.run()
    (native.root / "build/native/left_made.c").unlink()
    native.edit_in_secret("build/native/right_made.c", "return 1", "return 0")
    report = native.run()
    assert (report.status, report.ran) == (0, {"left-codegen", "right-codegen"})
    shutil.rmtree(native.root / "build/native")
    report = native.run()
    assert (report.status, report.ran) == (0, {"left-codegen", "right-codegen"})


@pytest.mark.slow
def test_a_source_that_the_first_stage_no_longer_writes_is_not_used(native):
    pairs(native)
    native.run()
    native.write("left.c", "int check(void) { return 1; }")
    report = native.run()
    assert (report.verdicts["left-codegen"], report.verdicts["left-e2e"]) == ("passed", "blocked")


def test_a_failed_first_stage_blocks_only_its_own_second(native):
    pairs(native)
    native.write("left.c", "int check(void) { return 0; }")
    report = native.run()
    assert (report.verdicts["left-e2e"], report.verdicts["right-e2e"]) == ("blocked", "passed")
    assert report.cases["left-e2e"]["message"] == "s:left-codegen failed"


@pytest.mark.slow
def test_a_command_depends_on_all_that_its_targets_made(native):
    three_programs(native)
    case = "{needs: ['native:three'], inputs: [], run: 'true && ${{ builds.native.dir }}/three'}"
    native.write("suites/more.yaml", f"suite: s\nkind: command\ncases:\n  script: {case}")
    native.run("script")
    native.edit_in_secret("one.c", "return 1", "return 0")
    assert native.run("script", "one").ran == {"one"}
    native.edit_in_secret("shared.c", "return 1", "return 0")
    assert native.run("script").verdicts == {"script": "failed"}


def test_a_binary_in_a_build_folder_needs_that_build(native):
    three_programs(native)
    native.write("suites/more.yaml", "suite: s\nkind: gtest\ncases:\n  bare: {binary: build/native/one}")
    assert native.run("bare").verdicts == {"bare": "passed"}


def test_a_project_that_does_not_configure_blocks_its_cases(native):
    cmake_project(native, "message(FATAL_ERROR nope)", gtest_cases("one"), build=NINJA)
    report = native.run()
    assert report.verdicts == {"one": "blocked"}
    assert "CMake Error at CMakeLists.txt:4" in report.output


@pytest.mark.slow
@pytest.mark.parametrize("was_there", [False, True])
def test_clean_removes_a_build_folder_only_if_the_harness_made_it(native, was_there):
    three_programs(native)
    if was_there:
        native.write("build/native/notes.txt", "mine")
    native.run("one")
    native.harness("clean")
    assert (native.root / "build/native").exists() == was_there


@pytest.mark.parametrize(
    ("builds", "error"),
    [
        (
            "a: {cmake: {build: x, defines: {A: 1}}}\n  b: {cmake: {build: x}}",
            "share x, but differ in 'defines'",
        ),
        ("a: {cmake: {build: .}}", "the build directory '.' holds the sources"),
        ("a: {cmake: {}, run: make}", "'run' and 'cmake' exclude each other"),
        ("a: {cmake: {define: {}}}", "unknown key 'define' in build 'a'. Did you mean 'defines'?"),
        ("a: {run: make}\n  b: {run: make, needs: ['a:x']}", "unknown need 'a:x'"),
        ("a: {cmake: {}}\n  b: {run: 'ls ${{ builds.c.dir }}'}", "unknown reference 'builds.c.dir'"),
    ],
)
def test_a_wrong_build_is_rejected_with_its_location(project, builds, error):
    project.write("suites/b.yaml", f"builds:\n  {builds}")
    report = project.harness("lint")
    assert report.status == 2
    assert report.output.startswith("suites/b.yaml:")
    assert error in report.output
