"""The stored decisions pin groups and forms exactly, and costs within a tolerance."""

import pytest

from tests.kernels.tiling.decisions.describe import as_stored

STORED = "    [63] tiled gm_bytes~1000 cycles~200"


def test_a_cost_that_moves_a_little_is_printed_as_it_is_stored():
    assert as_stored("    [63] tiled gm_bytes~971 cycles~206", STORED) == STORED


@pytest.mark.parametrize(
    "line",
    [
        "    [63] tiled gm_bytes~1000 cycles~207",
        "    [63] tiled gm_bytes~969 cycles~200",
        "    [63] rows gm_bytes~1000 cycles~200",
        "    [64] tiled gm_bytes~1000 cycles~200",
        "    [63] tiled gm_bytes~1000",
    ],
)
def test_any_other_change_shows(line):
    assert as_stored(line, STORED) == line
