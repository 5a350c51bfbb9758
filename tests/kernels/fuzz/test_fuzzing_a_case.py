"""`kernels fuzz CASE`, `--keep-going` and `sizes: auto`."""

from types import SimpleNamespace

import pytest
import yaml

import kernels
from kernels.check.auto_sizes import auto_sizes, is_valid
from kernels.cli.main import main
from kernels.fuzz.sizes import shrink_sizes

ROWS = kernels.parse("x: f32[n, d]\ny = -x\nreturn y")
CASE = """suite: s
kind: kernel
cases:
  neg:
    graph: "x: f32[n, d]\\ny = -x\\nreturn y"
    implementation: {python: "mine.py:neg"}
    env: {WIDTH: "32"}
    sizes:
      - {n: 2, d: 32}
"""
KERNEL = """import os
def neg(x):
    y, width = -x, int(os.environ["WIDTH"])
    if len(x) > 1 and x.shape[1] > width:
        y[1:, width:] = 7
    return y
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "suites").mkdir()
    (tmp_path / "suites/s.yaml").write_text(CASE)
    (tmp_path / "mine.py").write_text(KERNEL)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
def test_a_failure_is_shrunk_to_an_entry_that_fails_when_it_is_pasted(project, capsys):
    assert main(["run", "neg"]) == 0
    capsys.readouterr()
    assert main(["fuzz", "neg", "--seed", "1"]) == 1
    printed = capsys.readouterr().out
    assert yaml.safe_load(printed) == [{"n": 2, "d": 33}]
    (project / "suites/s.yaml").write_text(CASE + "".join(f"    {line}\n" for line in printed.splitlines()))
    assert main(["run", "neg"]) == 1


def test_a_right_kernel_survives_and_one_that_cannot_run_is_bad_input(project, capsys):
    (project / "mine.py").write_text("def neg(x): return -x")
    assert main(["fuzz", "neg", "--count", "4"]) == 0
    assert capsys.readouterr().out == "4 runs: 4 passed\n"
    (project / "mine.py").write_text("")
    assert main(["fuzz", "neg", "--count", "4"]) == 2


@pytest.mark.parametrize(
    ("fails", "start", "smallest"),
    [
        (lambda n, d: d % 8 and d > 8, (300, 1001), (1, 9)),
        (lambda n, d: d > 1000, (7, 70_000), (1, 1001)),
        (lambda n, d: n == d > 20, (500, 500), (21, 21)),
        (lambda n, d: d % 128 == 1 and d > 128 and n > 4, (90, 4097), (5, 129)),
    ],
)
def test_sizes_shrink_to_the_smallest_that_fail(fails, start, smallest):
    found = shrink_sizes(ROWS, dict(zip("nd", start, strict=True)), lambda sizes: bool(fails(**sizes)))
    assert tuple(found.values()) == smallest


@pytest.mark.exhaustive
def test_keep_going_prints_each_form_of_fault_once_and_counts_the_rest(install, capsys):
    def compile(graph):
        is_wrong = any(each.op in ("neg", "abs") for each in graph)
        return lambda inputs, sizes: {k: x ^ is_wrong for k, x in kernels.reference(graph, inputs).items()}

    install(SimpleNamespace(compile=compile))
    line = "fuzz --target mine --ops neg,abs --dtypes i32 --seed 1 --count 8 --keep-going"
    assert main(line.split()) == 1
    printed = capsys.readouterr()
    ops = sorted(
        each.op for case in yaml.safe_load(printed.out).values() for each in kernels.parse(case["graph"])
    )
    assert ops == ["abs", "neg"]
    assert "8 graphs: " in printed.err and " x wrong result on mine: neg(i32)" in printed.err


def test_auto_takes_each_size_around_each_tile_width():
    entries = auto_sizes(ROWS)
    for name in "nd":
        assert {each[name] for each in entries} >= {
            1,
            *(w + step for w in (8, 16, 32, 64, 128) for step in (-1, 0, 1)),
        }
    assert any(each["d"] > 4096 for each in entries) and any(min(each.values()) > 64 for each in entries)


@pytest.mark.parametrize(
    "text",
    [
        "x: f32[n, d]; y = reshape(x, [n, d // 12, 12])",
        "x: f32[1, 1, h, w]; y = max_pool2d(x, 5)",
        "x: f32[n]; z: f32[m]; y = x + as_shape(z, [n])",
    ],
)
def test_auto_meets_a_graphs_conditions(text):
    graph = kernels.parse(f"{text}; return y".replace("; ", "\n"))
    entries = auto_sizes(graph)
    assert len(entries) > 15 and all(is_valid(graph, each) for each in entries)


def test_verify_takes_auto_too():
    with pytest.raises(AssertionError, match="d=65"):
        kernels.verify(lambda x: x if x.shape[1] == 65 else -x, ROWS, "auto")
