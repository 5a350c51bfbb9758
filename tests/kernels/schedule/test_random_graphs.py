"""Graphs that nobody listed give the reference's results on any chip, under any schedule and tiling."""

import contextlib

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import kernels
from kernels.driver.program import generate
from kernels.fuzz.random_graphs import samples
from kernels.schedule.kernel_builder import build_kernel
from tests.kernels.random_pins import chips, schedules, tilings
from tests.kernels.support import verified

# Shrinking a failure would take minutes. `kernels fuzz` does that better.
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)


@contextlib.contextmanager
def unless_too_large():
    try:
        yield
    except kernels.UnsupportedError as refusal:
        assert "bytes of UB" in str(refusal) or "copies of" in str(refusal)


@pytest.mark.exhaustive
@settings(seeded, max_examples=70)
@given(samples(), chips(), st.sampled_from(["auto", "auto", "none"]), st.data())
def test_results_do_not_depend_on_the_chip_or_the_tiling(sample, chip, fusion, data):
    program = generate(sample.graph, chip, fusion, sample.strides)
    verified(program, sample.sizes, must_be_conclusive=False)
    for _ in range(3):
        forms = [data.draw(st.sampled_from(kernel.forms)) for kernel in program.kernels]
        pins = [data.draw(tilings(form, chip)) for form in forms]
        with unless_too_large():
            verified(program, sample.sizes, pins, must_be_conclusive=False)


@pytest.mark.slow
@settings(seeded, max_examples=50)
@given(samples(), chips(), st.data())
def test_results_do_not_depend_on_the_schedule(sample, chip, data):
    groups = [kernel.group for kernel in generate(sample.graph, chip, strides=sample.strides).kernels]
    pins = [data.draw(schedules(build_kernel(group, sample.strides))) for group in groups]
    program = generate(sample.graph, chip, strides=sample.strides, schedule=pins)
    with unless_too_large():
        tiling = [data.draw(tilings(kernel.forms[0], chip)) for kernel in program.kernels]
        verified(program, sample.sizes, tiling, must_be_conclusive=False)
