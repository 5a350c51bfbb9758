"""`kernels run`, `kernels show` and `kernels draw`."""

import dataclasses
import shutil
import subprocess
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernels.cases.attempts import attempted
from kernels.cases.examining import examine, missing_sizes
from kernels.cases.lookup import find_case, find_cases
from kernels.cases.settings import Written, blaming, entries_of, program_of
from kernels.cases.verdict import Failure
from kernels.device.plugins import find_plugin, is_chip_file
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
    cases, root = find_cases(options.source)
    cases = [_changed(case, root, options) for case in cases]
    if len(cases) > 1:
        if options.trace:
            raise KernelsError(f"'{options.source}' matches {len(cases)} cases, but a trace is of one")
        return _run_many(cases, root)
    trace = Trace() if options.trace else None
    try:
        for counters in examine(cases[0], root, trace):
            print("\n".join(_report(counters)))
    except Failure as failure:
        print("FAILED " + str(failure).replace("\n", "\n  "))
        return 1
    finally:
        if trace and trace.kernel:
            trace.save(options.trace)
    return 0


def _run_many(cases: Sequence[Written], root: Path) -> int:
    """What a plug-in says that it does not support is counted apart, and fails nothing."""
    counts = Counter[str]()
    for case in cases:
        attempt = attempted(case, root)
        is_excused = attempt.fault == "unsupported" and find_plugin(case.settings.get("target"))
        status = "unsupported" if is_excused else "failed" if attempt.fault else "passed"
        counts[status] += 1
        print(f"{status.upper()} {case.id}", *attempt.lines, sep="\n  ", flush=True)
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()))
    return int(bool(counts["failed"]) or not counts["passed"])


def show(options: Namespace) -> int:
    case, root = chosen(options)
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
    case, root = chosen(options)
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


def chosen(options: Namespace) -> tuple[Written, Path]:
    case, root = find_case(options.source)
    return _changed(case, root, options), root


def _changed(case: Written, root: Path, options: Namespace) -> Written:
    """A case's `expect` and pins hold for the case as it is written, so options drop them."""
    changes: dict[str, Any] = {
        key: getattr(options, key) for key in ("target", "fusion", "tiling") if getattr(options, key)
    }
    # These change how it is judged, and not what is compiled, so they drop nothing.
    judging = {key: own for key in ("numerics", "seed") if (own := getattr(options, key, None)) is not None}
    case = dataclasses.replace(case, settings={**case.settings, **judging}) if judging else case  # type: ignore[type-var]
    if not changes and not options.size:
        return case
    if is_chip_file(changes.get("target", "")):
        changes["target"] = str(Path(options.target).absolute()) if root != Path() else options.target
    outdated = ("expect", "tiling", *(["schedule"] if options.fusion else []))
    settings = {key: value for key, value in case.settings.items() if key not in outdated} | changes
    if find_plugin(options.target):
        settings["portable"] = True
    if options.size:
        settings["sizes"] = [{name: extent for sizes in options.size for name, extent in sizes.items()}]
    elif "sizes" in settings:
        settings["sizes"] = [
            {k: v for k, v in entry.items() if k not in outdated} for entry in settings["sizes"]
        ]
    return dataclasses.replace(case, settings=settings)  # type: ignore[type-var]


def _report(counters: Mapping[str, Any]) -> Iterator[str]:
    if "error" in counters:
        yield f"passed: refused as expected: {counters['error']}".removesuffix(": ")
        return
    where = f" ({sizes_text(counters['sizes'])})" if counters["sizes"] else ""
    yield f"passed on {counters['target']}{where}"
    rows = {**counters, "forms": ", ".join(counters.get("forms", ())), "sizes": "", "target": ""}
    yield from (f"  {name:<15} {value}" for name, value in rows.items() if value != "")


def _tilings(case: Written, program: Program) -> Iterator[str]:
    for entry in entries_of(case):
        sizes = entry.trial.sizes
        if missing := missing_sizes(program.graph, sizes):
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
