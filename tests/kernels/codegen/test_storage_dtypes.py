"""Compiled casts and bitcasts of the storage dtypes agree with ml_dtypes and NumPy, on every code."""

import numpy as np
import pytest

import kernels
from kernels.ir.constants import numpy_dtype
from kernels.ir.dtypes import DTYPES

STORAGE = [each for each in DTYPES.values() if each.is_storage]
FLOATS = [each for each in STORAGE if each.is_float]


def run(text, target="host", **inputs):
    return kernels.compile(text.replace("; ", "\n"), target=target).run(inputs)


def every_code(dtype):
    return np.arange(1 << dtype.bits, dtype=np.uint8).view(numpy_dtype(dtype))


@pytest.mark.parametrize("target", ["base", "host"])
def test_every_code_widens_to_its_number(target):
    text = "".join(
        f"x_{each}: {each}[{1 << each.bits}]; y_{each} = cast(x_{each}, f32); " for each in STORAGE
    )
    inputs = {f"x_{each}": every_code(each) for each in STORAGE}
    results = run(text + "return " + ", ".join(f"y_{each}" for each in STORAGE), target, **inputs)
    for ours, given in zip(results.values(), inputs.values(), strict=True):
        np.testing.assert_array_equal(ours, given.astype(np.float32))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_f16_and_its_neighbours_in_f32_round_as_in_ml_dtypes(dtype):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x = halves[~np.isnan(halves)].astype(np.float32)
    x = np.concatenate([x, np.nextafter(x, np.float32(np.inf)), np.nextafter(x, np.float32(-np.inf))])
    with np.errstate(all="ignore"):
        expected = x.astype(numpy_dtype(dtype)).astype(np.float32)
    ours = run(f"x: f32[n]; y = cast(x, {dtype}); return y", x=x)["y"].astype(np.float32)
    np.testing.assert_array_equal(ours, expected)
    assert (np.signbit(ours) == np.signbit(expected))[ours == 0].all()


def test_a_bitcast_to_another_width_is_numpys_view():
    x = np.random.default_rng(0).integers(0, 1 << 32, (3, 4), np.uint32)
    text = "x: u32[3, 4]; a = bitcast(x, i8); b = bitcast(x, i64); c = bitcast(x, i4); d = bitcast(c, u32)"
    a, b, c, d = run(f"{text}; return a, b, c, d", x=x).values()
    np.testing.assert_array_equal(a, x.view(np.int8))
    np.testing.assert_array_equal(b, x.view(np.int64))
    np.testing.assert_array_equal(c.astype(np.int8), np.stack([a << 4 >> 4, a >> 4], -1).reshape(3, 32))
    np.testing.assert_array_equal(d, x)


@pytest.mark.parametrize("target", ["base", "host"])
def test_bytes_that_numpy_never_writes_itself_mean_what_they_do_to_it(target):
    flags, nibbles = np.uint8([0, 1, 2, 128, 255]).view(bool), np.uint8([0x01, 0xF1, 0x7F, 0x18, 0xF0])
    small = nibbles.view(numpy_dtype(DTYPES["i4"]))
    text = (
        "b: bool[5]; q: i4[5]; count = sum(cast(b, i32)); inverse = ~b; same = b == True; wide = cast(q, i32)"
    )
    results = run(f"{text}; return count, inverse, same, wide", target, b=flags, q=small)
    expected = [flags.sum(), np.logical_not(flags), flags.astype(int) == 1, small.astype(np.int32)]
    assert [each.tolist() for each in results.values()] == [each.tolist() for each in expected]


def test_mixed_integers_multiply_into_i32():
    a, b = np.full((2, 300), 255, np.uint8), np.full((300, 3), -128, np.int8)
    y = run("a: u8[2, 300]; b: i8[300, 3]; y = a @ b; return y", a=a, b=b)["y"]
    assert (y.dtype, set(y.flat)) == (np.int32, {-255 * 128 * 300})


@pytest.mark.parametrize("product", ["matmul(a, b", "conv2d(a[None, :, None, None], b[None, :, None, None]"])
@pytest.mark.parametrize("dtypes", [("f64", "f8e5m2"), ("f8e5m2", "f64")])
def test_a_product_with_one_f64_factor_accumulates_in_f64(product, dtypes):
    numbers = {"f64": [1 + 2.0**-40, -1], "f8e5m2": [1, 1]}
    inputs = {
        name: np.array(numbers[own], numpy_dtype(DTYPES[own])) for name, own in zip("ab", dtypes, strict=True)
    }
    call = f"{product}, dtype=f32)"
    assert (
        run(f"a: {dtypes[0]}[2]; b: {dtypes[1]}[2]; y = {call}; return y", "base", **inputs)["y"] == 2.0**-40
    )


def test_relaxed_numerics_allow_a_cast_from_f64_to_go_through_f32():
    graph, data = "x: f64[2]\ny = cast(x, f8e4m3)\nreturn y", {"x": {"values": [1.0625 + 2.0**-50, 3]}}

    def twice(x):
        return x.astype(np.float32).astype(numpy_dtype(DTYPES["f8e4m3"]))

    kernels.verify(twice, graph, data=data)
    with pytest.raises(AssertionError, match=r"got 1, expected 1\.125"):
        kernels.verify(twice, graph, numerics="strict", data=data)
