"""The cases in suites/ops cover the whole op table, with the lengths and the data that they claim."""

import itertools
import shutil

import ml_dtypes
import numpy as np
import pytest
import yaml

from harness.engine.workspace import Workspace
from kernels.check.data import make_inputs
from kernels.driver.testing.settings import read_entries
from kernels.ir.binding import concrete_shape
from kernels.ir.constants import numpy_dtype
from kernels.ir.dtypes import DTYPES
from kernels.ir.ops import OPS
from kernels.ir.parser import parse
from tests.paths import ROOT

SUITES = ROOT / "suites"
CHIPS = ("base", "v35")
INTEGERS = [dtype for dtype in DTYPES.values() if dtype.is_integer and not dtype.is_storage]


def cases_in(folder, root):
    """The cases of one folder of suites/, loaded as a project of their own under `root`."""
    shutil.copytree(SUITES / folder, root / "suites")
    variants = yaml.safe_load((SUITES / "project.yaml").read_text())["variants"]
    (root / "suites/variants.yaml").write_text(yaml.safe_dump({"variants": variants}))
    workspace = Workspace(str(root), str(root))
    try:
        return [case for case in workspace.load({}).tasks.values() if not case.is_build]
    finally:
        workspace.close()


@pytest.fixture(scope="module")
def matrix(tmp_path_factory):
    """Each chip's cases, with their graphs."""
    cases = cases_in("ops", tmp_path_factory.mktemp("project"))
    graphs = {text: parse(text) for text in {case.settings["graph"] for case in cases}}
    return {
        chip: [(case, graphs[case.settings["graph"]]) for case in cases if case.settings["target"] == chip]
        for chip in CHIPS
    }


@pytest.mark.parametrize("folder", ["ops", "backend"])
def test_every_graph_also_runs_on_the_host(folder, tmp_path):
    cases = cases_in(folder, tmp_path)
    on_host = {case.settings["graph"] for case in cases if case.suite == "st:host"}
    assert [case.id for case in cases if case.settings["graph"] not in on_host] == []


def variety(instruction):
    """What, besides the op and its first operand's dtype, selects different C."""
    op = OPS[instruction.op]
    if op.name in ("cast", "bitcast") or (
        op.name == "matmul" and not instruction.operands[0].dtype.is_storage
    ):
        return instruction.result.dtype
    if op.name == "gather" or "count" in op.operands.values():
        return instruction.operands[1].dtype
    return next(
        (instruction.attributes[key] for key in ("approximate", "combine", "mode") if key in op.attributes),
        None,
    )


def varieties(op, dtype):
    if op.name == "cast":
        return DTYPES.values()
    if op.name == "bitcast":
        return [each for each in DTYPES.values() if op.accepts(each) and each.bits == dtype.bits]
    if op.name == "matmul" and not dtype.is_storage:
        return [
            each for each in DTYPES.values() if OPS["sum"].accepts(each) and each.is_float == dtype.is_float
        ]
    if op.name == "gather" or "count" in op.operands.values():
        return INTEGERS
    if op.name == "scatter":
        return ["set", *["add"] * OPS["sum"].accepts(dtype)]
    if op.name == "resize":
        return ["nearest", *["linear"] * OPS["exp"].accepts(dtype)]
    return ["none", "tanh"] if op.name == "gelu" else [None]


def edges_of(dtype):
    if not dtype.is_float:
        return np.array(
            sorted({dtype.lowest, max(dtype.lowest, -1), 0, 1, dtype.highest}), numpy_dtype(dtype)
        )
    limits = ml_dtypes.finfo(numpy_dtype(dtype))
    sizes = [0.0, 1.0, np.inf, *map(float, (limits.max, limits.smallest_normal, limits.smallest_subnormal))]
    numbers = np.array([np.nan, *sizes, *(-size for size in sizes)])
    edges = numbers.astype(numpy_dtype(dtype))
    # The narrowest floats lack the infinities, or NaN too.
    return edges[np.isclose(edges.astype(np.float64), numbers, 0, 0, equal_nan=True)]


def bits(array):
    return array.view(f"u{array.itemsize}").ravel()


@pytest.mark.parametrize("chip", CHIPS)
def test_every_op_runs_in_every_dtype_that_it_takes(matrix, chip):
    wanted = {
        (op.name, dtype, each)
        for op in OPS.values()
        for dtype in DTYPES.values()
        if op.accepts(dtype) and (op.operands or dtype.name == "i64")
        # The first operand of `where` is its condition.
        if not (op.name == "where" and dtype.is_storage)
        for each in varieties(op, dtype)
    }
    found = {
        (instruction.op, (*instruction.operands, instruction.result)[0].dtype, variety(instruction))
        for case, graph in matrix[chip]
        if not case.skip and not case.xfail
        for instruction in graph.live_instructions()
    }
    assert sorted(map(str, wanted - found)) == [], "add a case to suites/ops/ for these ops and dtypes"


@pytest.mark.parametrize("chip", CHIPS)
def test_no_case_has_a_tolerance_of_its_own(matrix, chip):
    assert [case.id for case, _ in matrix[chip] if "tolerance" in case.settings] == []


@pytest.mark.parametrize("chip", CHIPS)
def test_every_case_runs_empty_with_sizes_of_one_and_around_its_tile(matrix, chip):
    for case, graph in matrix[chip]:
        if case.name == "reduce_special_floats":
            continue
        # A concat is tiled input by input.
        tiled = graph.inputs[0] if case.name == "concat" else graph.outputs[0]
        runs = [
            (concrete_shape(tiled.shape, entry.spec.sizes), entry.tiling.tiles, entry.spec.sizes)
            for entry in read_entries(case)
        ]
        assert any(0 in sizes.values() for _, _, sizes in runs), case.id
        assert any(set(sizes.values()) <= {1, 2} and 1 in sizes.values() for _, _, sizes in runs), case.id
        # An op of several kernels may have no axis that one pin could name in them all.
        for axis in (axis for axis in next(read_entries(case)).tiling.tiles if axis.startswith("d")):
            excess = {shape[int(axis[1])] - tiles[axis] for shape, tiles, _ in runs if axis in tiles}
            assert excess >= {-1, 0, 1}, (case.id, axis)


def test_every_edge_value_meets_every_other_in_each_elementwise_op(matrix):
    for case, graph in matrix["base"]:
        instructions = [each for each in graph if OPS[each.op].family == "elementwise"]
        if not instructions:
            continue
        spec = list(read_entries(case))[-1].spec
        inputs = make_inputs(graph, spec.sizes, spec.data, spec.seed)
        for operands in {tuple(instruction.reads) for instruction in instructions}:
            edges = [bits(edges_of(operand.dtype)) for operand in operands]
            data = [bits(inputs[operand.name]) for operand in operands]
            all_edges = np.logical_and.reduce([*map(np.isin, data, edges)])
            met = set(zip(*(each[all_edges].tolist() for each in data), strict=True))
            missed = len(set(itertools.product(*(each.tolist() for each in edges))) - met)
            assert not missed, (
                f"{case.id}: its last sizes are too small for all edge values of {operands} to meet"
            )
