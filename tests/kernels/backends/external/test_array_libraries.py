"""Kernels on PyTorch's and JAX's arrays. These need the extras, and Triton: see docs/testing.md."""

from importlib.util import find_spec

import pytest

from tests.paths import ROOT
from tests.product.conftest import Shell

pytestmark = [
    pytest.mark.exhaustive,
    pytest.mark.skipif(
        not all(map(find_spec, ["torch", "jax", "triton"])), reason="needs torch, jax and triton"
    ),
]
EXAMPLE = ROOT / "examples/own_kernels"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("", "", "1 passed"),
        ("weights, mask=inside)", "weights)", "wrote past the end of 'y', of shape [3, 1000]"),
        ("columns, mask=inside).to", "columns).to", "read past the end of 'gain'"),
        ("weights, mask=inside)", "weights, mask=columns < d - 1)", "elements of 'y' unwritten"),
    ],
)
def test_a_triton_kernel_is_held_to_tensors_that_it_allocates_too(tmp_path, old, new, words):
    shell, source = Shell(tmp_path), (EXAMPLE / "rms_norm.py").read_text()
    assert old in source
    shell.write("rms_norm.py", source.replace(old, new))
    shell.write("suites/kernels.yaml", (EXAMPLE / "suites/kernels.yaml").read_text())
    assert words in shell("harness run rms_norm", status=int(bool(old)))


@pytest.mark.parametrize("arrays", ["torch", "jax"])
@pytest.mark.parametrize("dtype", ["bf16", "i64"])
def test_a_function_gets_the_librarys_arrays_in_the_graphs_dtype(tmp_path, arrays, dtype):
    shell = Shell(tmp_path)
    shell.write("mine.py", f"def f(x):\n    assert type(x).__module__.startswith('{arrays}')\n    return -x")
    keys = (
        f'graph: "x: {dtype}[9]\\ny = -x\\nreturn y", implementation: {{python: "mine.py:f", arrays: {arrays}'
    )
    shell.write(
        "suites/s.yaml",
        f"suite: s\nkind: kernel\ncases:\n  a: {{{keys}}}}}\n  b: {{{keys}, device: nowhere}}}}",
    )
    assert "cannot use the device 'nowhere'" in shell("harness run", status=1)
    assert shell.verdicts == {"s:a": "passed", "s:b": "failed"}
