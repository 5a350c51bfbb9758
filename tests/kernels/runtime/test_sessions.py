"""Planned memory and variables, as runs use them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernels
from kernels.runtime.addresses import Regions

each_target = pytest.mark.parametrize("target", ["base", "v35", "host"])
each_memory = pytest.mark.parametrize("memory", ["hbm", "rdma"])


def counter(memory="hbm", name="count", size=3):
    builder = kernels.Builder()
    count = builder.variable(name, "i32", [size], memory=memory)
    builder.assign(count, count + 1)
    return builder.build()


@each_target
@each_memory
def test_ten_adam_steps_match_numpy_bit_for_bit(target, memory):
    def step(g, w, m, v, sqrt):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        return w - 0.01 * m / (sqrt(v) + 1e-8), m, v

    builder = kernels.Builder("adam")
    state = [builder.variable(name, "f32", [70, 90], memory=memory) for name in "wmv"]
    for variable, value in zip(
        state, step(builder.input("g", "f32", [70, 90]), *state, builder.sqrt), strict=True
    ):
        builder.assign(variable, value)
    random = np.random.default_rng(0)
    expected = (random.standard_normal((70, 90), np.float32), *np.zeros((2, 70, 90), np.float32))
    with kernels.Session() as session:
        executable = kernels.compile(builder.build(), target=target, session=session)
        session["w"] = expected[0]
        for gradient in random.standard_normal((10, 70, 90), np.float32):
            assert executable.run({"g": gradient}) == {}
            expected = step(gradient, *expected, np.sqrt)
        assert len(executable.kernels) == 1
        for name, array in zip("wmv", expected, strict=True):
            np.testing.assert_array_equal(session[name], array, strict=True)


@each_memory
def test_programs_of_one_session_share_a_variable_and_sessions_do_not(memory):
    one, other = kernels.Session(), kernels.Session()
    text = f'count: i32[3] = variable("{memory}")\ny = count * 10\nreturn y'
    readers = [kernels.compile(text, session=session) for session in (one, other)]
    writer = kernels.compile(counter(memory), target="v35", session=one)
    writer.run({})
    writer.execute()
    assert [reader.run({})["y"].tolist() for reader in readers] == [[20] * 3, [0] * 3]


def test_variables_survive_their_region_growing():
    session = kernels.Session()
    first = kernels.compile(counter(), session=session)
    for number in range(3):
        first.run({})
        kernels.compile(counter(name=f"large{number}", size=10**6), session=session).run({})
    assert (session["count"].tolist(), session["large0"].sum()) == ([3] * 3, 10**6)


@each_target
def test_assignments_take_effect_together_at_the_end(target):
    text = "a: i32[2] = variable()\nb: i32[2] = variable()\nassign(a, b)\nassign(b, a)\nreturn a"
    session = kernels.Session()
    session["a"], session["b"] = np.array([1, 2], np.int32), np.array([3, 4], np.int32)
    assert kernels.compile(text, target=target, session=session).run({})["a"].tolist() == [1, 2]
    assert [session[name].tolist() for name in session] == [[3, 4], [1, 2]]


def test_a_run_that_faults_changes_no_variable():
    text = "n: i32[2] = variable()\ni: i32[1]\nassign(n, n + 1)\ny = gather(n, i)\nreturn y"
    executable = kernels.compile(text, fusion="none")
    with pytest.raises(kernels.DeviceFault):
        executable.run({"i": np.array([2], np.int32)})
    assert executable.scope["n"].tolist() == [0, 0]


def test_runs_from_several_threads_lose_no_update():
    executable = kernels.compile(counter())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(executable.run, [{}] * 200))
    assert executable.session["count"].tolist() == [200] * 3


def test_a_closed_session_has_no_variables_and_runs_nothing():
    with kernels.Session() as session:
        executable = kernels.compile(counter(), session=session)
        kept = session["count"]
    assert (list(session), kept.tolist()) == ([], [0] * 3)
    for call in (
        executable.execute,
        lambda: session["count"],
        lambda: kernels.compile(counter(), session=session),
    ):
        with pytest.raises(kernels.KernelsError, match="the session is closed"):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda s, e: kernels.compile(counter(size=4), session=s),
            r"is i32\[3\] in hbm, but .* i32\[4\] in hbm",
        ),
        (lambda s, e: kernels.compile(counter("rdma"), session=s), r"declares i32\[3\] in rdma"),
        (lambda s, e: s.__setitem__("count", np.zeros(3)), "variable 'count' has dtype float64"),
        (lambda s, e: s["cont"], "no variable 'cont'. Did you mean 'count'"),
        (lambda s, e: e.run({"count": np.zeros(3, np.int32)}), "a variable is set in the session"),
    ],
)
def test_a_wrong_use_of_a_variable_is_refused(call, message):
    session = kernels.Session()
    with pytest.raises(kernels.GraphError, match=message):
        call(session, kernels.compile(counter(), session=session))


@each_target
def test_a_chain_of_fifty_kernels_needs_two_intermediates(target):
    executable = kernels.compile(
        f"x: i32[n]\ny = {'(' * 50}x{' + 1)' * 50}\nreturn y", target=target, fusion="none"
    )
    assert executable.run({"x": np.zeros(1024, np.int32)})["y"].tolist() == [50] * 1024
    assert len(executable.kernels) == 50
    ends = 0 if target == "host" else 2 * 4096
    assert executable.memory == {
        "feature_bytes": ends + 2 * 4096,
        "intermediate_bytes": 2 * 4096,
        "weight_bytes": 0,
    }


def test_every_launch_resolves_its_addresses_and_the_host_uses_the_callers(monkeypatch):
    seen, resolve = {}, Regions.resolve

    def spy(self, op, tensors):
        tensors = list(tensors)
        addresses = resolve(self, op, tensors)
        seen.update({(op, each.name, each.region): at for each, at in zip(tensors, addresses, strict=True)})
        return addresses

    monkeypatch.setattr(Regions, "resolve", spy)
    text = "x: f32[2]\nw: f32[2] = [1, 2]\ns: f32[2] = variable()\nt = x * w\ny = t + s\nreturn y"
    x, y = np.ones(2, np.float32), np.empty(2, np.float32)
    kernels.compile(text, target="host", fusion="none").run({"x": x}, out={"y": y})
    assert y.tolist() == [1, 2]
    assert (seen["kernel_0", "x", "caller"], seen["kernel_1", "y", "caller"]) == (
        x.ctypes.data,
        y.ctypes.data,
    )
    assert {
        ("kernel_0", "w", "weights"),
        ("kernel_0", "t", "features"),
        ("kernel_1", "s", "variables"),
    } < set(seen)


@each_target
def test_out_may_be_an_input(target):
    x = np.arange(200_000, dtype=np.float32)
    kernels.compile("x: f32[n]\ny = x[::-1]\nreturn y", target=target).run({"x": x}, out={"y": x})
    np.testing.assert_array_equal(x, np.arange(200_000)[::-1])
