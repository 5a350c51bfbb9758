"""The host's own choices of form, tiles and threads, at sizes large enough to need them."""

import itertools
import platform
import shlex

import numpy as np
import pytest

import kernels
from kernels.driver.planning import choose_tilings, make_plan
from kernels.schedule.pins import SchedulePin
from kernels.tiling.tiling import TilingPin
from kernels.toolchain import flags
from tests.kernels.support import program_of, verified

THREADED = kernels.target("host", cores=3)
SOFTMAX = "x: f32[n, m]; y = softmax(x); return y"


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("n", "m", "form", "threads"),
    [(3, 5, "rows", 1), (500, 301, "rows", 3), (5, 150_001, "tiled", 3), (1, 150_001, "split", 3)],
)
def test_the_form_follows_the_rows_and_small_work_stays_on_one_thread(n, m, form, threads):
    program = program_of(SOFTMAX, THREADED)
    (tiling,) = choose_tilings(program, {"n": n, "m": m}, TilingPin(), None)
    assert (program.kernels[0].forms[tiling.form].name, max(tiling.cores)) == (form, threads)
    verified(program, {"n": n, "m": m})


def test_a_row_of_any_length_is_folded_whole():
    text = "x: f32[n, m]; i: i16[n, m]; a = sum(x, -1); b = min(x, -1); c = max(i, -1); return a, b, c"
    compiled = kernels.compile(text.replace("; ", "\n"), target="host")
    for length in range(1, 100):
        marks = np.eye(length)
        results = compiled.run({"x": -marks.astype(np.float32), "i": marks.astype(np.int16)})
        assert [set(result.tolist()) for result in results.values()] == [{-1}, {-1}, {1}]


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "x: f32[n, m]; y = transpose(x) + 1; return y",
        "x: f16[n, m]; y = softmax(x, axis=0); z = argmin(x, axis=1); return y, z",
        "x: f32[n, m]; s: f32[m]; y = layer_norm(pad(x, [[1, 2], [0, 0]]), s, s); return y",
        "x: i8[n, m]; y = concat([x, x[:, ::-2]], axis=1); z = sum(x); return y, z",
    ],
)
def test_threads_share_out_every_element(text):
    program = program_of(text, THREADED)
    assert make_plan(program, {"n": 517, "m": 389}).launches[0].threads == 3
    verified(program, {"n": 517, "m": 389})


def test_a_pin_may_ask_for_more_cores_than_the_machine_has():
    program = program_of(SOFTMAX, kernels.target("host", cores=1))
    verified(program, {"n": 70, "m": 9}, TilingPin(cores=48))


def test_threads_may_share_the_depth_of_a_product():
    pin = SchedulePin(tile=["d0", "r0", "d1"], share="r0")
    program = program_of("a: f32[n, k]; b: f32[k, n]; y = a @ b; return y", THREADED, schedule=pin)
    verified(program, {"n": 20, "k": 3000})


# Whole numbers make every order of summing exact, so one lost or repeated term shows.
@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f32", "f64", "i32"])
@pytest.mark.parametrize(
    ("declared", "product"),
    [
        ("a: T[n, k]; b: T[k, m]", "a @ b"),
        ("a: T[k, n]; b: T[m, k]", "transpose(a) @ transpose(b)"),
        ("a: T[2, n, k]; b: T[2, k, m]", "transpose(a[:, ::-1] @ -b, [0, 2, 1])"),
    ],
)
def test_a_product_is_right_at_every_edge_of_its_blocks(declared, product, dtype):
    graph = kernels.parse(f"{declared}; y = {product}; return y".replace("; ", "\n").replace("T", dtype))
    compiled, random = kernels.compile(graph, target=THREADED), np.random.default_rng(0)
    edges = [(n, 3, m) for n in (1, 2, 3, 5, 6, 7, 11) for m in (1, 8, 15, 16, 17, 32, 33, 63, 64, 65, 128)]
    for n, k, m in [
        *edges,
        (4, 0, 4),
        (5, 1, 70),
        (2, 1100, 128),
        (13, 513, 700),
        (600, 70, 9),
        (9, 301, 49),
        (50, 131, 192),
        (20, 70, 1024),
    ]:
        shapes = {
            each.name: [size.evaluate({"n": n, "k": k, "m": m}) for size in each.shape]
            for each in graph.run_inputs
        }
        inputs = {
            name: random.integers(-4, 5, shape).astype(f"{dtype[0]}{int(dtype[1:]) // 8}")
            for name, shape in shapes.items()
        }
        assert np.array_equal(compiled.run(inputs)["y"], kernels.reference(graph, inputs)["y"]), (n, k, m)


def check_integer_products():
    """Values that fit 16 bits are multiplied in pairs. One that does not may stand anywhere."""
    compiled = kernels.compile("a: i32[n, k]\nb: i32[k, m]\ny = a @ b\nreturn y", target=THREADED)
    random = np.random.default_rng(0)
    for n, k, m in [(12, 1, 5), (13, 2, 64), (31, 33, 70), (50, 513, 17), (100, 64, 130)]:
        for side, outlier in [
            ("a", 0),
            *((side, each) for side in "ab" for each in (2**15, -(2**15) - 1, 2**31 - 1)),
        ]:
            for place in (0, -1, n * k // 2 if side == "a" else k * m // 2):
                values = np.array([-(2**15), 2**15 - 1, -1, 0, 3], np.int32)
                inputs = {"a": random.choice(values, (n, k)), "b": random.choice(values, (k, m))}
                inputs[side].flat[place] = outlier
                assert np.array_equal(compiled.run(inputs)["y"], inputs["a"] @ inputs["b"]), (n, k, m, side)


def test_an_integer_product_wraps_alike_whether_or_not_its_values_fit_16_bits():
    check_integer_products()


@pytest.mark.parametrize("outlier", [0, 1 + 2.0**-8, 2.0**-55, 2.0**-70, 2.0**-130, np.inf, np.nan])
def test_a_float_product_is_exact_whether_or_not_its_values_fit_bf16(outlier):
    """Values that fit are multiplied in pairs, by an instruction that drops subnormals."""
    compiled = kernels.compile("a: f32[n, k]\nb: f32[k, m]\ny = a @ b\nreturn y", target=THREADED)
    random, is_tiny = np.random.default_rng(0), 0 < outlier < 1
    for n, k, m in [(12, 1, 5), (13, 2, 64), (31, 33, 70), (50, 513, 17), (100, 64, 130)]:
        for sides, place in itertools.product(("a", "b", "ab"), (0, -1)):
            inputs = {"a": random.integers(-3, 4, (n, k)), "b": random.integers(-3, 4, (k, m))}
            inputs = {name: array.astype(np.float32) for name, array in inputs.items()}
            for side in sides:
                # A tiny value is alone in its sum, which is then exact in any order.
                (inputs["a"] if side == "a" else inputs["b"].T)[place] *= not is_tiny
                inputs[side].flat[place] = outlier
            with np.errstate(invalid="ignore"):
                expected = np.einsum("nk,km->nm", inputs["a"], inputs["b"], dtype=np.float64).astype(
                    np.float32
                )
            np.testing.assert_array_equal(compiled.run(inputs)["y"], expected, str((n, k, m, sides, place)))


@pytest.mark.parametrize("options", ["padding=1", "stride=2, padding=[0, 2], dilation=2", "groups=2"])
def test_a_convolution_is_a_product_of_packed_patches(options):
    channels = 40 if "groups" in options else 80
    text = f"x: f32[2, 80, h, w]; f: f32[14, {channels}, 3, 3]; y = relu(conv2d(x, f, {options})); return y"
    program = program_of(text, THREADED)
    assert "multiply_f32" in program.kernels[0].source.text
    for h, w in [(7, 7), (9, 150)]:
        verified(program, {"h": h, "w": w}, data={name: {"choice": [-1, 0, 1, 2]} for name in "xf"})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_padding_is_right_for_any_window_in_any_number_of_dimensions(seed):
    random, rank = np.random.default_rng(seed), 2 + seed % 2
    window = [1, 530] if seed == 0 else random.integers(1, 10 - 2 * rank, rank).tolist()
    stride, dilation = (random.integers(1, 4, rank).tolist() for _ in range(2))
    padding = [random.integers(0, each, 2).tolist() for each in window]
    options = f"stride={stride}, padding={padding}, dilation={dilation}"
    sides, dtype = ", ".join("pqr"[:rank]), ("f32", "f64")[seed // 2 % 2]
    text = (
        f"x: {dtype}[2, c, {sides}]\nf: {dtype}[9, c, {str(window)[1:-1]}]\n"
        f"y = conv{rank}d(x, f, {options})\nz = max_pool{rank}d(x, {window}, {options})\nreturn y, z"
    )
    compiled = kernels.compile(text, target=THREADED)
    for channels in (1, 3, 70 if seed else 2):
        more = random.integers(1, 40 if rank == 2 else 9, rank)
        shape = (2, channels, *((np.array(window) - 1) * dilation + more))
        inputs = {"x": random.integers(-4, 5, shape), "f": random.integers(-4, 5, (9, channels, *window))}
        inputs = {name: array.astype(f"f{int(dtype[1:]) // 8}") for name, array in inputs.items()}
        found, expected = compiled.run(inputs), kernels.reference(text, inputs)
        assert all(np.array_equal(found[name], expected[name]) for name in "yz"), (text, shape)


def test_a_row_of_any_length_is_sorted():
    compiled = kernels.compile("x: i32[2, n]\ny = argsort(x)\nreturn y", target=THREADED)
    for n in (*range(140), 1023, 1025, 5000):
        x = np.random.default_rng(n).integers(-n // 2, n + 1, (2, n), np.int32)
        assert np.array_equal(compiled.run({"x": x})["y"], np.argsort(x, kind="stable")), n


@pytest.mark.parametrize(("dtype", "k"), [("i32", 1), ("i32", 10), ("i32", 300), ("i64", 7)])
def test_the_top_of_a_row_is_found_without_sorting_the_rest(dtype, k):
    compiled = kernels.compile(f"x: {dtype}[5, n]\ny = top_indices(x, {k})\nreturn y", target=THREADED)
    for n in (*range(k, k + 120), 2399, 2400, 5000, 70_001):
        random, rising = np.random.default_rng(n), np.arange(n)
        rows = [
            random.integers(-(2**31), 2**31, n),
            random.integers(0, 3, n),
            rising,
            -rising,
            rising % 24 == 5,
        ]
        x = np.array(rows, f"int{dtype[1:]}") * (1 if dtype == "i32" else 2**20 + 1)
        assert np.array_equal(compiled.run({"x": x})["y"], np.argsort(~x, kind="stable")[:, :k]), n


@pytest.mark.parametrize(
    ("rest", "needed"),
    [
        ("y = s[:, :3]; return y", 3),
        ("y = s[:, :3]; return y, s", 0),
        ("y = s[:, :3] + s[:, 90:93]; return y", 0),
        ("y = s[:, :-3]; return y", 0),
        ("y = s[:, :3:-1]; return y", 0),
        ("y = s[:1]; return y", 0),
    ],
)
def test_a_sort_leaves_out_only_what_nothing_reads(rest, needed):
    program = program_of(f"x: u64[2, 200]; s = sort(x); {rest}", THREADED)
    assert program.kernels[0].forms[0].kernel.row_op.needed == needed
    verified(program, {})


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (7, 5), (300, 301), (1, 150_001)])
def test_fixed_sizes_compile_only_the_form_that_runs(shape):
    text = f"x: f32{list(shape)}\ny = softmax(x)\nreturn y"
    compiled = kernels.compile(text, target=THREADED)
    assert "given->form == 1" not in compiled.kernels[0].source
    inputs = {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}
    np.testing.assert_allclose(compiled.run(inputs)["y"], kernels.reference(text, inputs)["y"], rtol=1e-5)


def test_elementwise_values_stay_in_registers():
    (kernel,) = program_of("a: f32[n]; b: f16[n]; y = gelu(a * cast(b, f32)) + a; return y", "host").kernels
    assert "scratch" not in kernel.source.text
    assert kernel.source.text.count("#pragma omp simd") == 1


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are those of x86-64")
@pytest.mark.parametrize("flag", ["-mno-avx512vnni", "-mno-avx512f", "-mno-avx"])
def test_narrower_processors_give_the_same_results(flag, monkeypatch):
    monkeypatch.setenv("CC", shlex.join([*flags.compiler_command(), flag]))
    text = "a: f32[n, k]; b: f32[k, m]; y = softmax(gelu(a @ b)); return y"
    verified(program_of(text, THREADED), {"n": 31, "k": 9, "m": 83})
    verified(program_of("x: f64[n]; y = sort(sin(x)); return y", THREADED), {"n": 301})
    verified(program_of("x: f32[n]; y = top_values(x, 9); return y", THREADED), {"n": 301})
    check_integer_products()
