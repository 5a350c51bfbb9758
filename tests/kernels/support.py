"""What the compiler's tests share."""

import kernels
from kernels.check.checker import Checker, CheckSpec
from kernels.driver.planning import make_plan
from kernels.driver.program import build, generate, read_strides
from kernels.driver.testing.judge import check_plan

TARGETS = {
    "base": kernels.target("base"),
    "v35": kernels.target("v35"),
    "host": kernels.target("host"),
    "tiny_base": kernels.target("base", ub_bytes=8192, cores=3),
    "tiny_v35": kernels.target("v35", ub_bytes=8192, cores=3),
}


def program_of(text, target="base", strides=None, **options):
    graph = kernels.parse(text.replace("; ", "\n"))
    return generate(graph, TARGETS.get(target, target), strides=read_strides(graph, strides or {}), **options)


def verified(program, sizes=None, tiling=None, must_be_conclusive=True, **keys):
    """Runs the program on default data, and returns the run once it has agreed with the reference."""
    sizes = sizes or {}
    plan = make_plan(program, sizes, tiling)
    spec = CheckSpec(sizes, minimise_runs=True, **keys)
    checker = Checker(program.graph, [spec])
    finding = check_plan(checker, plan, build(program), spec)
    assert not finding.problems, "\n".join(finding.problems)
    assert not (must_be_conclusive and checker.inconclusive_reasons()), "\n".join(
        checker.inconclusive_reasons()
    )
    return finding.run


def groups_of(program):
    return [kernel.group.members for kernel in program.kernels]
