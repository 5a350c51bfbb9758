"""One test for each thing that the adapter assumes about doit. Run them first after upgrading doit."""

import sys

import pytest
from doit import create_after, doit_cmd
from doit.exceptions import InvalidTask
from doit.task import Task

from harness.engine.doit_adapter import (
    DodoLoader,
    TaskGraph,
    listed_task,
    load_dodo,
    option_length,
    task_name,
)
from harness.errors import HarnessError


def leave_a_mark():
    open("ran", "w").close()


@pytest.fixture
def loader(tmp_path, monkeypatch):
    """Makes a loader of these `task_*` functions."""
    monkeypatch.chdir(tmp_path)
    defaults = {"dep_file": str(tmp_path / "db"), "backend": "json", "outfile": str(tmp_path / "out")}
    return lambda *creators, extra=(), **names: DodoLoader(
        {**{each.__name__: each for each in creators}, **names}, defaults, extra
    )


def test_a_task_is_handed_out_only_once_its_dependencies_have_finished():
    graph = TaskGraph({"a": [], "b": [], "c": ["a", "b"]})
    assert [graph.next(), graph.next(), graph.next()] == ["a", "b", None]
    assert [graph.next("b"), graph.next("a"), graph.next("c"), graph.next()] == [None, "c", None, None]


def test_tasks_that_waited_for_one_dependency_come_in_the_order_given():
    names = [f"task{number * 7 % 40}" for number in range(40)]
    graph = TaskGraph({"first": [], **{name: ["first"] for name in names}})
    assert [graph.next(), graph.next()] == ["first", None]
    assert [graph.next("first"), *iter(graph.next, None)] == names


def test_any_id_can_name_a_task():
    with pytest.raises(InvalidTask):
        Task("a=1", None)
    graph = TaskGraph({"a=1": [], "a%3D1": [], "a*": [], "last": ["a*"]})
    assert list(iter(graph.next, None)) == ["a=1", "a%3D1", "a*"]
    assert graph.next("a*") == "last"


def test_a_dodo_file_can_read_variables_outside_the_doit_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(doit_cmd, "_CMDLINE_VARS", None)
    (tmp_path / "dodo_with_vars.py").write_text(
        "from doit import create_after, get_var\n"
        "mode = get_var('mode', 'usual')\n"
        "@create_after('other')\n"
        "def task_late(): raise SystemExit\n"
    )
    namespace, (task,) = load_dodo(str(tmp_path / "dodo_with_vars.py"), str(tmp_path))
    assert (namespace["mode"], task.name, bool(task.loader)) == ("usual", "late", True)


@pytest.mark.parametrize(("words", "length"), [("-n 3 x", 2), ("--number=3 x", 1), ("-q x", 1), ("-j 2", 0)])
def test_a_tasks_options_are_those_of_getopt(words, length):
    params = [
        {"name": "number", "short": "n", "long": "number", "default": ""},
        {"name": "quiet", "short": "q", "type": bool, "default": False},
    ]
    assert option_length(Task("t", None, params=params), words.split()) == length


def test_doits_own_commands_are_found_by_name_and_see_extra_tasks(loader, tmp_path, capfd):
    tasks = loader(extra=[listed_task("s:a=1", [], lambda: False, doc="a case")])
    command = next(each for each in doit_cmd.DoitMain.DOIT_CMDS if each.get_name() == "list")
    params, _ = command(task_loader=tasks).cmdparser.parse(["--status"])
    assert tasks.execute("list", params, []) == 0
    assert capfd.readouterr().out.split() == ["R", task_name("s:a=1"), "a", "case"]


def test_a_dodo_files_config_wins_over_the_defaults(loader, tmp_path):
    def task_t():
        return {"actions": [lambda: True]}

    assert loader(task_t, DOIT_CONFIG={"dep_file": "own"}).run([], lambda *_: True)
    assert (tmp_path / "own").exists() and not (tmp_path / "db").exists()


def test_bad_usage_is_an_error_of_ours(loader):
    with pytest.raises(HarnessError, match="missing"):
        loader().run(["missing"], lambda *_: True)


@pytest.mark.parametrize("workers", [[], ["--process=2"]], ids=["serial", "parallel"])
@pytest.mark.parametrize("passes", [True, False])
@pytest.mark.parametrize(
    "way", ["task_dep", "wildcard", "setup", "calc_dep", "create_after", "late_wildcard"]
)
def test_the_dispatcher_sees_every_dependency_before_its_task_runs(loader, tmp_path, way, passes, workers):
    need = "s:*" if "wildcard" in way else "s:a=1"
    keys = (
        {"calc_dep": ["first"]} if way == "calc_dep" else {"setup" if way == "setup" else "task_dep": [need]}
    )

    def task_first():
        return {"actions": [lambda: {"task_dep": [need]}]}

    def task_t():
        return {"actions": [(leave_a_mark, [])], **keys}

    def require(name, is_dependency):
        asked.append((name, is_dependency))
        return passes or name != need

    asked = []
    is_late = way in ("create_after", "late_wildcard")
    tasks = loader(task_first, create_after("first")(task_t) if is_late else task_t)
    assert tasks.run([*workers, "t"], require) == passes
    assert (need, True) in asked and ("t", False) in asked
    assert (tmp_path / "ran").exists() == passes


def test_a_failed_teardown_fails_the_run(loader):
    def task_t():
        return {"actions": [lambda: True], "teardown": [lambda: False]}

    assert not loader(task_t).run([], lambda *_: True)
