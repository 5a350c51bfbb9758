"""Graphs that nobody listed, on chips of any size, give the reference's results under any tiling."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kernels
from kernels.driver.program import generate
from kernels.tiling.tiling import TilingPin
from kernels.tools.random_graphs import chips, samples
from tests.support import verified


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(samples(), chips(), st.data())
def test_results_do_not_depend_on_the_chip_or_the_tiling(sample, chip, data):
    program = generate(sample.graph, chip, strides=sample.strides)
    verified(program, sample.sizes, must_be_conclusive=False)
    for form in program.kernels[0].forms if len(program.kernels) == 1 else ():
        pin = TilingPin(
            form=form.name,
            tiles={axis: data.draw(st.sampled_from([1, 2, 3, 7, 16])) for axis in form.schedule.tiled},
            cores=data.draw(st.integers(1, chip.cores)),
            shares=data.draw(st.integers(1, 5)) if form.schedule.split else None,
        )
        try:
            verified(program, sample.sizes, pin, must_be_conclusive=False)
        except kernels.UnsupportedError as refusal:
            assert "the pinned tiling needs" in str(refusal)
