"""--cache: what one checkout may take from another, and what it may not."""

import os
import shutil

import pytest

from harness.model import Dependency
from harness.remote.relocation import relocate_dependency
from tests.harness.everything import CASES, copied, fill, lcov

COUNTED = """
a: {run: grep good build/out/deep/word && build/out/link, needs: [made], inputs: []}
"""
BUILD = """
builds:
  made:
    run: |
      echo built >> builds.log
      mkdir -p build/out/deep build/out/empty
      cp word build/out/deep/word
      printf '#!/bin/sh\\n' > build/out/program; chmod +x build/out/program; ln -sf program build/out/link
    inputs: [word]
    outputs: [build/out]
"""


@pytest.fixture
def cache(tmp_path):
    return ["--cache", str(tmp_path / "shared cache")]


@pytest.fixture
def clone(make_project):
    return lambda project: copied(project, make_project("deeper/another name"))


def files_in(cache):
    return [os.path.join(folder, name) for folder, _, names in os.walk(cache[1]) for name in names]


@pytest.mark.exhaustive
@pytest.mark.parametrize("options", [[], ["--cov"]], ids=["plain", "covered"])
def test_a_fresh_clone_reruns_no_case_of_any_kind(native, clone, cache, options):
    first = fill(native).run(*cache, *options)
    assert (first.status, first.ran) == (0, CASES), first.output
    other = clone(native)
    for _ in range(2):
        second = other.run(*cache, *options)
        assert (second.status, second.ran) == (0, set()), second.output
    assert second.cases["unit"]["tests"] == first.cases["unit"]["tests"] != []
    assert other.log("copied") == "good\n"
    if options:
        assert lcov(other) == lcov(native)

    for name in ("src/shared.c", "src/tool.c", "lib/words.py"):
        other.edit_in_secret(name, "good", "evil")
    verdicts = other.run(*cache, *options).verdicts
    assert {name for name in CASES if verdicts[name] == "passed"} == {"copied", "python-two", "staged"}
    assert clone(native).run(*cache, *options).ran == set()


def test_outputs_are_restored_whole_and_are_ours_to_clean(project, clone, cache):
    project.cases(COUNTED, BUILD)
    project.write("word", "good")
    other = clone(project)
    project.run(*cache)
    assert other.run(*cache).ran == set()
    assert not (other.root / "builds.log").exists()
    assert os.readlink(other.root / "build/out/link") == "program"
    other.cases(COUNTED.replace("a:", "b:") + "c: {run: test -d build/out/empty, needs: [made]}", BUILD)
    assert other.run(*cache).verdicts == {"b": "passed", "c": "passed"}
    assert not (other.root / "builds.log").exists()
    other.harness("clean")
    assert not (other.root / "build").exists()


def test_an_output_that_names_its_checkout_is_built_again(project, clone, cache):
    project.cases(
        "a: {run: sh build/check, needs: [script], inputs: [word]}",
        """
        builds:
          script: {run: 'echo "grep good \\"$PWD/word\\"" > build/check', inputs: [], outputs: [build/check]}
        """,
    )
    project.write("word", "good")
    other = clone(project)
    project.run(*cache)
    assert other.run(*cache).ran == set()
    other.write("word", "evil")
    assert other.run(*cache).verdicts == {"a": "failed"}


def test_a_case_that_brought_no_outputs_runs_here_once_another_needs_it_to(project, clone, cache):
    project.cases(
        """
        first: {run: touch made, inputs: []}
        second: {run: test -e made, needs: ["s:first"], inputs: [word], ignore: [made]}
        """
    )
    project.write("word", "1")
    other = clone(project)
    project.run(*cache)
    assert other.run(*cache).ran == set()
    other.write("word", "2")
    report = other.run(*cache)
    assert (report.status, report.ran) == (0, {"first", "second"})


def test_a_build_with_no_outputs_is_never_fetched(project, clone, cache):
    project.cases("a: {run: 'true', needs: [b], inputs: []}", "builds: {b: {run: touch made, inputs: []}}")
    other = clone(project)
    project.run(*cache)
    assert other.run(*cache).ran == set()
    assert (other.root / "made").exists()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["command", "toy"])
def test_a_failure_invalidates_the_pass_for_every_checkout(project, clone, cache, kind):
    keys = "" if kind == "toy" else "kind: command, run: test ! -e sabotage, inputs: []"
    project.toy_cases(f"a: {{ignore: [sabotage], {keys}}}")
    project.run(*cache)
    project.write("sabotage", "")
    second, third, fourth = clone(project), clone(project), clone(project)
    assert second.run(*cache).verdicts == {"a": "passed"}
    assert second.run("--force").verdicts == second.run(*cache).verdicts == {"a": "failed"}
    assert third.run(*cache).verdicts == {"a": "failed"}
    # The checkout that saw it pass does not put the pass back.
    assert project.run(*cache).ran == set()
    assert fourth.run(*cache).verdicts == {"a": "failed"}


@pytest.mark.parametrize("options", [["--update"], ["--build-only"], ["--", "x"]])
def test_a_run_that_stores_no_verdict_shares_none(project, clone, cache, options):
    project.cases("a: {run: 'true', inputs: []}")
    project.run(*cache, *options)
    assert clone(project).run(*cache).ran == {"a"}


@pytest.mark.parametrize("options", [["--force"], ["--repeat", "1"]])
def test_a_forced_run_fetches_nothing(project, clone, cache, options):
    project.toy_cases("a:\nb: {kind: command, run: 'true', inputs: []}")
    project.run(*cache)
    assert clone(project).run(*cache, *options).ran == {"a", "b"}


def test_passes_from_before_the_cache_was_given_are_shared_too(project, clone, cache):
    project.cases("a: {run: 'true', inputs: []}\nalways: {run: 'true'}")
    project.run()
    project.run(*cache)
    assert clone(project).run(*cache).ran == {"always"}


def test_stages_serve_a_checkout_whose_key_differs(project, clone, cache):
    project.toy_cases("a:")
    project.run(*cache)
    other = clone(project)
    other.write("compiler/rules.py", "def translate(text):  # A comment\n    return text.lower()\n")
    assert other.run(*cache).cases["a"]["cached"]
    assert other.log("a") == "stage generate: ran\nstage check: reused\n"


@pytest.mark.slow
def test_only_the_pytest_files_that_differ_run(project, clone, cache):
    project.cases("a: {paths: [tests]}", kind="pytest")
    for name in ("one", "two"):
        project.write(f"tests/test_{name}.py", "def test_it(): assert 'good' != 'evil'")
    project.run(*cache)
    other = clone(project)
    other.edit_in_secret("tests/test_two.py", "good", "evil")
    assert other.run(*cache).verdicts == {"a": "failed"}
    assert "1 failed, 1 deselected" in other.log("a")
    assert clone(project).run(*cache).ran == set()


@pytest.mark.slow
def test_an_editable_install_near_the_checkouts_ties_no_test_to_its_place(
    project, clone, cache, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    project.cases(f"a: {{paths: [tests], env: {{PYTHONPATH: {tmp_path}}}}}", kind="pytest")
    project.write("tests/test_it.py", "def test_it(): import colorsys")
    assert project.run(*cache).ran == {"a"}
    assert clone(project).run(*cache).ran == set()
    (tmp_path / "colorsys.py").write_text("raise ImportError")
    assert clone(project).run(*cache).verdicts == {"a": "failed"}


@pytest.mark.slow
def test_what_a_test_read_beside_its_checkout_must_be_the_same_beside_ours(project, make_project, cache):
    project.cases("a: {paths: [tests]}", kind="pytest")
    project.write(
        "tests/test_it.py",
        """
        from pathlib import Path
        def test_it(): assert (Path(__file__).parents[2] / "word").read_text() == "good"
        """,
    )
    alike, unlike, configured = (copied(project, make_project("a/b/c/d")) for _ in range(3))
    for checkout in (project, alike, configured):
        checkout.write("../word", "good")
    unlike.write("../word", "evil")
    configured.write("../../../pytest.ini", "[pytest]\naddopts = -k nothing")
    project.run(*cache)
    assert alike.run(*cache).ran == set()
    assert unlike.run(*cache).verdicts == configured.run(*cache).verdicts == {"a": "failed"}


@pytest.mark.parametrize(
    "damage", [lambda content: content[: len(content) // 2], lambda content: b"x" + content]
)
def test_a_damaged_cache_costs_a_warning_and_a_rerun(project, clone, cache, damage):
    project.cases(COUNTED, BUILD)
    project.write("word", "good")
    others = [clone(project) for _ in range(4)]
    project.run(*cache)
    for folder in ("values", "blobs"):
        for path in (path for path in files_in(cache) if f"/{folder}/" in path):
            with open(path, "r+b") as file:
                content = damage(file.read())
                file.truncate(file.seek(0))
                file.write(content)
        report = others.pop().run(*cache)
        assert (report.status, report.ran) == (0, {"a"})
        assert "is damaged" in report.output
        assert others.pop().run(*cache).ran == set()


def test_the_cap_removes_what_was_used_longest_ago_and_nothing_of_anyone_elses(project, clone, cache):
    project.cases("a: {matrix: {n: [1, 2, 3]}, run: 'yes ${{ n }} | head -c 100000', inputs: []}")
    for selector in ("s:a-1", "s:a-2", "s:a-3"):
        project.run(selector, *cache)
    for path in files_in(cache):
        os.utime(path, (1, 1))
    clone(project).run("s:a-2", *cache)
    with open(f"{cache[1]}/notes.txt", "w") as file:
        file.write("mine")
    clone(project).run("s:a-2", *cache, "--cache-size", "300K")
    assert f"{cache[1]}/notes.txt" in files_in(cache)
    assert sum(map(os.path.getsize, files_in(cache))) <= 300 << 10
    assert clone(project).run(*cache).ran == {"a-1", "a-3"}


@pytest.mark.slow
def test_checkouts_share_a_cache_at_once_while_it_is_trimmed_and_wiped(project, clone, cache):
    project.cases(
        f"{COUNTED}many: {{matrix: {{n: {list(range(40))}}}, run: 'echo ${{{{ n }}}}', inputs: []}}", BUILD
    )
    checkouts = [clone(project) for _ in range(4)]
    for checkout, word in zip(checkouts, ["good", "evil"] * 2, strict=True):
        checkout.write("word", word)
    processes = [checkout.start("harness", "run", *cache, "--cache-size=40K") for checkout in checkouts]
    processes[0].wait()
    shutil.rmtree(cache[1], ignore_errors=True)
    reports = [checkout.finish(process) for checkout, process in zip(checkouts, processes, strict=True)]
    assert [report.verdicts.pop("a") for report in reports] == ["passed", "failed"] * 2
    assert [list(report.verdicts.values()).count("passed") for report in reports] == [41, 40] * 2


def test_a_cache_that_cannot_be_written_is_one_warning(project, cache):
    project.cases("a: {matrix: {n: [1, 2]}, run: 'true', inputs: []}")
    os.makedirs(cache[1])
    with open(f"{cache[1]}/harness-cache", "w"):
        report = project.run(*cache)
    assert (report.status, report.output.count("cannot write to the shared cache")) == (0, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cache", "suites/s.yaml"], "--cache takes a directory"),
        (["--cache-size", "1G"], "Name its directory with --cache"),
        (["--cache", "c", "--cache-size", "lots"], "'lots' is no size"),
    ],
)
def test_bad_options_are_rejected(project, options, message):
    project.cases("a: {run: 'true'}")
    report = project.run(*options)
    assert report.status == 2
    assert message in report.output


def test_one_key_holds_a_pass_for_each_version_of_what_was_read(project, clone, cache):
    project.cases("a: {run: sh check.sh, cache: true}")
    for version in ("true 1", "true 2"):
        project.write("check.sh", version)
        assert project.run(*cache).ran == {"a"}
    other = clone(project)
    for version, ran in [("true 1", set()), ("false", {"a"}), ("true 3", {"a"})]:
        other.write("check.sh", version)
        assert other.run(*cache).ran == ran


def test_a_binary_that_holds_its_checkouts_path_counts_by_all_that_its_build_read(native, clone, cache):
    native.cases(
        "a: {run: build/t, needs: [t], cache: true}",
        "builds: {t: {run: cc -g -o build/t t.c, cache: true, outputs: [build/t]}}",
    )
    native.write("t.c", '#include "t.h"\nint main(void) { return V; }')
    native.write("t.h", "#define V 0")
    native.run(*cache)
    alike, unlike = clone(native), clone(native)
    unlike.write("t.h", "#define V 1")
    assert alike.run(*cache).ran == set()
    assert unlike.run(*cache).verdicts == {"a": "failed"}


def test_modes_survive_the_cache(project, make_project):
    run = "echo > out/private; echo > out/tool; chmod 600 out/private; chmod 755 out/tool; chmod 750 out"
    other = make_project("other")
    for each in (project, other):
        each.cases(f"it: {{run: 'mkdir -p out; {run}', outputs: [out], cache: true}}")
        report = each.run("--cache", str(project.root.parent / "cache"))
    assert report.cases["it"]["cached"]
    modes = [(other.root / name).stat().st_mode & 0o777 for name in ("out", "out/private", "out/tool")]
    assert modes == [0o750, 0o600, 0o755]


def test_a_directory_above_an_installation_is_not_looked_for_beside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "tools/lib")
    roots = f"{tmp_path}/one", f"{tmp_path}/deeper/two"
    above, beside = (Dependency("type", f"{tmp_path}/{name}", "folder") for name in ("tools", "data"))
    assert list(relocate_dependency(above, *roots)) == [above]
    assert [each.path for each in relocate_dependency(beside, *roots)] == [
        beside.path,
        f"{tmp_path}/deeper/data",
    ]
