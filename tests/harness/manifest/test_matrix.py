"""Globs in a matrix, and builds that have one."""

import pytest

from tests.harness.native import CMAKE_HEAD

EACH = """
it:
  matrix: {file: {glob: "test/*.c", exclude: "test/_*"}}
  run: grep good ${{ file }}
  cache: true
"""
BUILDS = """
builds:
  tool:
    matrix: {cc: [gcc, clang], level: [0, 2]}
    run: echo ${{ cc }} ${{ level }} >${{ name }}
    outputs: ["${{ name }}"]
"""


def test_a_glob_makes_a_case_of_each_file_on_every_run(project):
    project.cases(EACH)
    for name in ("a.c", "it's ${{ b }}.c", "_helper.c", ".hidden.c", "sub.c/inner.c"):
        project.write(f"test/{name}", "good")
    assert project.run().verdicts == {"it-test_a.c": "passed", "it-test_it_s_____b___.c": "passed"}
    project.write("test/new.c", "evil")
    assert project.run().ran == {"it-test_new.c"}
    (project.root / "test/new.c").unlink()
    assert project.run().status == 0
    assert list(project.run("test/a.c").cases) == ["it-test_a.c"]
    assert len(project.run("test").cases) == 2


def test_files_whose_names_look_alike_get_a_case_each(project):
    project.cases(EACH)
    for name in ("a b", "a_b", "é", "è"):
        project.write(f"test/{name}.c", "good")
    assert len(project.run().cases) == 4


def test_a_path_has_a_dir_a_name_and_a_stem_and_a_slash_matches_directories(project):
    project.write("t/one/a.b.c", "")
    run = "[echo, '${{ f.dir }}', '${{ f.name }}', '${{ f.stem }}', '${{ d }}']"
    project.cases(f"it: {{matrix: {{f: {{glob: 't/**'}}, d: {{glob: 't/*/'}}}}, run: {run}}}")
    assert [case.settings["run"] for case in project.load().values()] == [
        ["echo", "t/one", "a.b.c", "a.b", "t/one"]
    ]


def test_a_glob_that_matches_nothing_is_an_error_unless_the_case_is_skipped(project):
    project.cases(EACH)
    report = project.run()
    assert (report.status, "s.yaml:5: the glob 'test/*.c' matches no file" in report.output) == (2, True)
    project.cases(EACH + "  when: {exists: test}")
    assert list(project.run().verdicts.values()) == ["skipped"]
    (project.root / "test").mkdir()
    assert project.run().status == 2


def test_the_same_holds_for_a_builds_glob(project):
    build = 'builds: {b: {matrix: {file: {glob: "test/*.c"}}, run: "true", when: {exists: test}}}'
    project.cases("a: {run: 'true'}", build)
    assert project.run().status == 0
    (project.root / "test").mkdir()
    report = project.run()
    assert (report.status, "the glob 'test/*.c' matches no file in build 'b'" in report.output) == (2, True)


@pytest.mark.parametrize(
    ("keys", "needs"),
    [
        ("needs: [tool]", ["gcc-0", "gcc-2", "clang-0", "clang-2"]),
        ("needs: [tool], matrix: {cc: [clang]}", ["clang-0", "clang-2"]),
        ("needs: [tool], matrix: {level: [2], n: [1], cc: [gcc]}", ["gcc-2"]),
        ("needs: ['tool-gcc-${{ n }}'], matrix: {n: [2]}", ["gcc-2"]),
    ],
)
def test_a_case_needs_those_of_a_matrix_s_builds_that_agree_with_it(project, keys, needs):
    project.cases(f"it: {{run: 'true', {keys}}}", BUILDS)
    assert project.run("it").status == 0
    made = {path.name.removeprefix("tool-"): path.read_text() for path in project.root.glob("tool-*")}
    assert made == {name: name.replace("-", " ") + "\n" for name in needs}


def test_a_value_that_the_build_lacks_is_an_error(project):
    project.cases("it: {run: 'true', needs: [tool], matrix: {cc: [icc]}}", BUILDS)
    assert "unknown need 'tool-icc-0'" in project.run().output


def test_the_build_s_name_selects_all_of_them(project):
    project.cases("it: {run: 'true'}", BUILDS)
    assert "4 builds passed" in project.run("build:tool").output


@pytest.mark.slow
def test_each_combination_has_its_folder_and_a_case_can_follow_them(native):
    native.write("CMakeLists.txt", CMAKE_HEAD + "add_test(NAME a COMMAND ${TOOL})")
    native.cases(
        """
        it:
          matrix: ${{ builds.native.matrix }}
          needs: [native]
          dir: ${{ builds.native.dir }}
        """,
        """
        builds:
          native:
            matrix: {tool: ["true", "false"]}
            cmake: {defines: {TOOL: "${{ tool }}"}}
        """,
        kind="ctest",
    )
    assert native.run().verdicts == {"it-true": "passed", "it-false": "failed"}
