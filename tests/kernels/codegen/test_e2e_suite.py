"""What the cases in suites/e2e promise together, which no one of them can show."""

import pytest

from kernels.driver.planning import make_plan
from kernels.driver.testing.settings import generate_program, read_entries
from tests.kernels.codegen.test_op_matrix import SUITES, cases_in


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    loaded = cases_in("e2e", tmp_path_factory.mktemp("project"))
    return {case.id.removeprefix("st:e2e:"): case for case in loaded}


def test_there_are_40_cases_for_base_and_8_for_v35(cases):
    assert sorted(case.settings["target"] for case in cases.values()) == ["base"] * 40 + ["v35"] * 8


def test_every_kernel_is_compiled_with_a_pinned_schedule_and_no_other(cases):
    for name, case in cases.items():
        forms = {
            form.name for kernel in generate_program(case, SUITES.parent).kernels for form in kernel.forms
        }
        assert forms == {"pinned"}, name


def test_the_four_splits_of_one_gather_are_four_different_kernels(cases):
    splits = [cases[f"load_gather_split_{split}_abs_store_e2e"] for split in ("b_t", "bt", "bt_t", "t_bt")]
    assert len({case.settings["graph"] for case in splits}) == 1
    # The header comment is left out, so that it is the code that must differ.
    codes = {
        generate_program(case, SUITES.parent).kernels[0].source.text.split("#include", 1)[1]
        for case in splits
    }
    assert len(codes) == 4


def test_the_second_group_reads_the_first_from_its_output_buffer(cases):
    case = cases["schedule_multi_group_ws_reuse_output_e2e"]
    entry = next(read_entries(case))
    plan = make_plan(generate_program(case, SUITES.parent), entry.spec.sizes, entry.tiling)
    outputs = dict(plan.outputs)
    assert (outputs["y1"], "input") in plan.launches[1].arguments
    used = {tensor for launch in plan.launches for tensor, _ in launch.arguments}
    assert used == {*plan.inputs, *outputs.values()}
