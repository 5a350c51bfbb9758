"""--shard and `harness merge`."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from tests.harness.everything import copied, fill, lcov
from tests.kernels.programs import needs_programs

MIXED = f"""
many: {{matrix: {{n: {list(range(30))}}}, run: 'echo ${{{{ n }}}} >> runs', inputs: []}}
steps: {{matrix: {{step: [x, y, z]}}, sequence: step, run: 'echo ${{{{ step }}}} >> runs', inputs: []}}
bad: {{run: 'echo "<the reason>"; false'}}
known: {{run: 'false', xfail: not yet}}
later: {{run: 'true', skip: some day}}
stuck: {{run: 'true', needs: [broken]}}
"""
BROKEN = "builds: {broken: {run: 'echo error: no; false'}}"


def run_shards(project, make_project, count, *options):
    """Run each shard in its own checkout. Return the report directories, the reports and the checkouts."""
    shards = [copied(project, make_project(f"shard {number}")) for number in range(count)]
    reports = [shard.run(f"--shard={number}/{count}", *options) for number, shard in enumerate(shards, 1)]
    return [str(shard.root / "build/reports") for shard in shards], reports, shards


def without_times(project):
    folder = project.root / "build/reports"
    cases = [case | {"seconds": 0} for case in json.loads((folder / "results.json").read_text())["cases"]]
    junit = ElementTree.canonicalize(from_file=folder / "junit.xml", exclude_attrs=["time"])
    logs = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.log")}
    details = sorted(re.findall(r'id="details-\d+">(.*)</script>', (folder / "index.html").read_text()))
    return cases, junit, logs, details


def test_four_shards_hold_each_case_once_and_merge_into_one_runs_reports(project, make_project):
    project.cases(MIXED, BROKEN)
    folders, reports, shards = run_shards(project, make_project, 4)
    merger = copied(project, make_project("merger"))
    whole = project.run()
    assert sorted(name for report in reports for name in report.cases) == sorted(whole.cases)
    runs = [line for shard in shards for line in (shard.root / "runs").read_text().split()]
    assert sorted(runs) == sorted((project.root / "runs").read_text().split())
    assert [shards[1].harness("list", "--shard", "2/4").output.split()] == [
        [case["id"] for case in reports[1].cases.values()]
    ]

    merged = merger.harness("merge", *reversed(folders))
    assert merged.status == whole.status == 1
    assert without_times(merger) == without_times(project)
    assert "<the reason>" in merged.output
    assert merger.run("--failed").verdicts == {"bad": "failed", "stuck": "blocked"}


def test_a_case_stays_in_its_shard_as_others_come_and_go(project):
    def shard(count):
        project.cases(f"a: {{matrix: {{n: {list(range(count))}}}, run: 'true'}}")
        return set(project.harness("list", "--shard=1/3").output.split())

    few, many = shard(60), shard(300)
    assert few == {name for name in many if int(name.partition("-")[2]) < 60}
    assert 75 < len(many) < 125


def test_a_case_that_very_many_need_runs_with_each_but_is_reported_once(project, make_project):
    project.cases(
        f"""
        setup: {{run: touch ready}}
        user: {{matrix: {{n: {list(range(60))}}}, needs: ["s:setup"], run: test -e ready}}
        """
    )
    _, reports, _ = run_shards(project, make_project, 3)
    assert all(report.status == 0 and 5 < len(report.cases) < 40 for report in reports)
    assert sum(len(report.cases) for report in reports) == 61


@pytest.mark.exhaustive
def test_merged_coverage_is_one_runs_and_is_judged_only_then(native, make_project):
    fill(native).edit_in_secret("suites/s.yaml", "fail_under: 50", "fail_under: 99")
    folders, reports, _ = run_shards(native, make_project, 3, "--cov")
    assert [report.status for report in reports] == [0] * 3
    merger = copied(native, make_project("merger"))
    whole, merged = native.run("--cov"), merger.harness("merge", *folders)
    assert (merged.status, whole.status, merged.verdicts) == (1, 1, whole.verdicts)
    assert "is under `fail_under`" in merged.output
    assert lcov(merger) == lcov(native)
    assert (merger.root / "cov/coverage_report/index.html").exists()

    merger.edit_in_secret("lib/words.py", "good", "evil")
    assert "lib/words.py is not here as shard" in merger.harness("merge", *folders).output
    assert not (merger.root / "cov/coverage.info").exists()


def test_an_empty_or_skipped_shard_passes_but_a_run_of_only_skips_fails(project, make_project):
    project.cases("a: {run: 'true', skip: some day}")
    folders, reports, shards = run_shards(project, make_project, 3)
    assert [report.status for report in reports] == [0] * 3
    merged = shards[0].harness("merge", *folders)
    assert (merged.status, merged.verdicts) == (1, {"a": "skipped"})


def test_a_build_that_no_case_needs_is_in_some_shard(project, make_project):
    project.cases("a: {run: 'true'}", BROKEN)
    folders, reports, _ = run_shards(project, make_project, 3)
    assert sorted(report.status for report in reports) == [0, 0, 1]
    assert project.harness("merge", *folders).status == 1


def test_shards_of_different_sources_do_not_merge(project, make_project):
    project.write("k.h", "2")
    project.cases("a: {run: 'true', needs: [tool]}", "builds: {tool: {run: grep 2 k.h, inputs: [k.h]}}")
    folders, _, shards = run_shards(project, make_project, 2)
    assert project.harness("merge", *folders).status == 0
    shards[0].write("k.h", "3")
    shards[0].run("--shard=1/2")
    report = project.harness("merge", *folders)
    assert report.status == 2
    assert "they differ in k.h" in report.output


def test_shards_of_different_commits_do_not_merge(project, make_project):
    needs_programs("git")
    project.cases("a: {run: 'true'}")
    folders, _, shards = run_shards(project, make_project, 2)
    commit = "git init -q; git add notes; git -c user.name=a -c user.email=a@b commit -qm a"

    def merged(*notes):
        for number, (shard, text) in enumerate(zip(shards, notes, strict=True), 1):
            shard.write("notes", text)
            subprocess.run(commit, shell=True, cwd=shard.root, check=True)
            shard.run(f"--shard={number}/2")
        return project.harness("merge", *folders)

    assert merged("same", "same").status == 0
    assert "they differ in their commits" in merged("one", "another").output


def test_a_shard_whose_manifest_is_rejected_leaves_nothing_to_merge(project):
    project.cases("a: {run: 'true'}")
    project.run("--shard=1/1")
    project.write("suites/bad.yaml", "x: [")
    assert project.run("--shard=1/1").status == 2
    assert not list((project.root / "build/reports").iterdir())


def test_only_the_shards_of_one_whole_run_merge(project, make_project, tmp_path):
    project.cases("a: {run: 'true'}\nb: {run: 'true'}")
    folders, _, shards = run_shards(project, make_project, 3)

    def another(*options):
        shards[2].run(*options)
        return folders

    def damaged(text):
        shutil.copytree(folders[0], tmp_path / "copy", dirs_exist_ok=True)
        (tmp_path / "copy/shard.json").write_text(text)
        return [str(tmp_path / "copy"), *folders[1:]]

    for given, message in [
        (list, "harness merge DIR..."),
        (lambda: folders[::2], "missing shard: 2/3"),
        (lambda: [*folders, folders[0]], "shard 1/3 is given twice"),
        (lambda: damaged('{"version": 1, "sour'), "is damaged"),
        (lambda: damaged('{"version": 9}'), "has version 9"),
        (lambda: another("--shard=3/4"), "Give every shard the same N"),
        (lambda: another("s:a", "--shard=3/3"), "are not of one run"),
        (lambda: another(), "a run with --shard I/N that ended"),
    ]:
        report = project.harness("merge", *given())
        assert (report.status, report.cases) == (2, {})
        assert message in report.output


@pytest.mark.parametrize("text", ["0/4", "5/4", "1", "1/0", "a/b", "-1/2"])
def test_a_shard_that_does_not_exist_is_rejected(project, text):
    project.cases("a: {run: 'true'}")
    report = project.run(f"--shard={text}")
    assert report.status == 2
    assert "Write I/N" in report.output


def test_shards_that_were_seen_to_read_different_files_do_not_merge(project, make_project):
    project.write("check.sh", "true")
    project.cases(f"a: {{matrix: {{n: {list(range(8))}}}, run: sh check.sh}}")
    folders, _, shards = run_shards(project, make_project, 2)
    assert project.harness("merge", *folders).status == 0
    shards[0].write("check.sh", "true again")
    shards[0].run("--shard=1/2")
    assert "they differ in check.sh" in project.harness("merge", *folders).output


@pytest.mark.parametrize("name", ["data", "untracked"])
def test_an_edit_counts_even_where_only_one_shard_reads_the_file(project, make_project, name):
    project.cases("it: {run: 'cat data; cat untracked || true'}")
    project.write("data", "")
    shards = [copied(project, make_project(f"shard {number}")) for number in (1, 2)]
    for number, shard in enumerate(shards, 1):
        shard.write(f"shard-{number}.log", "read by nothing")
        if shard.harness("list", f"--shard={number}/2").output:
            shard.write(name, "edited")
        assert shard.run(f"--shard={number}/2").status == 0
    report = project.harness("merge", *(str(shard.root) for shard in shards))
    assert report.status == 2 and f"they differ in {name}" in report.output


def test_an_uncommitted_edit_of_every_shard_does_not_pass_for_the_commit(project):
    needs_programs("git")
    project.cases("it: {run: sh check.sh}")
    project.write("check.sh", "false")
    commit = "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a"
    subprocess.run(commit, shell=True, cwd=project.root, check=True)
    project.write("check.sh", "true")
    project.run("--shard=1/1")
    folder = str(shutil.copytree(project.root / "build/reports", project.root.parent / "shard"))
    assert project.harness("merge", folder).status == 0
    project.write("check.sh", "false")
    assert "ran another check.sh than is here" in project.harness("merge", folder).output


def test_shards_merge_only_if_their_params_agree_but_for_secrets(project, make_project):
    project.cases(
        "it: {run: 'echo ${{ impl }} ${{ token }}'}", "params: {impl: {default: a}, token: {default: ''}}"
    )

    def merged(*options):
        shards = [copied(project, make_project(f"shard {number}")) for number in (1, 2)]
        for number, shard in enumerate(shards, 1):
            shard.run(f"--shard={number}/2", f"--token=made-up-{number}", *options * (number == 1))
        return project.harness("merge", *(str(shard.root) for shard in shards)).status

    assert (merged(), merged("--impl=b")) == (0, 2)


def test_a_merge_in_an_empty_directory_has_the_evidence_of_every_failure(project, make_project):
    project.write("a.c", "int x;\n")
    project.cases("it: {run: 'echo a.c:1: error: ${{ n }}; false', matrix: {n: [1, 2, 3, 4]}}")
    merged = make_project()
    for number in (1, 2):
        project.run(f"--shard={number}/2")
        shutil.copytree(project.root / "build/reports", merged.root / f"shard{number}")
    project.run()
    assert merged.harness("merge", "shard1", "shard2").status == 1

    def published(each):
        logs = each.root / "build/reports/logs"
        return {path.relative_to(logs): path.read_bytes() for path in logs.rglob("*") if path.is_file()}

    assert published(merged) == published(project)
    assert len(published(merged)) == 16
