"""`kernels run`, `kernels show` and `kernels draw`."""

import dataclasses
import functools
import shutil
import subprocess
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from kernels.cases.lookup import find_case
from kernels.cases.settings import Entry, Refusal, Written, blaming, entries_of, program_of, subject_of
from kernels.cases.verdict import Examiner, Failure, is_expected
from kernels.driver import describe
from kernels.driver.api import cached_binaries
from kernels.driver.planning import choose_tilings
from kernels.driver.program import Program
from kernels.ir.binding import sizes_text
from kernels.ir.dot import dot_text
from kernels.ir.errors import KernelsError
from kernels.runtime.execute import cycles_of
from kernels.runtime.trace import Trace


def run(options: Namespace) -> int:
    case, root = _chosen(options)
    entries = list(entries_of(case))
    try:
        subject = subject_of(case, root)
        program = program_of(case, root, subject)
    except Refusal as refusal:
        if not all(is_expected(refusal, entry) for entry in entries):
            raise
        print(f"passed: refused as expected: {refusal.error}")
        return 0
    if missing := _missing_sizes(program, entries[0]):
        raise KernelsError(f"{case.locate()}: the graph has named sizes; give them, as in {missing}")
    if options.trace and not program.chip.simulated:
        raise KernelsError(f"only a simulated chip has a timeline to trace, not {program.chip.name}")
    examiner = Examiner(case, subject, program, cached_binaries(program), root)
    stopwatch = functools.partial(cycles_of, chip=program.chip, binaries=examiner.binaries)
    for entry in entries:
        trace = Trace() if options.trace and entry is entries[-1] else None
        try:
            plan = examiner.prepare(entry, stopwatch)
            print(
                "\n".join(_report(program, examiner.run(entry, plan, trace)))
                if plan
                else "passed: refused as expected"
            )
        except Failure as failure:
            print("FAILED " + str(failure).replace("\n", "\n  "))
            return 1
        finally:
            if trace:
                trace.save(options.trace)
    return 0


def show(options: Namespace) -> int:
    case, root = _chosen(options)
    program = program_of(case, root)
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


def draw(options: Namespace) -> int:
    case, root = _chosen(options)
    program = program_of(case, root)
    dot = shutil.which("dot")
    for name, text in (("before", dot_text(program.graph)), ("after", program.fused.to_dot())):
        path = Path(options.output, f"{name}.dot")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
            print(path)
            if dot:
                _render(dot, text, path.with_suffix(".svg"))
        except OSError as error:
            raise KernelsError(f"cannot write to {path.parent}: {error.strerror}") from None
    if not dot:
        print("For SVG too, install Graphviz: its dot program was not found.")
    return 0


def _render(dot: str, text: str, path: Path) -> None:
    done = subprocess.run([dot, "-Tsvg"], input=text.encode(), capture_output=True, check=False)
    if done.returncode:
        raise KernelsError(f"Graphviz could not draw {path}: {done.stderr.decode(errors='replace').strip()}")
    path.write_bytes(done.stdout)
    print(path)


def _chosen(options: Namespace) -> tuple[Written, Path]:
    """A case's `expect` and pins hold for the case as it is written, so options drop them."""
    case, root = find_case(options.source)
    changes: dict[str, Any] = {
        key: getattr(options, key) for key in ("target", "fusion", "tiling") if getattr(options, key)
    }
    if not changes and not options.size:
        return case, root
    if changes.get("target", "").lower().endswith((".yaml", ".yml")):
        changes["target"] = str(Path(options.target).absolute()) if root != Path() else options.target
    outdated = ("expect", "tiling", *(["schedule"] if options.fusion else []))
    settings = {key: value for key, value in case.settings.items() if key not in outdated} | changes
    if options.size:
        settings["sizes"] = [{name: extent for sizes in options.size for name, extent in sizes.items()}]
    elif "sizes" in settings:
        settings["sizes"] = [
            {k: v for k, v in entry.items() if k not in outdated} for entry in settings["sizes"]
        ]
    return dataclasses.replace(case, settings=settings), root  # type: ignore[type-var]


def _missing_sizes(program: Program, entry: Entry) -> str:
    return " ".join(f"--size {name}=64" for name in program.graph.symbols if name not in entry.trial.sizes)


def _report(program: Program, counters: Mapping[str, Any]) -> Iterator[str]:
    where = f" ({sizes_text(counters['sizes'])})" if counters["sizes"] else ""
    yield f"passed on {program.chip.name}{where}"
    rows = {"kernels": len(program.kernels), **counters, "forms": ", ".join(counters.get("forms", ()))}
    yield from (f"  {name:<15} {value}" for name, value in rows.items() if name != "sizes" and value != "")


def _tilings(case: Written, program: Program) -> Iterator[str]:
    for entry in entries_of(case):
        sizes = entry.trial.sizes
        if missing := _missing_sizes(program, entry):
            yield f"It is chosen once the sizes are known. Give them, as in {missing}"
            continue
        yield from [f"with {sizes_text(sizes)}:"] if sizes else []
        with blaming(case, *entry.path):
            tilings = choose_tilings(
                program,
                sizes,
                entry.tiling,
                lambda trials: cycles_of(trials, program.chip, cached_binaries(program)),
            )
        for number, (kernel, tiling) in enumerate(zip(program.kernels, tilings, strict=True)):
            yield from describe.tiling_text(number, kernel, tiling, sizes)
