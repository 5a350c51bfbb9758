"""Each of the simulator's checks, with a kernel that breaks it."""

import re

import pytest

import kernels

LOADED = "buffer a = fetch(dev, IN(1), x, 0, 64);"
EMPTY = "queue q = IN(1); buffer a = dev->acquire(dev, q);"
RESULT = "queue out = OUT(1); buffer b = dev->acquire(dev, out);"
SCRATCH = "buffer s = dev->scratch(dev, 256);"
COPY = "put(dev, fetch(dev, IN(1), {}), {});"

FAULTS = {
    "read past a tensor": (
        "fetch(dev, IN(1), x, 1, 64);",
        "(load x): offset 64 is outside 'x', which has 64 elements",
    ),
    "read before a tensor": ("fetch(dev, IN(1), x, -1, 8);", "(load x): offset -1 is outside 'x'"),
    "write past a tensor": (f"{LOADED} put(dev, a, y, 60, 8);", "(store y): offset 67 is outside 'y'"),
    "no such tensor": ("fetch(dev, IN(1), 3, 0, 8);", "there is no tensor 3"),
    "load past a buffer": (
        f"{EMPTY} LOAD(.tensor = x, .ub = a, .ub_offset = 8, AXES({{64, 1, 1}}));",
        "(load x): byte offset 284 is outside buffer 0, which has 256 bytes",
    ),
    "compute past a buffer": (
        f"{LOADED} {SCRATCH} COMPUTE(TWICE, 64, {{a, 0, {{1}}}}, {{s, 8, {{1}}}});",
        "(twice): byte offset 284 is outside buffer 1",
    ),
    "no such buffer": ("put(dev, 5, y, 0, 8);", "there is no buffer 5"),
    "too much UB": ("dev->scratch(dev, 196608); IN(1);", "it needs 196864 bytes of UB, but base has 196608"),
    "too many in queues": (
        "for (int i = 0; i < 5; i++) IN(1);",
        "it needs 5 incoming queues, but base has 4",
    ),
    "too many out queues": (
        "for (int i = 0; i < 5; i++) OUT(1);",
        "it needs 5 outgoing queues, but base has 4",
    ),
    "too deep a queue": ("IN(3);", "a queue of 3 buffers, but base has 1 to 2"),
    "misaligned load": (
        f"{EMPTY} LOAD(.tensor = x, .ub = a, .ub_offset = 1, AXES({{8, 1, 1}}));",
        "misaligned UB address: the offset in buffer 0 is 4 bytes",
    ),
    "misaligned operand": (
        f"{LOADED} {SCRATCH} COMPUTE(TWICE, 8, {{a, 2, {{1}}}}, {{s, 0, {{1}}}});",
        "(twice): misaligned UB address: the offset in buffer 0 is 8 bytes",
    ),
    "packed rows in a copy": (
        f"{EMPTY} LOAD(.tensor = x, .ub = a, AXES({{2, 3, 3}}, {{3, 1, 1}}));",
        "misaligned UB address: the row pitch in buffer 0 is 12 bytes",
    ),
    "packed rows in an operand": (
        f"{LOADED} {SCRATCH} dev->compute(dev, TWICE, 2, (int64_t[]){{2, 3}},"
        "(operand[]){{a, 0, {3, 1}}, {s, 0, {8, 1}}});",
        "(twice): misaligned UB address: the row pitch in buffer 0 is 12 bytes",
    ),
    "nddma": (f"{EMPTY} LOAD(.tensor = x, .ub = a, .nddma = 1, AXES({{8, 2, 1}}));", "base has no NDDMA"),
    "loop mode": (
        f"{EMPTY} LOAD(.tensor = x, .ub = a, AXES({{2, 32, 16}}, {{2, 16, 8}}, {{8, 1, 1}}));",
        "a copy of 'x' over 3 axes, but base takes 1 to 2: it has no loop mode",
    ),
    "a strided run": (f"{EMPTY} LOAD(.tensor = x, .ub = a, AXES({{8, 2, 1}}));", "must be a contiguous run"),
    "too many rows": (
        f"{EMPTY} LOAD(.tensor = x, .ub = a, AXES({{4096, 0, 0}}, {{8, 1, 1}}));",
        "a copy of 4096 rows of 'x', but base takes 0 to 4095",
    ),
    "a vector function": (
        "COMPUTE(FUNCTION(.pipe = PIPE_VECTOR, .reads = 1, .basic_ops = 2), 8, {0}, {0});",
        "a vector function of 2 ops, but base takes 1",
    ),
    "too many operands": (
        "COMPUTE(FUNCTION(.pipe = PIPE_VECTOR, .reads = 4), 8, {0}, {0}, {0}, {0}, {0});",
        "it has 5 operands, but base takes 4",
    ),
    "bf16 arithmetic": (
        'COMPUTE(FUNCTION(.pipe = PIPE_VECTOR, .reads = 1, .bf16_ops = "add"), 8, {0}, {0});',
        "base has no add in bf16",
    ),
    "arithmetic with a stride": (
        f"{LOADED} {SCRATCH} COMPUTE(TWICE, 8, {{a, 0, {{2}}}}, {{s, 0, {{1}}}});",
        "it steps by 2 in buffer 0, which only a shuffle can do",
    ),
    "arithmetic in a shuffle": (
        "COMPUTE(FUNCTION(.pipe = PIPE_VECTOR, .basic_ops = 1, .shuffles = 1), 8, {0});",
        "a shuffle cannot compute",
    ),
    "a vector over three axes": (
        "dev->compute(dev, TWICE, 3, (int64_t[]){1, 1, 1}, (operand[]){{0}, {0}});",
        "it runs over 3 axes, but its pipe takes 1 to 2",
    ),
    "junk from a short load": (
        "put(dev, fetch(dev, IN(1), x, 0, 63), y, 0, 64);",
        "(store y): a value that was never written reaches offset 63 of 'y'",
    ),
    "junk through arithmetic": (
        f"buffer a = fetch(dev, IN(1), x, 0, 40); {RESULT} "
        "COMPUTE(TWICE, 64, {a, 0, {1}}, {b, 0, {1}}); put(dev, pass_on(dev, out), y, 0, 64);",
        "a value that was never written reaches offset 40 of 'y'",
    ),
    "junk from an accumulator never cleared": (
        f"{LOADED} {RESULT} COMPUTE(FUNCTION(.pipe = PIPE_VECTOR, .reads = 1, .accumulates = 1), 64,"
        "{a, 0, {1}}, {b, 0, {1}}); put(dev, pass_on(dev, out), y, 0, 64);",
        "a value that was never written reaches offset 0 of 'y'",
    ),
    "junk from the workspace": (COPY.format("w, 0, 64", "y, 0, 64"), "never written reaches offset 0 of 'y'"),
    "the last tile's values, left in a queue": (
        "queue q = IN(1); put(dev, fetch(dev, q, x, 0, 32), y, 0, 32);"
        "put(dev, fetch(dev, q, x, 32, 8), y, 32, 32);",
        "never written reaches offset 40 of 'y'",
    ),
    "junk as an index": (
        f"buffer i = fetch(dev, IN(1), w, 0, 8); {EMPTY}"
        "LOAD(.tensor = x, .ub = a, AXES({8, 1, 1}), .indexed = &(lookup){i, 4, 1, 0, 8, 8});",
        "a value that was never written is used as an index into 'x'",
    ),
    "an output left unwritten": (
        COPY.format("x, 0, 63", "y, 0, 63"),
        "no core wrote offset 63 of the output 'y'",
    ),
    "a write to an input": (COPY.format("x, 0, 8", "x, 8, 8"), "writes offset 8 of 'x', which is an input"),
    "compute before the load is handed over": (
        f"{EMPTY} {SCRATCH} LOAD(.tensor = x, .ub = a, AXES({{8, 1, 1}}));"
        "COMPUTE(TWICE, 8, {a, 0, {1}}, {s});",
        "the vector pipe reads buffer 0, which is still owned by the pipe that fills it",
    ),
    "store before the result is handed over": (
        f"{LOADED} {RESULT} COMPUTE(TWICE, 8, {{a, 0, {{1}}}}, {{b, 0, {{1}}}}); put(dev, b, y, 0, 8);",
        "the store pipe reads buffer 1, which is still owned by the pipe that fills it",
    ),
    "use without a pop": (f"{EMPTY} dev->push(dev, q); put(dev, a, y, 0, 8);", "which is still in its queue"),
    "use after release": (f"{LOADED} dev->release(dev, a); put(dev, a, y, 0, 8);", "which has been released"),
    "write to a tile that is being read": (
        f"{LOADED} COMPUTE(TWICE, 8, {{a, 0, {{1}}}}, {{a, 0, {{1}}}});",
        "the vector pipe writes buffer 0, which has been handed to the pipes that read it",
    ),
    "store from scratch": (
        f"{SCRATCH} put(dev, s, y, 0, 8);",
        "which is scratch, which the vector pipe owns",
    ),
    "acquire with no buffer free": (
        "queue q = IN(2); for (int i = 0; i < 3; i++) fetch(dev, q, x, 0, 8);",
        "(acquire): queue 0 would deadlock",
    ),
    "pop with nothing pushed": ("dev->pop(dev, IN(1));", "(pop): queue 0 would deadlock"),
    "push with nothing acquired": ("dev->push(dev, IN(1));", "queue 0 has no acquired buffer to push"),
    "release twice": (f"{LOADED} dev->release(dev, a); dev->release(dev, a);", "buffer 0 was not popped"),
    "a buffer never released": (LOADED, "(finish): buffer 0 was never released"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_kernel_is_stopped(simulate, name):
    body, message = FAULTS[name]
    with pytest.raises(kernels.DeviceFault, match=re.escape(message)) as fault:
        simulate(body)
    assert re.match(r"by_hand: (core 0, instruction \d+ \(|no core)", str(fault.value))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            COPY.format("x, 0, 33", "y, 31 * dev->core, 33"),
            "core 1, instruction 6 (store y): writes offset 31 of 'y', which core 0 also wrote",
        ),
        (
            f"if (dev->core == 0) {COPY.format('x, 0, 64', 'w, 0, 64')}"
            f"else {COPY.format('w, 5, 8', 'y, 0, 8')}",
            "core 1, instruction 3 (load w): reads offset 5 of 'w', which core 0 wrote, with no barrier",
        ),
        (
            f"if (dev->core == 0) dev->release(dev, fetch(dev, IN(1), w, 5, 8));"
            f"else {COPY.format('x, 0, 64', 'w, 0, 64')}",
            "core 1, instruction 6 (store w): writes offset 5 of 'w', which another core read",
        ),
    ],
)
def test_a_race_is_stopped_whichever_core_comes_first(simulate, body, message):
    with pytest.raises(kernels.DeviceFault, match=re.escape(message)):
        simulate(body, cores=(2,))


def test_a_write_to_a_gap_in_an_output_is_stopped(simulate):
    with pytest.raises(kernels.DeviceFault, match="writes offset 1 of 'y', which is a gap"):
        simulate(COPY.format("x, 0, 64", "y, 0, 64"), y_stride=2)


def test_more_cores_than_the_chip_has_are_refused(simulate):
    with pytest.raises(kernels.DeviceFault, match="it asks for 49 cores, but base has 48"):
        simulate("", cores=(49,))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"{EMPTY} LOAD(.tensor = x, .ub = a, .nddma = 1, .rank = 6);", "over 6 axes, but v35 takes 1 to 5"),
        (f"{EMPTY} LOAD(.tensor = x, .ub = a, .rank = 5);", "over 5 axes, but v35 takes 1 to 4"),
        (
            f"{LOADED} STORE(.tensor = y, .ub = a, .nddma = 1, AXES({{8, 2, 1}}));",
            "only a load can use NDDMA",
        ),
        ("COMPUTE(FUNCTION(.pipe = PIPE_VECTOR, .basic_ops = 31), 8, {0});", "31 ops, but v35 takes 30"),
        ("COMPUTE(FUNCTION(.pipe = PIPE_VECTOR, .reads = 8), 8, {0});", "9 operands, but v35 takes 8"),
        ('COMPUTE(FUNCTION(.pipe = PIPE_VECTOR, .bf16_ops = "add exp"), 8, {0});', "v35 has no exp in bf16"),
        (FAULTS["misaligned load"][0], "misaligned UB address"),
    ],
)
def test_v35_has_limits_too(simulate, body, message):
    with pytest.raises(kernels.DeviceFault, match=re.escape(message)):
        simulate(body, chip="v35")
