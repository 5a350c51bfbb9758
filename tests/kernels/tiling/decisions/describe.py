"""Prints what the compiler decides for a fixed set of programs: kernels, forms, tilings and their costs.

usage: describe.py CHIP

A slower or hungrier choice gives the same numbers, so no other test sees it. The suite compares this with the
file beside it. If a change is meant, read the difference and accept it with `doit st:att --update`.
"""

import random
import sys
from collections import Counter
from pathlib import Path

import yaml

import kernels
from kernels.backends.simulator.compiler.cost_model import gm_bytes
from kernels.device.chip import Chip
from kernels.driver.planning import choose_tilings
from kernels.driver.program import generate, read_strides
from kernels.schedule.nest import Compute, Copy, work_in
from kernels.tiling.tiling import TilingPin

CHIPS = {
    "base": kernels.target("base"),
    "v35": kernels.target("v35"),
    "tiny": kernels.target("v35", ub_bytes=8192, cores=3, in_queues=2, vector_ops=4, vector_operands=4),
    "roomy": kernels.target("base", ub_bytes=1 << 22, cores=2, copy_rows=100, nddma_axes=1),
    "host_2": kernels.target("host", cores=2),
    "host_12": kernels.target("host", cores=12),
}


def form_text(form, chip):
    works = [work for nest in form.phases for work in work_in(nest.body)]
    computes = [work for work in works if isinstance(work, Compute)]
    counts = {
        "copies": sum(isinstance(work, Copy) for work in works),
        "nddma": sum(isinstance(work, Copy) and work.nddma for work in works),
        "peeled": sum(len(work.peeled) for work in works),
        "computes": len(computes),
        "operands": sum(len(work.reads + work.writes) for work in computes),
        "shuffles": sum(work.shuffles for work in computes if isinstance(chip, Chip)),
        "fetches": sum(len(work.fetches) for work in computes),
        "slots": sum(len(nest.slots) for nest in form.phases),
    }
    return f"{form.name}({' '.join(f'{name}={count}' for name, count in counts.items() if count)})"


def tiling_text(kernel, tiling, sizes, chip):
    form = kernel.forms[tiling.form]
    words = [form.name, *(f"{axis}={length}" for axis, length in tiling.tiles.items())]
    words += [f"cores={'+'.join(map(str, tiling.cores))}", f"shares={tiling.shares}"]
    words += [f"ub={form.footprint(sizes | tiling.symbols)}"]
    if not isinstance(chip, Chip):
        return " ".join([*words, f"parts={tiling.parts}"])
    costs = f"depth={tiling.depth} gm={gm_bytes(form, tiling, sizes):.0f} cycles={tiling.estimate:.1f}"
    return " ".join([*words, costs])


def describe_program(name, entry, chip):
    graph = kernels.parse(entry["graph"].replace("; ", "\n"))
    program = generate(graph, chip, strides=read_strides(graph, entry.get("strides", {})))
    print(name)
    for kernel in program.kernels:
        forms = " ".join(form_text(form, chip) for form in kernel.forms)
        loops = kernel.source.text.count("#pragma omp simd")
        print(f"  {' '.join(step.op for step in kernel.group.instructions)}: {forms} simd={loops}")
    for numbers in entry.get("sizes", [[]]):
        sizes = dict(zip(graph.symbols, numbers, strict=True))
        for kernel, tiling in zip(
            program.kernels, choose_tilings(program, sizes, TilingPin(), None), strict=True
        ):
            print(f"    {numbers} {tiling_text(kernel, tiling, sizes, chip)}")


def tangle(seed, ops):
    """A long program in which a value may be read far from where it was made. `random()` never changes."""
    draw, builder = random.Random(seed).random, kernels.Builder()
    weights = builder.input("w", "f32", [8, 8])
    values = [builder.input("x", "f32", ["n", 8])]
    steps = [lambda a, b: a + b] * 20 + [lambda a, b: builder.abs(a)] * 20
    steps += [lambda a, b: a - builder.sum(b, axis=1, keepdims=True)] * 2 + [lambda a, b: a @ weights] * seed
    for _ in range(ops):
        other = values[-1 - int(draw() ** 9 * len(values))]
        values.append(
            steps[int(draw() * len(steps))](values[-1 - int(draw() ** 4 * min(3, len(values)))], other)
        )
    return builder.build()


def describe_tangles(chip):
    for seed, ops in [(0, 64), (0, 700), (1, 65), (1, 300), (2, 600), (9, 200)]:
        for policy in ("auto", "classic"):
            lengths = [
                len(group.members) for group in kernels.optimize(tangle(seed, ops), None, chip, policy).groups
            ]
            print(
                f"tangle {seed} {ops} {policy}:",
                lengths if policy == "auto" else sorted(Counter(lengths).items()),
            )


def main(chip_name):
    for name, entry in yaml.safe_load(Path(__file__).with_name("programs.yaml").read_text()).items():
        describe_program(name, entry, CHIPS[chip_name])
    if chip_name == "base":
        describe_tangles(CHIPS[chip_name])


if __name__ == "__main__":
    main(*sys.argv[1:])
