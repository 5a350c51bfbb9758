"""Offsets to addresses, and the planner that gives the offsets."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernels
from kernels.ir.dtypes import F32
from kernels.runtime.addresses import Region, Regions, fits
from kernels.runtime.memory_plan import ALIGNMENT, align, allocate_by_lifetime
from kernels.runtime.plan import PlannedTensor
from kernels.runtime.session import VariableMemory

P, W = 0x7000, 0x9000


def tensor(region, offset, shape=(1, 1), name="t"):
    return PlannedTensor(name, F32, shape, (shape[1], 1), region, offset)


def test_an_hbm_variable_is_at_its_base_plus_its_offset_less_the_logical_base():
    for logical in (0, 4096):
        regions = Regions(variables=Region(P, 16, logical), registered={logical + 8: "hbm"})
        assert regions.resolve("add", [tensor("variables", logical + 8)]) == [P + 8]


def test_an_rdma_variables_offset_is_its_address():
    assert Regions(registered={8: "rdma"}).resolve("add", [tensor("variables", 8)]) == [8]


@pytest.mark.parametrize("offset", [-1, 0])
def test_an_rdma_offset_of_zero_or_less_is_an_error(offset):
    with pytest.raises(
        kernels.KernelsError, match=f"add: 't' has no address: {offset} is not an RDMA address"
    ):
        Regions(registered={offset: "rdma"}).resolve("add", [tensor("variables", offset)])


def test_a_constants_size_is_its_shapes_so_an_empty_one_may_sit_at_the_end():
    constants = [tensor("weights", 0), tensor("weights", 64, (1, 0))]
    assert Regions(weights=Region(W, 64)).resolve("add", constants) == [W, W + 64]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (tensor("features", 13), "4 bytes at offset 13 do not fit the features region, which has 16"),
        (tensor("features", -4), "4 bytes at offset -4 do not fit"),
        (tensor("variables", 4), "no variable is registered at offset 4"),
        (tensor("variables", 8, (1, 3)), "12 bytes at offset 8 do not fit the variables region"),
        (tensor("weights", 0, (1, 0)), "the weights region is not loaded"),
        (tensor("caller", 0), "the caller region is not loaded"),
    ],
)
def test_an_offset_that_cannot_be_resolved_names_the_op_and_the_tensor(bad, reason):
    regions = Regions(features=Region(W, 16), variables=Region(P, 16), registered={8: "hbm"})
    with pytest.raises(kernels.KernelsError, match=f"kernel_3: 't' has no address: {reason}"):
        regions.resolve("kernel_3", [tensor("features", 0, name="good"), bad])


def test_fits():
    assert [fits(16, *span) for span in [(0, 16), (16, 0), (16, 1), (17, 0), (-1, 1)]] == [True] * 2 + [
        False
    ] * 3


def test_hbm_slots_are_rounded_up_and_guarded():
    variables = VariableMemory(logical_base=0)
    assert [variables.reserve("v", size, "hbm") for size in (4, 512, 513, 0)] == [0, 1536, 3072, 5120]


@settings(derandomize=True, database=None, max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 5), st.integers(0, 700)), max_size=25))
def test_tensors_that_are_live_together_never_overlap(lives):
    spans = {
        f"t{n}": (range(start, start + length + 1), size) for n, (start, length, size) in enumerate(lives)
    }
    steps = [[name for name, (life, _) in spans.items() if step in (life[0], life[-1])] for step in range(18)]
    offsets, total = allocate_by_lifetime({name: size for name, (_, size) in spans.items()}, steps)
    assert total <= sum(align(size) for _, size in spans.values())
    assert all(
        offsets[name] % ALIGNMENT == 0 and fits(total, offsets[name], spans[name][1]) for name in spans
    )
    for a, b in itertools.combinations(spans, 2):
        if set(spans[a][0]) & set(spans[b][0]) and spans[a][1] and spans[b][1]:
            assert offsets[a] + spans[a][1] <= offsets[b] or offsets[b] + spans[b][1] <= offsets[a]


def test_neighbouring_holes_join():
    sizes = {"a": 64, "b": 64, "pin": 64, "c": 128}
    assert allocate_by_lifetime(sizes, [["a", "b", "pin"], ["c", "pin"]]) == (
        {"a": 0, "b": 64, "pin": 128, "c": 0},
        192,
    )
