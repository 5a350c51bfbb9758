"""A Hypothesis strategy for a chip's figures, which must not change a result."""

from hypothesis import strategies as st

from kernels.device.chip import Chip

# The passes read a chip's figures and never its name, so any mixture must work.
_ODD_FIGURES: dict[str, st.SearchStrategy[object]] = {
    "alignment": st.sampled_from([8, 64]),
    "packed_rows": st.booleans(),
    "copy_axes": st.integers(2, 3),
    "copy_rows": st.just(5),
    "nddma_axes": st.integers(0, 3),
    "in_queues": st.integers(2, 3),
    "out_queues": st.integers(2, 3),
    "queue_depth": st.just(1),
    "vector_ops": st.integers(1, 3),
    "vector_operands": st.integers(4, 5),
    "bf16_ops": st.just(["add", "exp", "matmul"]),
}


@st.composite
def figures(draw: st.DrawFn, chip: Chip) -> dict[str, object]:
    """Changes to the chip."""
    changes: dict[str, object] = {
        "ub_bytes": draw(st.sampled_from([chip.ub_bytes, 8192, 8192, 20_000])),
        # The host's own count differs from machine to machine.
        "cores": draw(st.sampled_from([chip.cores if chip.simulated else 2, 1, 3, 7])),
    }
    changes |= draw(st.just({}) | st.fixed_dictionaries({}, optional=_ODD_FIGURES))
    return {key: value for key, value in changes.items() if value != getattr(chip, key) or not chip.simulated}
