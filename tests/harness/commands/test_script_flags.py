"""`harness -u -m NAME ...`: the flags of the test script that the harness replaces."""

import pytest


@pytest.fixture
def modules(project):
    for suite in ("ut:att", "ut:common", "st:att", "st:backend"):
        name = suite.replace(":", "_")
        project.write(
            f"suites/{name}.yaml", f"suite: {suite}\nkind: command\ncases: {{{name}: {{run: 'true'}}}}"
        )
    project.write("suites/groups.yaml", "groups: {'st:all': ['st:backend']}")
    return project


@pytest.mark.parametrize(
    ("flags", "ran"),
    [
        ("-s -m backend -j8", {"st_backend"}),
        ("-u", {"ut_att", "ut_common"}),
        ("--st", {"st_backend"}),
        ("-us --module=att -j 1 -v", {"ut_att", "st_att"}),
        ("-uvj1 --ascend_install_path kit", {"ut_att", "ut_common"}),
        ("-m common --force", {"ut_common"}),
    ],
)
def test_the_flags_select_modules(modules, flags, ran):
    assert modules.harness(*flags.split()).ran == ran


def test_an_unknown_module_lists_the_known(modules):
    report = modules.harness("-u", "-m", "backend")
    assert report.status == 2
    assert "Known: all, att, common." in report.output


def test_the_two_paths_come_from_flags_or_else_variables(project, monkeypatch):
    run = "echo ${{ ascend_install_path }} ${{ ascend_3rd_lib_path }} >seen"
    project.write("suites/a.yaml", f"suite: st:a\nkind: command\ncases:\n  it:\n    run: {run}")
    monkeypatch.setenv("ASCEND_INSTALL_PATH", "/unused")
    monkeypatch.setenv("ASCEND_3RD_LIB_PATH", "/third")
    project.harness("-s", "--ascend_install_path=kit")
    assert (project.root / "seen").read_text() == f"{project.root}/kit /third\n"
