"""--update replaces a golden whole, and only for a case that is otherwise right."""

import pytest


def case(run, golden="golden", rest="", checks=""):
    return f"{{run: '{run}', expect: {{stdout: {{golden: {golden}, {checks}}}}}, {rest}}}"


@pytest.mark.parametrize(
    "wrong",
    [
        case("echo new", rest="xfail: known"),
        case("echo new; false"),
        case("echo new", checks="contains: other"),
        case("echo new", rest="outputs: [never]"),
        "{run: 'echo new', expect: {stdout: {golden: golden}, stderr: {contains: other}}}",
        "{run: 'echo new; echo other >&2', expect: {stdout: {golden: golden}, stderr: {golden: golden}}}",
    ],
)
def test_a_case_that_is_otherwise_wrong_updates_nothing(project, wrong):
    golden = project.write("golden", "old\n")
    project.cases(f"it: {wrong}")
    assert project.run("--update").verdicts["it"] in ("failed", "xfailed")
    assert golden.read_text() == "old\n"


@pytest.mark.parametrize("other", ["echo other", "echo old"])
def test_cases_that_disagree_over_a_golden_fail_and_leave_it(project, other):
    golden = project.write("golden", "old\n")
    (project.root / "link").symlink_to("golden")
    project.cases(f"a: {case('echo new')}\nb: {case(other, 'link', 'cache: true')}")
    project.run()
    report = project.run("--update")
    assert report.verdicts == {"a": "failed", "b": "failed"}
    assert "disagree over the golden" in report.output
    assert golden.read_text() == "old\n"


def test_a_file_in_a_golden_directory_is_shared_with_the_case_that_names_it(project):
    golden = project.write("golden/f", "old\n")
    directory = "{run: mkdir -p out; echo new > out/f, expect: {files: {out: {golden: golden}}}}"
    project.cases(f"a: {case('echo other', 'golden/f')}\nb: {directory}")
    assert project.run("--update").verdicts == {"a": "failed", "b": "failed"}
    assert golden.read_text() == "old\n"


def test_cases_that_agree_share_a_golden(project):
    project.cases(f"a: {case('echo new')}\nb: {case('echo new')}")
    assert project.run("--update").status == project.run().status == 0


def test_a_golden_is_replaced_whole_and_keeps_its_mode_and_its_links(project):
    golden = project.write("real", "old\n")
    golden.chmod(0o640)
    (project.root / "golden").symlink_to("real")
    project.cases(f"it: {case('echo new')}")
    with golden.open() as reader:
        assert project.run("--update").status == 0
        assert reader.read() == "old\n"
    assert (golden.read_text(), golden.stat().st_mode & 0o777) == ("new\n", 0o640)
    assert (project.root / "golden").is_symlink()
