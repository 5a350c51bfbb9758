"""The `ctest` kind, on the real ctest. The tests are scripts, so that nothing need be compiled."""

import os
import shutil

import pytest


def add(project, name, script="true", properties=""):
    """Add a test that appends its name to the file `ran` each time it runs."""
    project.write(f"{name}.sh", f"echo {name} >>../ran\n{script}\n")
    listing = project.root / "dir/CTestTestfile.cmake"
    listing.parent.mkdir(exist_ok=True)
    with listing.open("a") as file:
        file.write(f'add_test({name} "/bin/sh" "../{name}.sh")\n')
        file.write(f"set_tests_properties({name} PROPERTIES {properties})\n" if properties else "")


def run(project, keys="", *options):
    """Run the case, and return its entry of results.json and the tests that really ran."""
    notes = project.write("ran", "")
    project.cases(f"it: {{dir: dir, {keys}}}", kind="ctest")
    case, ran = project.run(*options).cases["it"], notes.read_text().split()
    # On a busy machine a signal may interrupt ctest under the observer, and a test is then run again.
    was_interrupted = bool(ran) and "Once more: a signal interrupted" in project.log("it")
    return case, list(dict.fromkeys(ran)) if was_interrupted else ran


def statuses(case):
    """Return the status of each inner test, by name."""
    return {test["name"]: test["status"] for test in case["tests"]}


def test_each_test_is_reported_and_cached_on_its_own(native):
    add(native, "a")
    add(native, "b", "echo oops; false")
    add(native, "c", "exit 7", "SKIP_RETURN_CODE 7")
    add(native, "d", "false", "DISABLED ON")
    add(native, "e", "false", "WILL_FAIL ON")
    case, ran = run(native)
    assert statuses(case) == {"a": "passed", "b": "failed", "c": "skipped", "d": "skipped", "e": "passed"}
    assert "oops" in case["message"]
    native.edit_in_secret("b.sh", "false", "true ")
    case, ran = run(native)
    assert (case["status"], ran, len(case["tests"])) == ("passed", ["b"], 5)
    case, ran = run(native)
    assert (case["cached"], case["reason"], ran) == (True, "", [])
    assert run(native, "", "--force")[1] != []


def test_a_new_or_changed_definition_runs_alone(native):
    add(native, "a")
    add(native, "b", "test $A = 1", "ENVIRONMENT A=1")
    run(native)
    add(native, "c")
    assert run(native)[1] == ["c"]
    native.edit_in_secret("dir/CTestTestfile.cmake", "A=1", "A=2")
    case, ran = run(native)
    assert (case["status"], ran) == ("failed", ["b"])


def test_labels_are_whole_and_all_must_match(native):
    for name, labels in {"a": "unit", "b": "unit;c++", "c": "unit-slow;c++", "d": "c++;unit;x"}.items():
        add(native, name, properties=f'LABELS "{labels}"')
    assert sorted(run(native, "labels: [unit, c++]")[1]) == ["b", "d"]
    native.write("d.sh", "echo new >>../ran")
    assert run(native, "labels: [unit, c++]")[1] == ["new"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--cov",)])
def test_fixtures_run_with_their_tests_and_count_for_them(native, options):
    add(native, "other")
    add(native, "use", "test -e made", "FIXTURES_REQUIRED f")
    add(native, "setup", "touch made", "FIXTURES_SETUP f")
    add(native, "cleanup", "rm made", "FIXTURES_CLEANUP f")
    keys = "filter: use|other"
    assert len(run(native, keys, *options)[0]["tests"]) == 4
    native.edit_in_secret("use.sh", "-e", "-f")
    case, ran = run(native, keys, *options)
    assert (case["status"], ran) == ("passed", ["setup", "use", "cleanup"])
    native.edit_in_secret("other.sh", "true", ":   ")
    case, ran = run(native, keys, *options)
    assert (len(case["tests"]), ran) == (4, ["other"])
    native.edit_in_secret("setup.sh", "touch", "false")
    for _ in range(2):
        case, ran = run(native, keys, *options)
        assert (statuses(case)["use"], statuses(case)["other"]) == ("failed", "passed")
        assert "Not Run" in case["message"]


def test_a_test_is_rerun_with_one_that_it_depends_on(native):
    add(native, "second", "grep good out", "DEPENDS first")
    add(native, "first", "echo good >out")
    run(native)
    native.edit_in_secret("first.sh", "good", "evil")
    assert statuses(run(native)[0]) == {"second": "failed", "first": "passed"}


def test_a_file_that_a_test_only_writes_does_not_rerun_it(native):
    native.write("dir/CTestTestfile.cmake", 'add_test(a "/bin/sh" "-c" "echo a >>../ran; date +%N >out.txt")')
    native.write("dir/out.txt", "old")
    run(native)
    native.write("dir/CTestTestfile.cmake", 'add_test(a "/bin/sh" "-c" "date +%N >out.txt")')
    assert [run(native)[0]["cached"] for _ in range(2)] == [False, True]
    (native.root / "dir/out.txt").unlink()
    assert run(native)[0]["cached"]


def test_tests_in_included_files_and_subdirectories_are_noticed(native):
    native.write("dir/CTestTestfile.cmake", 'subdirs("sub")')
    native.write("dir/sub/CTestTestfile.cmake", 'include("more.cmake")')
    native.write("dir/sub/more.cmake", 'add_test(a "/bin/true" )')
    assert [run(native)[0]["cached"] for _ in range(2)] == [False, True]
    native.edit_in_secret("dir/sub/more.cmake", 'true" ', 'false"')
    assert run(native)[0]["status"] == "failed"


@pytest.mark.parametrize(
    ("keys", "script", "properties", "words"),
    [
        ("labels: [uni]", "true", "LABELS unit", "no test ran"),
        ("filter: nothing", "true", "", "no test ran"),
        ("", "true", "DISABLED ON", "no test ran"),
        ("", "true", "REQUIRED_FILES nope", "Not Run"),
        ("", "echo '[ RUN      ] A.b'", "", "in the middle of a test"),
        ("", "kill -SEGV $$", "", "SEGFAULT"),
    ],
)
def test_these_do_not_pass_even_as_xfail(native, keys, script, properties, words):
    add(native, "a", script, properties)
    case, _ = run(native, f"xfail: known, {keys}")
    assert case["status"] == "failed"
    assert words in case["message"]


def test_output_that_ctest_cut_short_is_not_taken_for_a_test_that_stopped(native):
    add(native, "a", "echo '[ RUN      ] A.b'; seq 100000; echo '[       OK ] A.b'")
    assert run(native)[0]["status"] == "passed"


def test_tests_of_one_name_in_different_directories_get_their_own_verdicts(native):
    native.write("dir/CTestTestfile.cmake", "add_test(a true)\nsubdirs(sub)")
    native.write("dir/sub/CTestTestfile.cmake", "add_test(a false)")
    assert statuses(run(native)[0]) == {"a": "passed", "a (2)": "failed"}


def test_a_directory_with_no_tests_fails(native):
    assert run(native)[0]["status"] == "failed"


def test_two_cases_never_run_in_one_directory_at_once(native):
    for name in "ab":
        add(native, name, "mkdir lock && sleep 0.2 && rmdir lock", "RESOURCE_LOCK one")
    native.cases("a: {dir: dir, filter: a}\nb: {dir: dir, filter: b}", kind="ctest")
    assert native.run().verdicts == {"a": "passed", "b": "passed"}


def test_a_program_that_a_script_starts_counts_though_no_command_names_it(native):
    add(native, "script", "./tool")
    add(native, "other")
    shutil.copy(shutil.which("true"), native.root / "dir/tool")
    with (native.root / "dir/CTestTestfile.cmake").open("a") as file:
        file.write(f'add_test(direct "{native.root}/dir/tool")')
    run(native)
    shutil.copy(shutil.which("false"), native.root / "dir/tool")
    assert statuses(run(native)[0]) == {"script": "failed", "other": "passed", "direct": "failed"}


@pytest.mark.slow
@pytest.mark.parametrize("args", ["[]", "[-j4]"])
def test_each_test_depends_on_what_its_own_processes_read(native, args):
    for name in "abcd":
        native.write(f"dir/{name}.txt", "good")
        add(native, name, f"sleep 0.05; cat {name}.txt | grep good")
    assert sorted(run(native, f"args: {args}")[1]) == list("abcd")
    native.edit_in_secret("dir/c.txt", "good", "evil")
    case, ran = run(native, f"args: {args}")
    assert (case["status"], case["reason"], ran) == ("failed", "dir/c.txt changed", ["c"])


def test_a_test_is_rerun_when_another_rewrites_what_it_read(native):
    add(native, "writer", "cp source shared")
    add(native, "reader", "grep good shared")
    native.write("dir/source", "good")
    run(native, "args: [-j1]")
    native.write("dir/source", "evil")
    assert statuses(run(native, "args: [-j1]")[0]) == {"writer": "passed", "reader": "failed"}


def test_only_the_test_that_opens_a_device_always_runs(native):
    add(native, "board", "exec 3<>pipe")
    add(native, "other")
    os.mkfifo(native.root / "dir/pipe")
    run(native)
    case, ran = run(native)
    assert ("opened the device" in case["reason"], ran) == (True, ["board"])
