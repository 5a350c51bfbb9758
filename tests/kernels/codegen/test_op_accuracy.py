"""The ops keep their documented bounds over far more values than a case's data holds."""

import functools
import itertools

import ml_dtypes
import numpy as np
import pytest
import scipy.optimize
import scipy.special

import kernels
from kernels.check.compare import compare
from kernels.ir.constants import numpy_dtype
from kernels.ir.dtypes import DTYPES
from kernels.ir.ops import OPS

SAMPLES = 20_000

# Where a function changes method, overflows or underflows in f32 or f64, or has a root or an extreme.
LANDMARKS = [
    *(
        0,
        0.5,
        0.7517915,
        0.84375,
        1,
        1.25,
        2,
        6,
        9,
        9.38,
        10,
        10.05,
        13,
        14.4,
        21.5,
        22,
        26,
        26.55,
        26.63,
        27,
    ),
    *(
        27.2,
        28,
        37.5,
        38.5,
        87.3365,
        88.7228,
        89.416,
        103.972,
        126,
        128,
        149,
        150,
        708.396,
        709.7827,
        710.4758,
    ),
    *(745.133, 1022, 1024, 1074, 1075, 2**23, 2**24, 2**28, 2**52, 2**53, 4.085e36, 2.556e305),
]


def calls(dtype, arity, inexact_only=False):
    """A call of each elementwise op that takes `arity` operands of `dtype`."""
    operands = ", ".join("abc"[:arity])
    for op in OPS.values():
        fits = op.family == "elementwise" and len(op.operands) == arity and dtype.kind in op.takes
        if not fits or (inexact_only and not op.ulps):
            continue
        if op.name == "cast":
            yield from ((f"to_{name}", f"cast(a, {name})") for name in DTYPES)
        elif op.name == "bitcast":
            yield "y_bitcast", f"bitcast(a, u{dtype.bits})"
        else:
            yield f"y_{op.name}", f"{op.name}({operands})"
        if op.name == "gelu":
            yield "y_gelu_tanh", 'gelu(a, approximate="tanh")'


def faults(dtype, operands, target, inexact_only=False):
    """Runs all of `calls` on the operands, and says which results are outside their bounds."""
    inputs, outputs = (
        dict(zip("abc", operands, strict=False)),
        dict(calls(dtype, len(operands), inexact_only)),
    )
    lines = [f"{name}: {dtype}[n]" for name in inputs] + [
        f"{name} = {call}" for name, call in outputs.items()
    ]
    graph = kernels.parse("\n".join([*lines, f"return {', '.join(outputs)}"]))
    results = kernels.compile(graph, target).run(inputs)
    return "\n".join(line for mismatch in compare(graph, inputs, results) for line in mismatch.lines)


def every_value(dtype):
    return np.arange(1 << dtype.bits, dtype=f"u{dtype.bytes}").view(numpy_dtype(dtype))


def floats(numbers, dtype):
    with np.errstate(over="ignore", under="ignore"):
        return np.asarray(numbers, np.float64).astype(numpy_dtype(dtype))


def any_bits(dtype, random):
    """Every exponent is as likely as any other, so there are subnormals and huge arguments."""
    return random.integers(0, 256, SAMPLES * dtype.bytes, np.uint8).view(numpy_dtype(dtype))


def around(points, dtype):
    """The floats next to each point, and others at distances that double, with both signs."""
    far = 2 ** np.arange(4, dtype.precision - 1)
    steps = np.concatenate([np.arange(-12, 13), far, -far]).astype(f"i{dtype.bytes}")
    near = (floats(np.abs(points), dtype).view(steps.dtype)[:, None] + steps).ravel().view(numpy_dtype(dtype))
    return np.concatenate([near, -near])


@functools.cache
def roots():
    """Of digamma and lgamma, whose terms cancel there. Most are negative, between two poles."""
    solve = functools.partial(scipy.optimize.brentq, xtol=1e-300, rtol=1e-15)
    found = [solve(scipy.special.digamma, 1, 2)]
    for pole in range(60):
        found.append(turn := solve(scipy.special.digamma, -pole - 1 + 1e-9, -pole - 1e-9))
        if 2 <= pole < 12:
            found += [solve(scipy.special.gammaln, turn, end) for end in (-pole - 1 + 1e-13, -pole - 1e-13)]
    return found


def hard_spots(dtype):
    limits = ml_dtypes.finfo(numpy_dtype(dtype))
    quarter_turns = np.pi / 2 * np.array([*range(1, 17), 29, 204551, 2**20, 10**9])
    extremes = [float(limits.smallest_normal), float(limits.max), float(limits.max) ** 0.5, float(limits.eps)]
    return around([*LANDMARKS, *roots(), *quarter_turns, *range(3, 40), *extremes], dtype)


def wide_sample(dtype, random):
    bands = [random.uniform(-reach, reach, SAMPLES // 2) for reach in (1, 4, 30, 120, 800)]
    return np.concatenate([any_bits(dtype, random), floats(np.concatenate(bands), dtype)])


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", ["base", "host"])
@pytest.mark.parametrize("name", ["f32", "f64"])
def test_functions_of_one_float_keep_their_bounds(name, target):
    dtype = DTYPES[name]
    x = np.concatenate([hard_spots(dtype), wide_sample(dtype, np.random.default_rng(1))])
    assert not faults(dtype, [x], target, inexact_only=True)


@pytest.mark.parametrize(
    ("name", "target"), [*itertools.product(["f16", "bf16", "f32", "f64"], ["v35"]), ("f32", "host")]
)
def test_ops_on_two_floats_keep_their_bounds(name, target):
    dtype, random = DTYPES[name], np.random.default_rng(2)
    a, b = (random.permutation(wide_sample(dtype, random)) for _ in range(2))
    # A base next to 1 needs a huge exponent to move, and a negative one needs a whole exponent.
    bases = around([1], dtype)
    exponents = floats([sign * 3.0**power for power in range(40) for sign in (-1, 1)], dtype)
    a = np.concatenate([a, np.repeat(bases, exponents.size), floats(random.uniform(-9, 9, SAMPLES), dtype)])
    b = np.concatenate([b, np.tile(exponents, bases.size), floats(random.integers(-50, 50, SAMPLES), dtype)])
    assert not faults(dtype, [a, b], target)


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64"])
def test_fma_keeps_the_bits_that_a_rounded_product_loses(name):
    dtype, random = DTYPES[name], np.random.default_rng(3)
    a, b = (floats(random.uniform(-9, 9, SAMPLES), dtype) for _ in range(2))
    assert not faults(dtype, [a, b, -(a * b)], "v35")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target"),
    [
        *itertools.product(["f16", "bf16"], ["base", "v35", "host"]),
        *itertools.product(["i8", "u8", "i16", "u16"], ["v35"]),
    ],
)
def test_unary_ops_and_casts_are_right_for_every_value_of_a_narrow_dtype(name, target):
    assert not faults(DTYPES[name], [every_value(DTYPES[name])], target)


@pytest.mark.parametrize("name", ["i8", "u8"])
def test_binary_ops_are_right_for_every_pair_of_bytes(name):
    values = every_value(DTYPES[name])
    assert not faults(DTYPES[name], [np.repeat(values, 256), np.tile(values, 256)], "v35")
