"""Each of ONNX's node tests passes, is refused by name, or is one that ONNX's own evaluator fails too."""

import re
import zlib

import onnx
import pytest
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

import kernels
from suites.onnx.claims import WRONG_IN_ONNX, lacking
from suites.onnx.collect import node_tests

FEWEST_THAT_PASS = 1400

COLLECTED = node_tests()
SPELT_OUT = {case.name.partition("_expanded")[0]: case for case in COLLECTED if "_expanded" in case.name}


def fate_of(case):
    if lacking(case, SPELT_OUT.get(case.name)):
        return "test_is_refused"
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


def test_enough_must_pass():
    assert sum(fate_of(case) == "test_passes" for case in COLLECTED) >= FEWEST_THAT_PASS
