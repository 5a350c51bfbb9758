"""The fuzzer and replay on a plug-in that takes little, or that breaks the protocol."""

import itertools
import os
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import kernels
from kernels.cli.main import main
from kernels.driver.testing.isolation import run_isolated
from kernels.driver.testing.settings import StandaloneCase
from kernels.fuzz.op_set import EVERYTHING, select_ops
from kernels.fuzz.probes import probes
from kernels.fuzz.random_cases import random_cases
from kernels.ir.ops import OPS
from kernels.record import recording

NEGATION = "x: f32[n, m]\ny = -x\nreturn y"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("kernels.fuzz.random_cases._BATCH", 20)


def small(change=lambda graph, inputs: inputs):
    """It takes three ops in two dtypes, and computes with the inputs that `change` gives."""

    def compile(graph):
        for each in graph:
            if each.op not in ("sub", "neg", "abs") or each.result.dtype.name not in ("f32", "i32"):
                raise kernels.UnsupportedError(each.op)
        return lambda inputs, sizes: kernels.reference(graph, change(graph, inputs))

    return SimpleNamespace(compile=compile)


def refuse(*_):
    raise kernels.UnsupportedError("nothing")


def record(folder, array):
    with recording(2, folder, dump_data=1):
        kernels.compile(NEGATION).run({"x": array})
    return str(folder / "gen_case")


def test_the_fuzzer_finds_out_what_a_plugin_takes(install, capsys):
    install(small())
    assert main(["fuzz", "--target", "mine", "--seed", "1", "--count", "15"]) == 0
    out, err = capsys.readouterr()
    assert f"mine takes 3 of {len(OPS)} ops, in i32, f32" in err
    assert out == f"15 graphs: 15 passed\n3 of the {len(OPS)} ops were exercised: abs, neg, sub\n"


@pytest.mark.slow
def test_the_fuzzer_reaches_a_small_plugins_fault(install, capsys):
    def change(graph, inputs):
        return {k: np.zeros_like(x) for k, x in inputs.items()} if "sub(" in str(graph) else inputs

    install(small(change))
    assert main(["fuzz", "--target", "mine", "--seed", "1", "--count", "30", "--dtypes", "i32"]) == 1
    (keys,) = yaml.safe_load(capsys.readouterr().out).values()
    assert [instruction.op for instruction in kernels.parse(keys["graph"])] == ["sub"]


@pytest.mark.parametrize("targets", ["--target mine", "--target mine --target base"])
def test_a_run_that_judged_no_op_does_not_pass(install, capsys, targets):
    install(SimpleNamespace(compile=lambda graph: refuse))
    assert main(f"fuzz {targets} --seed 1 --count 3 --ops abs".split()) == 2
    out, err = capsys.readouterr()
    assert "no op was judged on mine," in err
    assert "base" in targets or "--ops" in out


def test_a_crash_while_probing_is_left_for_the_fuzzer(install, capsys):
    install(SimpleNamespace(compile=lambda graph: os._exit(3)))
    assert main(["fuzz", "--target", "mine", "--seed", "1", "--count", "1"]) == 1
    assert "mine could not be probed" in capsys.readouterr().err


def test_each_op_has_a_probe_in_each_of_its_dtypes():
    for op, dtypes in EVERYTHING.ops.items():
        for dtype in dtypes:
            assert {tuple(each.op for each in graph) for graph in probes(OPS[op], dtype)} == {(op,)}


def test_only_the_named_ops_and_dtypes_are_drawn():
    names = ["arange", "gather", "matmul", "lt", "exp"]
    cases = random_cases(1, ["base"], {"base": select_ops(names, ["f16", "i64"])})
    graphs = [kernels.parse(twins[0]["graph"]) for twins in itertools.islice(cases, 30)]
    assert {each.op for graph in graphs for each in graph} == set(names)
    assert {value.dtype.name for graph in graphs for value in graph.values} == {"f16", "i64", "bool"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--ops add,sofmax", "unknown op 'sofmax'. Did you mean 'softmax'?"),
        ("--dtypes float32", "Did you mean 'f32'?"),
        ("--ops add,exp --dtypes i32", "exp takes none of the --dtypes"),
    ],
)
def test_wrong_names_are_refused(capsys, flags, words):
    assert main(["fuzz", *flags.split()]) == 2
    assert words in capsys.readouterr().err


def test_a_replay_that_fails_for_its_strides_still_fails_as_yaml(install, tmp_path, capsys):
    install(small(lambda graph, inputs: {k: x.ravel("K").reshape(x.shape) for k, x in inputs.items()}))
    folder = record(tmp_path, np.arange(6, dtype=np.float32).reshape(2, 3).T)
    assert main(["replay", folder, "--target", "mine"]) == 1
    capsys.readouterr()
    assert main(["replay", folder, "--target", "mine", "--to-yaml"]) == 0
    (keys,) = yaml.safe_load(capsys.readouterr().out).values()
    assert keys["strides"] == {"x": [1, 3]}
    assert run_isolated(StandaloneCase("case", keys), tmp_path).fault == "wrong result"


@pytest.mark.parametrize(
    ("compile", "words"),
    [
        (lambda graph: lambda inputs, sizes: [inputs["x"]], "returned a value of type list from a run"),
        (lambda graph: None, "returned None from compile; it must return a function"),
        (None, "has no method compile(graph)"),
        (refuse, "does not support this graph: nothing"),
        (lambda graph: refuse, "does not support this graph: nothing"),
    ],
)
def test_a_plugins_mistake_or_refusal_names_it(install, tmp_path, capsys, compile, words):
    install(SimpleNamespace(compile=compile))
    (tmp_path / "a.graph").write_text(NEGATION)
    folder = record(tmp_path, np.ones((1, 1), np.float32))
    for arguments in (["replay", folder], ["run", str(tmp_path / "a.graph"), "--size", "n=1,m=1"]):
        assert main([*arguments, "--target", "mine"]) == 2
        assert f"the target 'mine' {words}" in capsys.readouterr().err
