"""Loading case files: the data that they give, and errors with their file and line."""

import random
import re
import time
import tracemalloc

import numpy as np
import pytest

from kernels.record import RecordError, load
from tests.paths import ROOT

PUBLIC = ROOT.parent / "shared/prototxt"

CASE = """\
op_name: "scale"  # a comment
input {
  id: "x"
  shape: { dims: 2 dims: 2 }
  dtype: DTYPE_FLOAT
  value_f: 1.5
  value_f: -2
  value_f: 3e0
  value_f: 4
}
input {
  id: 'k'
  shape { dims: 3 dim_stride: 2 }
  dtype: DTYPE_INT16
  random_data { seed: 7 lower_bound: -9 upper_bound: 9 distribution: UNIFORM }
}
output { id: "y" shape { dims: 2 } dtype: DTYPE_HALF value_h: "3c00" value_h: "8000" }
scale_param { axis:0 axis:-1 mode: FAST inner { on: true name: "a\\n\\303\\251" "b" } rate: 0.5f }
test_param { error_func: DIFF1 error_threshold: 0.003 baseline_device: CPU }
"""


@pytest.fixture
def load_text(tmp_path):
    def load_text(text):
        (tmp_path / "case.prototxt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(tmp_path / "case.prototxt")

    return load_text


def one_input(dtype, body, shape="dims: 2"):
    return f'op_name: "x"\ninput {{\nshape {{ {shape} }}\ndtype: DTYPE_{dtype}\n{body}\n}}\n'


@pytest.mark.parametrize("text", [CASE, CASE.replace("\n", "\r\n"), "\ufeff" + CASE.replace("\n", "\r\n")])
def test_a_case_loads_whatever_its_line_ends(load_text, text):
    case = load_text(text)
    assert case.op_name == "scale"
    assert case.params == {
        "axis": [0, -1],
        "mode": "FAST",
        "inner": {"on": True, "name": "a\néb"},
        "rate": 0.5,
    }
    assert case.inputs[0].data.tolist() == [[1.5, -2], [3, 4]]
    assert case.outputs[0].data.view(np.uint16).tolist() == [0x3C00, 0x8000]
    with pytest.raises(RecordError, match=r"case.prototxt:8: expected a number for 'value_f', not '3e'"):
        load_text(text.replace("3e0", "3e"))


@pytest.mark.parametrize(
    ("dtype", "body", "expected"),
    [
        ("FLOAT", "value_i: 1065353216 value_i: -1073741824", [1, -2]),
        ("HALF", "value_i: 15360 value_i: -16384", [1, -2]),
        ("DOUBLE", f"value_l: {0x3FF << 52} value_l: {-(1 << 62)}", [1, -2]),
        ("BFLOAT16", "value_ui: 16256 value_ui: 49152", [1, -2]),
        ("FLOAT", 'value_f: 7 value_f: 7 value_h: "3f800000" value_h: "0xc0000000"', [1, -2]),
        ("FLOAT", "value_f: [1f, -inf]", [1, -np.inf]),
        ("INT32", "value_l: 010 # eight\n value_l: -0x10", [8, -16]),
        ("UINT64", f"value_ul: {2**64 - 1} value_ul: 0", [2**64 - 1, 0]),
        ("BOOL", "value_i: 1 value_i: 0", [True, False]),
        ("COMPLEX_HALF", "value_f: [1, 2, 3, 4]", [1 + 2j, 3 + 4j]),
        ("INT31", "position: -1 value_i: [2, -1, 3, 4]", [32769.5, -16382]),
        ("FLOAT", "random_data { lower_bound: 3 upper_bound: 3 }", [3, 3]),
        (
            "INT8",
            "random_data { lower_bound: 0 upper_bound: 0 lower_bound_double: -.5 upper_bound_double: -.5 }",
            [-1, -1],
        ),
    ],
)
def test_each_source_gives_its_numbers(load_text, dtype, body, expected):
    assert load_text(one_input(dtype, body)).inputs[0].data.tolist() == expected


def test_data_covers_the_span_and_may_overlap(load_text):
    shape = "dims: 2 dims: 2 dim_stride: 2 dim_stride: 2"
    assert load_text(one_input("INT8", "value_i: [1, 2, 3, 4, 5]", shape)).inputs[0].data.tolist() == [
        [1, 3],
        [3, 5],
    ]
    assert load_text(one_input("INT8", "")).inputs[0].data is None


@pytest.mark.parametrize(("seed", "lower", "upper"), [(None, -100, 100), (0, 0.1, 10), (2**31 + 4, 5, -3)])
def test_uniform_draws_are_those_of_the_formats_generator(load_text, seed, lower, upper):
    recipe = f"{'' if seed is None else f'seed: {seed}'} lower_bound: {lower} upper_bound: {upper}"
    data = load_text(one_input("FLOAT", f"random_data {{ {recipe} }}", "dims: 17000")).inputs[0].data
    f32, state, expected = np.float32, (23 if seed is None else seed) % (2**31 - 1) or 1, []
    width = np.nextafter(f32(upper), f32(-np.inf)) - f32(lower)
    for _ in data:
        state = state * 16807 % (2**31 - 1)
        expected.append(min(f32(state - 1) / f32(2**31), f32(1 - 2**-24)) * width + f32(lower))
    assert data.tolist() == expected


def test_a_recipe_that_cannot_be_followed_is_rejected_only_when_its_data_is_wanted(load_text):
    [tensor] = load_text(one_input("FLOAT", "random_data { seed: 1 }")).inputs
    with pytest.raises(RecordError, match=":5: random_data has no 'lower_bound'"):
        _ = tensor.data


def test_gaussian_draws_have_their_mean_and_spread(load_text):
    body = "random_data { distribution: GAUSSIAN mu: 5 sigma: 2 }"
    data = load_text(one_input("FLOAT", body, "dims: 40000")).inputs[0].data
    assert (data.mean(), data.std()) == pytest.approx((5, 2), abs=0.05)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CASE[: CASE.index("3e0")], "8: the file ends where a value for 'value_f' should be"),
        (CASE[: CASE.index("}\ninput")], "9: the file ends where a key or the '}' of line 2's input"),
        (CASE[: CASE.index('x"')], "3: this quote is not closed"),
        ("# kernels recording, version 1\n" + CASE[: CASE.index("test_param")], "19: the file ends before"),
        ("# kernels recording, version 2\n?", "1: this recording has version 2"),
        ("", "1: the case has no 'op_name'"),
        ("a {" * 1000, "1: blocks nest more than 64 deep"),
        (
            CASE.replace("  value_f: 4\n", ""),
            "6: there are 3 value_f entries, but the shape and strides need 4",
        ),
        (one_input("INT8", "value_i: [1, 128]"), "5: the value_i entry 128 does not fit"),
        (one_input("INT64", f"value_l: 1\nvalue_l: {2**63}"), "6: expected a whole number that fits"),
        (one_input("FLAOT", ""), "4: unknown dtype DTYPE_FLAOT. Did you mean 'DTYPE_FLOAT'?"),
        (one_input("FLOAT", 'path: "absent"'), "5: the side file 'absent' is missing"),
        (one_input("FLOAT", 'path: "short"'), "5: the side file 'short' has 7 bytes, but 8 are needed"),
        (one_input("FLOAT", 'path: "../outside"'), "5: the path '../outside' leaves the case's directory"),
        (one_input("FLOAT", 'path: "link"'), "5: the path 'link' leaves the case's directory"),
        (
            one_input("FLOAT", "", "dims: 1000000 dims: 1000000000"),
            "3: the shape [1000000, 1000000000] is too large",
        ),
        (one_input("FLOAT", "", f"dims: 2 dim_stride: {2**60}"), "3: the shape [2] is too large"),
        (one_input("FLOAT", "", "dims: -1"), "3: a dim or a stride is negative"),
        (one_input("FLOAT", "", "dims: 1.5"), "3: 'dims' takes a whole number"),
    ],
    ids=lambda each: each[:30],
)
def test_a_bad_case_is_rejected_by_file_and_line(load_text, tmp_path, text, message):
    (tmp_path / "short").write_bytes(bytes(7))
    (tmp_path / "link").symlink_to(tmp_path.parent / "outside")
    with pytest.raises(RecordError, match=re.escape(f"{tmp_path}/case.prototxt:{message}")):
        load_text(text)


def mutated(text, rng):
    words = [
        *re.findall(rb"\S+", text),
        b"9" * 30,
        b"-1",
        b"0",
        b"nan",
        b"1e999",
        b"\0",
        b"\xff",
        b"\\",
        b"[",
        b"<",
    ]
    for _ in range(rng.randint(1, 3)):
        parts = re.split(rb"(\s+)", text)
        at, start = rng.randrange(len(parts)), rng.randrange(len(text) + 1)
        parts[at] = rng.choice(words)
        spliced = text[:start] + rng.randbytes(rng.randint(0, 2)) + text[start + rng.randint(0, 9) :]
        text = rng.choice([b"".join(parts), b"".join(parts), spliced, spliced, text[:start]])
    return text


def test_damaged_text_loads_or_is_rejected_with_its_line(load_text):
    rng, loaded = random.Random(1), 0
    for _ in range(1500):
        try:
            case = load_text(mutated(CASE.encode(), rng))
            assert all(each.data is None or each.data.shape == each.shape for each in case.inputs)
            loaded += len(case.criteria()) >= 0
        except RecordError as error:
            assert re.match(r".*case\.prototxt:\d+: ", str(error))
    assert 20 < loaded < 1400


@pytest.mark.slow
def test_time_and_memory_grow_linearly_with_size(tmp_path):
    def cost(count):
        path = tmp_path / "large.prototxt"
        path.write_text(one_input("FLOAT", "  value_f: 0.12345678\n" * count, f"dims: {count}"))
        start = time.process_time()
        assert load(path).inputs[0].data.size == count
        seconds = time.process_time() - start
        tracemalloc.start()
        load(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return seconds, peak / path.stat().st_size

    (short, _), (long, memory) = cost(25_000), cost(250_000)
    assert long < 30 * short + 0.1
    assert memory < 2


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public mlu-ops cases are not in ../shared/prototxt")
def test_public_cases_of_other_operators_load():
    cases = {path.stem: load(path) for path in (PUBLIC / "read_only").glob("*.prototxt")}
    for case in cases.values():
        assert case.criteria(case.outputs[0])
        assert all(each.data is None or each.data.shape == each.shape for each in case.inputs + case.outputs)
    [logspace] = [case for case in cases.values() if case.op_name == "logspace"]
    assert logspace.inputs[0].data is None
    assert logspace.outputs[0].data == pytest.approx(np.logspace(1, 3, 128), rel=1e-5)
    assert cases["fft_0"].outputs[0].data == pytest.approx(
        np.fft.rfft(cases["fft_0"].inputs[0].data), abs=1e-4
    )
