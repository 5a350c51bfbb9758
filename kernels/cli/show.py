"""`kernels show`: prints each stage of compiling a case."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator

from kernels.cli.lookup import find_case_with_options, missing_sizes
from kernels.driver import describe
from kernels.driver.planning import choose_tilings
from kernels.driver.program import Program, build
from kernels.driver.testing.settings import KernelCase, generate_program, locating_errors, read_entries
from kernels.ir.binding import sizes_text


def show(options: Namespace) -> int:
    """Print the stages that the command line asks for, or all of them."""
    case, root = find_case_with_options(options)
    program = generate_program(case, root)
    stages: dict[str, Callable[[], Iterable[str]]] = {
        "graph": lambda: str(program.graph).splitlines(),
        "groups": lambda: [str(program.fused)],
        "schedule": lambda: describe.schedules_text(program),
        "tiling": lambda: _tilings(case, program),
        "c": lambda: (kernel.source.text for kernel in program.kernels),
    }
    wanted = [name for name in stages if name in (options.stage or stages)]
    for name in wanted:
        text = "\n".join(stages[name]()).rstrip()
        print(text if len(wanted) == 1 else f"== {'C' if name == 'c' else name} ==\n{text}\n")
    return 0


def _tilings(case: KernelCase, program: Program) -> Iterator[str]:
    """Yield lines that give the tilings for each entry of the case's `sizes`."""
    for entry in read_entries(case):
        sizes = entry.spec.sizes
        if missing := missing_sizes(program.graph, sizes):
            yield f"It is chosen once the sizes are known. Give them, as in {missing}"
            continue
        yield from [f"with {sizes_text(sizes)}:"] if sizes else []
        with locating_errors(case, *entry.path):
            tilings = choose_tilings(
                program,
                sizes,
                entry.tiling,
                lambda launches: build(program).time(launches),
            )
        for number, (kernel, tiling) in enumerate(zip(program.kernels, tilings, strict=True)):
            yield from describe.tiling_text(number, kernel, tiling, sizes)
