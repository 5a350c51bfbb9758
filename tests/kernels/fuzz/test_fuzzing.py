"""`kernels fuzz` and `kernels shrink`, on the compiler as it is and with faults planted in it."""

import itertools
import os
import signal
import time

import pytest
import yaml

import kernels
from kernels.cli.main import main
from kernels.codegen import library
from kernels.driver.testing import isolation, native
from kernels.driver.testing.settings import StandaloneCase
from kernels.fuzz.random_cases import random_cases
from kernels.runtime import memory_plan

LONG = """\
suite: st:demo
kind: kernel
cases:
  long:
    target: {chip: v35, cores: 3}
    fusion: none
    graph: |
      x: f32[n, 24]
      w: f32[24, 24]
      i: i32[k]
      a = exp(gather(x, i) @ w * 0.01)
      b = abs(a - 2) + a
      c = softmax(-b)
      y = sum(c * b, axis=0)
      return y, b
    sizes: [{n: 1, k: 0}, {n: 50, k: 33, data: {w: {uniform: [-1, 1]}}}]
    strides: {x: [48, 2]}
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    (tmp_path / "suites").mkdir()
    (tmp_path / "suites/demo.yaml").write_text(LONG)
    monkeypatch.chdir(tmp_path)

    def run(line, status):
        assert main(line.split()) == status, capsys.readouterr()
        captured = capsys.readouterr()
        return captured.err if status == 2 else captured.out

    return run


def plant(monkeypatch, function, text):
    monkeypatch.setitem(library.templates("float"), function, text)


def pasted(output, command):
    """Puts the printed case in the suite, where it must fail too, and gives its keys."""
    with open("suites/demo.yaml", "a") as manifest:
        manifest.write(output)
    ((name, keys),) = yaml.safe_load(output).items()
    assert "FAILED" in command(f"run {name}", 1)
    return keys


@pytest.mark.slow
def test_a_short_seeded_pass_finds_nothing(command):
    assert command("fuzz --seed 1 --count 24", 0).startswith("24 graphs: ")


@pytest.mark.slow
def test_a_seed_gives_the_same_cases_and_another_gives_others():
    first, again, other = ([*itertools.islice(random_cases(seed, ["base"]), 20)] for seed in (5, 5, 6))
    assert first == again != other
    assert len({twins[0]["graph"] for twins in first}) == 20


@pytest.mark.exhaustive
def test_a_planted_fault_is_found_and_shrunk(command, monkeypatch):
    plant(monkeypatch, "add", "T add(T a, T b) { return a + b + (a > 3 && b < 0); }")
    keys = pasted(command("fuzz --seed 2 --count 200 --target v35", 1), command)
    assert len(kernels.parse(keys["graph"])) <= 3


@pytest.mark.exhaustive
def test_a_failing_case_shrinks_to_the_op_at_fault(command, monkeypatch):
    assert "passes" in command("shrink long", 2)
    plant(monkeypatch, "abs", "T abs(T x) { return x; }")
    keys = pasted(command("shrink long", 0), command)
    assert [instruction.op for instruction in kernels.parse(keys["graph"])] == ["abs"]
    assert set(keys) <= {"graph", "target", "sizes"}
    assert keys["target"] == "v35"


def test_a_failure_names_the_first_value_that_went_wrong(command, monkeypatch):
    plant(monkeypatch, "exp", "T exp(T x) { return LIBM(exp)(x) * 1.001f; }")
    assert "the first value to go wrong is 'a', in kernel_3" in command("run long", 1)


def test_a_failure_names_the_op_inside_a_fused_kernel(tmp_path, monkeypatch):
    plant(monkeypatch, "exp", "T exp(T x) { return LIBM(exp)(x) * 1.001f; }")
    text = "x: f32[64]\na = x + 1\nb = exp(a)\ny = b * 3\nreturn y"
    lines = isolation.run_isolated(StandaloneCase("fused", {"graph": text}), tmp_path).lines
    assert "the first value to go wrong is 'b', in kernel_0:" in lines


def test_a_case_that_could_not_fail_is_inconclusive(tmp_path):
    text = "a: i32[64]\nb: i32[64]\ny = a + (b - b)\nreturn y"
    attempt = isolation.run_isolated(StandaloneCase("idle", {"graph": text}), tmp_path)
    assert (attempt.fault, "the input 'b' has no effect" in attempt.lines[0]) == ("inconclusive", True)
    assert not isolation.run_isolated(
        StandaloneCase("meant", {"graph": text, "tolerance": "exact"}), tmp_path
    ).fault


def test_a_fault_in_planned_memory_is_told_from_one_in_a_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(
        memory_plan,
        "allocate_by_lifetime",
        lambda sizes, steps: (dict.fromkeys(sizes, 0), max(sizes.values(), default=0)),
    )
    text = "x: f32[64]\na = x + 1\nb = x * 3\ny = a - b\nreturn y"
    attempt = isolation.run_isolated(StandaloneCase("shared", {"graph": text, "fusion": "none"}), tmp_path)
    assert attempt.fault == "wrong result"
    assert "with no memory shared" in attempt.lines[-1]


@pytest.mark.parametrize(
    ("action", "fault", "words"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "crash", "Killed"),
        (lambda: os._exit(0), "crash", "exit status 0"),
        (lambda: time.sleep(60), "hang", "had not returned after 0.5 s"),
        (lambda: [][0], "IndexError in <lambda>", "test_fuzzing.py"),
    ],
)
def test_a_crash_a_hang_and_an_exception_are_faults_like_any_other(
    action, fault, words, monkeypatch, tmp_path
):
    monkeypatch.setattr(native, "generate_program", lambda *_: action())
    case = StandaloneCase("case", {"graph": "x: f32\ny = -x\nreturn y"})
    attempt = isolation.run_isolated(case, tmp_path, 0.5 if fault == "hang" else 60)
    assert attempt.fault == fault
    assert words in attempt.lines[0]


def test_an_unknown_target_is_refused_at_once(command):
    assert "Did you mean 'v35'?" in command("fuzz --target v53", 2)
