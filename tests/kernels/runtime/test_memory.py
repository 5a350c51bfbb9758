import json

import numpy as np
import pytest

import kernels
from kernels.driver.planning import make_plan
from kernels.ir.dtypes import BF16, I16
from kernels.runtime import memory
from kernels.runtime.plan import PlannedTensor, as_data
from tests.kernels.support import program_of

DATA = np.arange(6, dtype=np.int16).reshape(2, 3)
GAPPED = PlannedTensor("t", I16, (2, 3), (8, 2))


@pytest.mark.parametrize(
    ("shape", "strides", "span"),
    [((2, 3), (3, 1), 6), ((2, 3), (8, 2), 13), ((2, 3), (0, 0), 1), ((2, 0), (8, 2), 0), ((), (), 1)],
)
def test_a_span_runs_from_the_first_element_to_the_last(shape, strides, span):
    assert PlannedTensor("t", I16, shape, strides).span == span


def test_new_memory_is_junk_not_zeros():
    assert memory.allocate(PlannedTensor("t", BF16, (5,), (1,))).view(np.uint8).all()


def test_a_dense_input_is_used_where_it_lies():
    assert np.shares_memory(memory.place(PlannedTensor("t", I16, (2, 3), (3, 1)), DATA), DATA)


def test_a_strided_tensor_goes_out_and_comes_back():
    span = memory.place(GAPPED, DATA)
    assert span[[0, 2, 4, 8, 10, 12]].tolist() == [0, 1, 2, 3, 4, 5]
    memory.require_gaps_untouched(GAPPED, span)
    np.testing.assert_array_equal(memory.elements(GAPPED, span), DATA)


def test_a_touched_gap_is_a_fault_on_any_target():
    span = memory.place(GAPPED, DATA)
    span[7] = 0
    with pytest.raises(kernels.DeviceFault, match="offset 7 of 't' was written, but is a gap"):
        memory.require_gaps_untouched(GAPPED, span)


def test_overlapping_elements_read_as_one():
    seen = memory.as_placed(PlannedTensor("t", I16, (2, 3), (0, 1)), DATA)
    assert seen[0].tolist() == seen[1].tolist() in DATA.tolist()


def test_a_plan_is_plain_data_that_tells_sizes_and_chips_apart():
    text = "x: f32[n, 4]; y = segment_sum(x, ids=[0, 1, 1, 0]); return y"
    plans = [
        make_plan(program_of(text, chip), {"n": n}) for chip, n in [("base", 5), ("base", 6), ("v35", 5)] * 2
    ]
    texts = [json.dumps(as_data(plan)) for plan in plans]
    assert texts[:3] == texts[3:]
    assert len(set(texts)) == 3
