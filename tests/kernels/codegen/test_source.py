import os
import re
import struct
import subprocess
import sys

import numpy as np
import pytest

from kernels.backends.toolchains import toolchain_for
from kernels.codegen.library import templates
from kernels.codegen.literals import c_number, c_size
from kernels.ir.dtypes import BF16, F16, F32, I8, I64, U64, round_to_dtype, to_bits
from kernels.ir.ops import OPS
from kernels.ir.sizes import Size, maximum, minimum
from kernels.toolchain import flags as toolchain
from tests.kernels.support import program_of

BUSY = (
    "a: f16[n, k]; b: f16[k, m]; c: bf16[m]; i: i32[j]; p = matmul(a, b, dtype=f32) + cast(c * c, f32); "
    "s = softmax(gather(pad(p, [[1, 1], [0, 0]]), i)); t = argmax(s, axis=0); "
    "u = concat([s, s], axis=1); return t, u"
)


def sources(text, target="base"):
    return [kernel.source.text for kernel in program_of(text, target).kernels]


@pytest.mark.slow
def test_the_c_is_the_same_in_every_process():
    script = "from tests.kernels.codegen.test_source import *; print(sources(BUSY), sources(BUSY, 'v35'))"
    runs = {
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "123"
    }
    assert len(runs) == 1


def test_equal_kernels_have_equal_c_whatever_their_names():
    assert sources("a: f32[n]; y = exp(-a); return y") == sources("q: f32[n]; t = -q; r = exp(t); return r")


def test_a_kernel_holds_only_the_ops_that_it_uses():
    (source,) = sources("a: f32[n]; y = tanh(a); return y")
    assert [line.split("(")[0] for line in source.splitlines() if "inline" in line] == [
        "static inline float tanh_f32"
    ]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a: f32[n]; y = cast(tanh(a), i8); return y", ["tanh", "cast"]),
        (
            "a: f32[n, m]; y = max(transpose(a)[:, ::2], axis=0); return y",
            ["shuffle", "fill", "reduce maximum"],
        ),
        ("a: f32[n, n]; y = a @ a; return y", ["fill", "matmul"]),
    ],
)
def test_an_instruction_is_named_for_what_it_does(text, names):
    (source,) = sources(text)
    assert set(re.findall(r'\.name = "(.*?)"', source)) >= set(names)


def test_variables_are_numbered_and_blocks_are_indented():
    (source,) = sources("a: f32[n]; y = -abs(a); return y", "host")
    assert re.findall(r"const float (v\d+) =", source) == ["v0", "v1", "v2"]
    depth = 0
    for line in source[source.index("static void run_") :].splitlines():
        depth -= line.strip() == "}"
        assert len(line) - len(line.lstrip()) == 4 * depth or not line
        depth += line.endswith("{")


@pytest.mark.parametrize("target", ["base", "v35", "host"])
def test_the_c_is_standard_and_draws_no_warning(target):
    for source in sources(BUSY, target):
        flags = ["-std=c11", "-fopenmp-simd", "-Wall", "-Wpedantic", "-Werror", "-fsyntax-only"]
        command = [*toolchain.compiler_command(), *flags, "-I", toolchain.INCLUDE, "-x", "c", "-"]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["simulator", "host"])
def test_the_runtimes_draw_no_warning(runtime):
    flags = ["-Wall", "-Wpedantic", "-Werror", "-o", os.devnull]
    done = subprocess.run(
        [*toolchain.compiler_command(), *toolchain_for(runtime).runtime_arguments, *flags],
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()


def test_every_elementwise_op_has_c_for_each_kind_that_it_takes():
    ops = [op for op in OPS.values() if op.family == "elementwise" and "dtype" not in op.attributes]
    wanted = [
        (op.name, kind) for op in ops for kind in (op.takes if "data" in op.operands.values() else ["bool"])
    ]
    assert [(name, kind) for name, kind in wanted if name not in templates(kind)] == []


def test_f16_literals_round_as_numpy_does():
    values = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)[::37]
    ties = (values + np.nextafter(values.astype(np.float16), np.float16(np.inf))) / 2
    for number in np.concatenate([values, ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf)]).tolist():
        assert to_bits(number, F16) == np.float16(number).view(np.uint16)


@pytest.mark.parametrize(
    ("number", "dtype", "expected"),
    [
        (65520.0, F16, float("inf")),
        (65519.9, F16, 65504.0),
        (-1e-60, F32, -0.0),
        (1 + 2**-8 + 2**-40, BF16, 1 + 2**-7),
        (2**60 + 2**36 + 1, F32, float(2**60 + 2**37)),
    ],
)
def test_a_literal_is_rounded_once(number, dtype, expected):
    assert struct.pack("d", round_to_dtype(number, dtype)) == struct.pack("d", expected)


def test_extreme_integers_are_spelt_so_that_c_keeps_their_type():
    assert [c_number(-(2**63), I64), c_number(2**64 - 1, U64)] == ["INT64_MIN", "18446744073709551615u"]
    assert to_bits(-1, I8) == 0xFF


def test_only_a_floor_division_of_what_cannot_be_negative_becomes_cs_division():
    n = Size.symbol("n")
    assert list(map(c_size, [n // 2, (n - 3) // 2, minimum(n // 2, 5), maximum(n // 2, 5)])) == [
        "(size_n / 2)",
        "floor_divide(size_n - 3, 2)",
        "least((size_n / 2), 5)",
        "greatest((size_n / 2), 5)",
    ]
