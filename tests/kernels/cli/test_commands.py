"""`kernels run` and `kernels show`."""

import json
import re

import pytest

from kernels.cli.main import main
from tests.kernels.programs import needs_programs

SOFTMAX = "x: f32[n, m]\ny = softmax(x)\nreturn y\n"
CASES = """\
suite: st:demo
kind: kernel
cases:
  mine:
    target: chips/small.yaml
    graph: |
      a: f32[n]
      y = -a
      return y
    sizes: [{n: 10}, {n: 9000, expect: {stats: {cores_used: 2}}}]
  wrong:
    graph: "a: f32[2]\\ny = -a\\nreturn y"
    expect: {values: {y: [7, 7]}}
  refused:
    graph: "a: i8[2]\\ny = exp(a)\\nreturn y"
    expect: {error: does not take i8}
  shell: {kind: command, run: "true"}
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    files = {
        "softmax.graph": SOFTMAX,
        "suites/demo.yaml": CASES,
        "chips/small.yaml": "extends: base\ncores: 2",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(line.split()) == status
        return "".join(capsys.readouterr())

    return run


def cycles_in(output):
    return [int(count) for count in re.findall(r"cycles +(\d+)", output)]


def test_run_checks_a_file_and_prints_the_counters(command, tmp_path):
    output = command("run softmax.graph --size n=30 --size m=50 --target v35 --trace trace.json")
    assert output.startswith("passed on v35 (n=30, m=50)\n")
    assert re.search(r"gm_read_bytes +6000\n", output)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [max(event.get("ts", 0) + event.get("dur", 0) for event in events)] == cycles_in(output)


def test_run_takes_a_case_from_any_folder_of_its_project(command, monkeypatch):
    monkeypatch.chdir("suites")
    assert re.findall("passed.*", command("run mine")) == [
        "passed on small (n=10)",
        "passed on small (n=9000)",
    ]
    assert "refused as expected" in command("run st:demo:refused")


def test_options_replace_a_cases_keys_and_drop_its_expectations(command):
    assert "passed on host (n=9000)" in command("run mine --target host")
    assert "measured_tiling" in command("run mine --tiling measure --size n=77")


def test_a_failed_check_exits_with_1(command):
    assert command("run wrong", status=1).startswith("FAILED y: 2 of 2 values differ")


def test_draw_writes_the_graph_before_and_after_fusion(command, tmp_path):
    needs_programs("dot")
    assert command("draw softmax.graph -o out").split() == [
        f"out/{stage}.{suffix}" for stage in ("before", "after") for suffix in ("dot", "svg")
    ]
    before, after = ((tmp_path / f"out/{stage}.svg").read_text() for stage in ("before", "after"))
    assert ("y = softmax" in before, "kernel_0" in before, "kernel_0" in after) == (True, False, True)


def test_draw_still_writes_dot_without_graphviz(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "install Graphviz" in command("draw softmax.graph")
    assert sorted(path.name for path in tmp_path.glob("*.[ds][ov][tg]")) == ["after.dot", "before.dot"]


def test_show_prints_each_stage_or_one_alone(command):
    output = command("show softmax.graph --size n=30,m=50")
    assert re.findall("(?m)^== (.*) ==$", output) == ["graph", "groups", "schedule", "tiling", "C"]
    assert command("show softmax.graph --stage c") in output
    assert "--size n=64 --size m=64" in command("show softmax.graph --stage tiling")


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", ["base", "v35"])
@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        (SOFTMAX, "n=300,m=50"),
        (SOFTMAX, "n=1,m=90000"),
        ("a: f32[n, m, 8]\nb: f32[8]\ny = a + b\nreturn y", "n=30,m=50"),
        ("x: f32[n, 3, m, m]\nk: f32[4, 3, 3, 3]\ny = conv2d(x, k)\nreturn y", "n=2,m=9"),
    ],
)
def test_the_pins_that_show_prints_give_the_same_run(command, tmp_path, text, sizes, target):
    (tmp_path / "one.graph").write_text(text)
    options = f"one.graph --size {sizes} --target {target}"
    shown = command(f"show {options} --stage schedule --stage tiling")
    form = re.search(r"kernel_0: (\w+), \d+ bytes", shown)[1]
    schedule, tiling = re.search(rf"(schedule: .*)  # {form}", shown)[1], re.search("tiling: .*", shown)[0]
    entry = sizes.replace("=", ": ").replace(",", ", ")
    keys = f"graph: {json.dumps(text)}, target: {target}, sizes: [{{{entry}}}]"
    (tmp_path / "suites/demo.yaml").write_text(f"{CASES}  pinned: {{{keys}, {schedule}, {tiling}}}\n")
    assert cycles_in(command("run pinned")) == cycles_in(command(f"run {options}"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run softmax.graph", "softmax.graph: the graph has named sizes; give them, as in --size n=64"),
        ("run softmax.graph --size n=1,m=1,k=1", "the graph has no size 'k'"),
        ("run softmax.graph --size n=1,m=1 --target v36", "unknown target 'v36'. Did you mean 'v35'?"),
        ("run softmax.graph --size n=1,m=1 --target host --trace t.json", "only a simulated chip"),
        ("show missing.graph", "there is no file missing.graph"),
        ("show st:demo", "'st:demo' matches 3 cases"),
        ("show shell", "st:demo:shell is a command case"),
        ("show chips/small.yaml", "chips/small.yaml:1: 'base' is not a dtype"),
    ],
)
def test_bad_input_is_one_message(command, line, message):
    output = command(line, status=2)
    assert message in output
    assert output.count("\n") == 1
