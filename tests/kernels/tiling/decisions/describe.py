"""Prints what the compiler decides for a fixed set of programs: their kernels, their forms and their costs.

usage: describe.py CHIP

A slower or hungrier choice gives the same results, so no other test sees it. The suite compares this output
with CHIP.txt. If a change is meant, read the difference and accept it with `doit st:att --update`.

Groups and forms are pinned exactly, and tile lengths not at all. A cost, written `name~number`, is printed as
it is stored for as long as it stays within 3% of that, so tuning shows only where it matters.
"""

import math
import random
import re
import sys
from collections import Counter
from pathlib import Path

import yaml

import kernels
from kernels.backends.simulator.compiler.cost_model import gm_bytes
from kernels.device.hardware import Chip
from kernels.driver.planning import choose_tilings
from kernels.driver.program import generate, read_strides
from kernels.schedule.nest import Compute, Copy, tile_ops_in
from kernels.tiling.tiling import TilingPin

CHIPS = {
    "base": kernels.target("base"),
    "v35": kernels.target("v35"),
    "tiny": kernels.target("v35", ub_bytes=8192, cores=3, in_queues=2, vector_ops=4, vector_operands=4),
    "roomy": kernels.target("base", ub_bytes=1 << 22, cores=2, copy_rows=100, nddma_axes=1),
    "host_2": kernels.target("host", cores=2),
    "host_12": kernels.target("host", cores=12),
}
TOLERANCE = 0.03
COST = re.compile(r"(?<=~)(\d+)")


def form_text(form, chip):
    works = [work for nest in form.phases for work in tile_ops_in(nest.body)]
    computes = [work for work in works if isinstance(work, Compute)]
    counts = {
        "copies": sum(isinstance(work, Copy) for work in works),
        "nddma": sum(isinstance(work, Copy) and work.nddma for work in works),
        "peeled": sum(len(work.peeled) for work in works),
        "computes": len(computes),
        "operands": sum(len(work.reads + work.writes) for work in computes),
        "shuffles": sum(work.shuffles for work in computes if isinstance(chip, Chip)),
        "fetches": sum(len(work.prefetches) for work in computes),
        "slots": sum(len(nest.slots) for nest in form.phases),
    }
    return f"{form.name}({' '.join(f'{name}={count}' for name, count in counts.items() if count)})"


def tiling_text(kernel, tiling, sizes, chip):
    form = kernel.forms[tiling.form]
    if isinstance(chip, Chip):
        return f"{form.name} gm_bytes~{gm_bytes(form, tiling, sizes):.0f} cycles~{tiling.estimate:.0f}"
    # The host has no cost model. Its costs are the cache that a tile takes, and how finely the work is cut.
    extents = form.kernel.extents(sizes)
    tiles = math.prod(math.ceil(extents[axis] / length) for axis, length in tiling.tiles.items())
    scratch = form.footprint(sizes | tiling.symbols)
    return f"{form.name} threads={max(tiling.cores)} parts~{tiling.parts} tiles~{tiles} scratch~{scratch}"


def describe_program(name, entry, chip):
    graph = kernels.parse(entry["graph"].replace("; ", "\n"))
    program = generate(graph, chip, strides=read_strides(graph, entry.get("strides", {})))
    yield name
    for kernel in program.kernels:
        forms = " ".join(form_text(form, chip) for form in kernel.forms)
        loops = kernel.source.text.count("#pragma omp simd")
        yield f"  {' '.join(step.op for step in kernel.group.instructions)}: {forms} simd={loops}"
    for numbers in entry.get("sizes", [[]]):
        sizes = dict(zip(graph.symbols, numbers, strict=True))
        for kernel, tiling in zip(
            program.kernels, choose_tilings(program, sizes, TilingPin(), None), strict=True
        ):
            yield f"    {numbers} {tiling_text(kernel, tiling, sizes, chip)}"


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
            shown = lengths if policy == "auto" else sorted(Counter(lengths).items())
            yield f"tangle {seed} {ops} {policy}: {shown}"


def as_stored(line, stored):
    """Return the stored line if this one differs from it only in costs, each within the tolerance."""
    new, old = COST.split(line), COST.split(stored)
    is_close = new[::2] == old[::2] and all(
        abs(int(cost) - int(before)) <= TOLERANCE * int(before)
        for cost, before in zip(new[1::2], old[1::2], strict=True)
    )
    return stored if is_close else line


def by_program(lines):
    """Group lines under the unindented one before them, so that a change to one program shifts no other."""
    groups = {}
    for line in lines:
        if not line.startswith(" "):
            own = groups[line] = []
        own.append(line)
    return groups


def main(chip_name):
    chip, here = CHIPS[chip_name], Path(__file__).parent
    programs = yaml.safe_load((here / "programs.yaml").read_text())
    lines = [line for name, entry in programs.items() for line in describe_program(name, entry, chip)]
    lines += describe_tangles(chip) if chip_name == "base" else ()
    stored = by_program((here / f"{chip_name}.txt").read_text().splitlines())
    for heading, own in by_program(lines).items():
        before = iter(stored.get(heading, ()))
        print(*(as_stored(line, next(before, "")) for line in own), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
