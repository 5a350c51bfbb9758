"""Each of ONNX's node tests passes, is refused by name, or is one of a few that `claims.py` disputes."""

import re
import zlib

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

import kernels
from suites.onnx.claims import COUNTS_OVERHANG, SUMS_SOFTMAX_IN_F16, WRONG_IN_ONNX, lacking
from suites.onnx.collect import node_tests

FEWEST_THAT_PASS = 1840

COLLECTED = node_tests()
SPELT_OUT = {case.name.partition("_expanded")[0]: case for case in COLLECTED if "_expanded" in case.name}


def fate_of(case):
    if lacking(case, SPELT_OUT.get(case.name)):
        return "test_is_refused"
    if case.name == COUNTS_OVERHANG:
        return "test_agrees_with_onnxruntime_instead"
    if case.name in SUMS_SOFTMAX_IN_F16:
        return "test_is_nearer_to_the_exact_result_instead"
    return "test_fails_as_onnx_does" if WRONG_IN_ONNX.fullmatch(case.name) else "test_passes"


def pytest_generate_tests(metafunc):
    """A test and its expanded twins are in one part, since they often share their kernels."""
    if "case" in metafunc.fixturenames:
        options = metafunc.config.option
        chosen = [
            case
            for case in COLLECTED
            if zlib.crc32(case.name.partition("_expanded")[0].encode()) % options.parts == options.part
            and fate_of(case) == metafunc.function.__name__
        ]
        metafunc.parametrize("case", chosen, ids=[case.name for case in chosen])


@pytest.fixture
def prepare(pytestconfig):
    return lambda model: kernels.onnx_backend.prepare(model, target=pytestconfig.option.target).run


def evaluator(model):
    names = [each.name for each in model.graph.input]
    return lambda inputs: ReferenceEvaluator(model).run(None, dict(zip(names, inputs, strict=True)))


def arrays(items):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in items]


def check(case, prepare):
    """By ONNX's own comparison, at the test's own tolerance."""
    run = prepare(case.model)
    assert case.data_sets
    for inputs, outputs in case.data_sets:
        Runner.assert_similar_outputs(arrays(outputs), run(arrays(inputs)), case.rtol, case.atol)


def test_passes(case, prepare):
    check(case, prepare)


def test_is_refused(case, prepare):
    with pytest.raises(kernels.UnsupportedError, match="|".join(map(re.escape, lacking(case)))):
        check(case, prepare)


def test_fails_as_onnx_does(case, prepare):
    for backend in (evaluator, prepare):
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            check(case, backend)
    pytest.xfail("ONNX's own evaluator fails it too")


def test_agrees_with_onnxruntime_instead(case, prepare):
    [(inputs, outputs)] = case.data_sets
    session = onnxruntime.InferenceSession(case.model.SerializeToString())
    theirs = session.run(None, {case.model.graph.input[0].name: inputs[0]})
    Runner.assert_similar_outputs(theirs, prepare(case.model)(inputs), case.rtol, 1e-6)
    assert not np.allclose(theirs[0], outputs[0], case.rtol, 1e-6)


def test_is_nearer_to_the_exact_result_instead(case, prepare):
    [(inputs, [expected])] = case.data_sets
    q, k, v = (each.astype(np.float64) for each in inputs)
    weights = np.tril(np.exp(q @ k.mT / np.sqrt(q.shape[-1])))
    exact = weights / weights.sum(-1, keepdims=True) @ v
    [ours] = prepare(case.model)(inputs)
    assert np.abs(ours - exact).mean() < np.abs(expected - exact).mean()


def test_enough_must_pass():
    assert sum(fate_of(case) == "test_passes" for case in COLLECTED) >= FEWEST_THAT_PASS
