"""The `gtest` kind, on a program built with the real GoogleTest."""

import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from tests.harness.native import GTEST_MAIN
from tests.kernels.programs import needs_programs

TESTS = r"""
#include <gtest/gtest.h>
#include <unistd.h>
TEST(Good, One) {}
TEST(Good, Skips) { GTEST_SKIP(); }
TEST(Good, DISABLED_Off) {}
TEST(Bad, Fails) { FAIL() << "odd bytes \xff\x01 <b>]]>"; }
TEST(Exit, First) {}
TEST(Exit, HalfWay) { exit(0); }
TEST(Crash, Before) {}
TEST(Crash, Here) { abort(); }
TEST(Crash, After) {}
struct Suite : testing::Test { static void SetUpTestSuite() { FAIL() << "no device"; } };
TEST_F(Suite, Never) {}
struct Board : testing::Environment { void SetUp() override { if (getenv("NO_BOARD")) GTEST_SKIP(); } };
auto *board = testing::AddGlobalTestEnvironment(new Board);
TEST(Reads, A) { EXPECT_TRUE(fopen("a.txt", "r")); }
TEST(Reads, B) { EXPECT_TRUE(fopen("b.txt", "r")); }
TEST(Late, Crash) { atexit(abort); }
TEST(Late, Status) { atexit([] { _exit(3); }); }
"""


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    """The program that `TESTS` compiles to."""
    needs_programs("c++")
    path = tmp_path_factory.mktemp("gtest") / "tests"
    command = ["c++", "-x", "c++", "-", "-o", path, "-lgtest", "-lgtest_main", "-pthread"]
    built = subprocess.run(command, input=TESTS, capture_output=True, text=True, check=False)
    if "gtest/gtest.h: No such file" in built.stderr:
        needs_programs("libgtest-dev")
    built.check_returncode()
    return path


def run(project, binary, keys):
    """Run a case with these keys on a copy of the program, and return its entry of results.json."""
    shutil.copy(binary, project.root)
    project.cases(f"it: {{binary: tests, {keys}}}", kind="gtest")
    return project.run().cases["it"]


@pytest.mark.slow
def test_each_test_is_reported_also_when_cached(project, binary):
    tests = [("Good.One", "passed"), ("Good.Skips", "skipped"), ("Good.DISABLED_Off", "skipped")]
    for cached in (False, True):
        case = run(project, binary, "filter: Good.*")
        assert (case["status"], case["cached"]) == ("passed", cached)
        assert [(test["name"], test["status"]) for test in case["tests"]] == tests


def test_a_failure_is_shown_whatever_its_bytes(project, binary):
    case = run(project, binary, "filter: 'Good.One:Bad.*'")
    assert case["message"].startswith("(1 of 2 tests failed)\nBad.Fails")
    assert "<b>]]>" in case["message"]
    assert (
        ElementTree.parse(project.root / "build/reports/junit.xml").find(".//*[@name='Bad.Fails']/failure")
        is not None
    )


@pytest.mark.parametrize(
    ("keys", "status", "words"),
    [
        ("filter: Nothing.*", "failed", "no test ran"),
        ("filter: Good.Skips", "failed", "no test ran"),
        ("args: [--gtest_list_tests]", "failed", "no test ran"),
        ("filter: Good.One, env: {NO_BOARD: '1'}", "failed", "no test ran"),
        ("filter: Exit.*", "failed", "before it had written its report"),
        ("filter: Late.Crash", "crashed", "SIGABRT"),
        ("filter: Late.Status", "failed", "exit status 3"),
    ],
)
def test_these_do_not_pass_even_as_xfail(project, binary, keys, status, words):
    run(project, binary, "filter: Good.One")
    case = run(project, binary, f"{keys}, xfail: known")
    assert case["status"] == status
    assert words in case["message"]


def test_arguments_go_to_the_program_and_store_no_pass(project, binary):
    shutil.copy(binary, project.root)
    project.cases("it: {binary: tests}", kind="gtest")
    assert project.run("--", "--gtest_filter=Good.One").verdicts == {"it": "passed"}
    assert project.run().verdicts == {"it": "crashed"}


@pytest.mark.parametrize("isolate", ["false", "true"])
def test_the_tests_after_a_crash_get_their_verdicts(project, binary, isolate):
    case = run(project, binary, f"filter: Crash.*, isolate: {isolate}")
    assert (case["status"], [test["status"] for test in case["tests"]]) == (
        "crashed",
        ["passed", "failed", "passed"],
    )
    assert [test["name"] for test in project.run("--failed").cases["it"]["tests"]] == ["Crash.Here"]
    assert [test["name"] for test in project.run("it::*.A*").cases["it"]["tests"]] == ["Crash.After"]


def test_isolated_tests_are_cached_one_by_one(project, binary):
    for name in "ab":
        project.write(f"{name}.txt", "")
    run(project, binary, "filter: Reads.*, isolate: true")
    project.write("b.txt", "new")
    assert project.run().verdicts == {"it": "passed"}
    assert ("Reads.A" in project.log("it"), "Reads.B" in project.log("it")) == (False, True)


@pytest.mark.parametrize(
    ("name", "variable", "status"), [("Suite.Never", "A", "failed"), ("Good.One", "NO_BOARD", "skipped")]
)
def test_ctest_does_not_pass_or_skip_a_test_whose_set_up_kept_it_from_running(
    native, binary, name, variable, status
):
    native.write(
        "dir/CTestTestfile.cmake",
        f"""
        add_test(good "{binary}" --gtest_filter=Good.One)
        add_test(other "{binary}" --gtest_filter={name})
        set_tests_properties(other PROPERTIES ENVIRONMENT {variable}=1 SKIP_REGULAR_EXPRESSION "  SKIPPED ]")
        """,
    )
    native.cases("it: {dir: dir}", kind="ctest")
    assert [test["status"] for test in native.run().cases["it"]["tests"]] == ["passed", status]


def test_a_missing_binary_is_named(project):
    project.cases("it: {binary: nope}", kind="gtest")
    assert project.run().cases["it"]["message"] == "(cannot start nope: No such file or directory)"


def compile_c(project, output, source, *flags):
    needs_programs("cc")
    (project.root / output).parent.mkdir(exist_ok=True)
    command = ["cc", "-x", "c", "-", "-o", output, *flags]
    subprocess.run(command, input=source, text=True, cwd=project.root, check=True)


def library(project, path, value):
    """Build a shared library whose function `value` returns this value."""
    compile_c(project, path, f"int value(void) {{ return {value}; }}", "-shared")


def test_a_library_that_is_opened_at_run_time_counts(project):
    check = "#include <dlfcn.h>\nint check(void) {"
    check += ' return ((int (*)(void))dlsym(dlopen("./plug.so", 1), "value"))(); }'
    compile_c(project, "tests", GTEST_MAIN + check)
    library(project, "plug.so", 1)
    project.cases("it: {binary: tests}", kind="gtest")
    assert [project.run().ran for _ in range(2)] == [{"it"}, set()]
    library(project, "plug.so", 0)
    case = project.run().cases["it"]
    assert (case["status"], case["reason"]) == ("failed", "plug.so changed")


def test_a_library_that_appears_earlier_on_the_search_path_counts(project):
    library(project, "late/libv.so", 1)
    compile_c(
        project, "tests", GTEST_MAIN + "int value(void); int check(void) { return value(); }", "-Llate", "-lv"
    )
    project.cases("it: {binary: tests, env: {LD_LIBRARY_PATH: {prepend: [early, late]}}}", kind="gtest")
    assert project.run().status == 0
    library(project, "early/libv.so", 0)
    assert project.run().verdicts == {"it": "failed"}


def test_a_file_counts_if_it_is_read_and_not_because_the_arguments_name_it(project):
    compile_c(project, "bin/tests", GTEST_MAIN + 'int check(void) { return !!fopen("data.txt", "r"); }')
    project.write("data.txt", "a")
    project.write("unread.txt", "a")
    project.cases("it: {binary: bin/tests, args: [--data=unread.txt]}", kind="gtest")
    assert [project.run().ran for _ in range(2)] == [{"it"}, set()]
    project.edit_in_secret("unread.txt", "a", "b")
    assert project.run().ran == set()
    project.edit_in_secret("data.txt", "a", "b")
    assert project.run().cases["it"]["reason"] == "data.txt changed"
