"""Finds the cases that a command line means, by a graph file, a model file or a selector."""

import contextlib
import os
import shlex
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeGuard

from harness import Case
from harness.engine.workspace import Workspace
from harness.errors import HarnessError
from harness.layout import SUITES
from harness.process.environment import Environments
from kernels.backends.registry import find_target
from kernels.driver.testing.case_keys import without_keys
from kernels.driver.testing.settings import (
    CaseError,
    KernelCase,
    StandaloneCase,
    load_graph,
    read_entries,
    with_listed_sizes,
    with_settings,
)
from kernels.frontend.paddle.files import is_program_file
from kernels.ir.binding import Sizes
from kernels.ir.errors import KernelsError
from kernels.ir.graph import Graph
from kernels.kinds.retarget import absolute_target
from kernels.record.reader import SUFFIX

_MAX_LISTED = 5


def find_case(word: str) -> tuple[KernelCase, Path]:
    """Return the one kernel case that a word names, and the directory that its paths start from."""
    cases, root = find_cases(word)
    if len(cases) > 1:
        ids = ", ".join(case.id for case in cases[:_MAX_LISTED]) + ", ..." * (len(cases) > _MAX_LISTED)
        raise KernelsError(f"'{word}' matches {len(cases)} cases. Name one of them: {ids}")
    return cases[0], root


def find_cases(word: str) -> tuple[list[KernelCase], Path]:
    """Return the kernel cases that a word names, and the directory that their paths start from."""
    if os.path.exists(word) and not os.path.isdir(word):
        path = Path(word)
        if path.suffix.lower() == SUFFIX:
            raise KernelsError(f"{word} is a recording, not a graph. {_conversion([word])}")
        is_model = path.suffix.lower() == ".onnx" or is_program_file(path)
        keys = {"model": path.name} if is_model else {"graph": _text_of(word)}
        return [StandaloneCase(word, keys)], path.parent
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / SUITES).is_dir()), None)
    if root is None:
        raise KernelsError(
            f"there is no file {word}, and no {SUITES}/ directory to look for a case of that name in"
        )
    try:
        with contextlib.closing(Workspace(str(root), str(here))) as workspace:
            selected = workspace.load({}).selectors.select(word)
    except HarnessError as error:
        raise KernelsError(
            str(error) if word not in str(error) else f"there is no file {word}, and {error}"
        ) from None
    cases = [case for case in selected if case.id.endswith(f":{word}")] or selected
    if all(case.kind != "kernel" for case in cases):
        first, advice = cases[0], "Run it with doit."
        if first.kind == "replay":
            target = ["--target", first.settings["target"]] if "target" in first.settings else []
            advice = _conversion([os.path.relpath(root / first.settings["files"][0]), *target])
        raise KernelsError(f"{first.id} is a {first.kind} case, not a kernel case. {advice}")
    return list({case.id: case for case in cases if case.kind == "kernel"}.values()), root


def _conversion(arguments: list[str]) -> str:
    return f"To make a kernel case of it, run: kernels replay {shlex.join(arguments)} --to-yaml"


def _text_of(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise KernelsError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise KernelsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def find_case_with_options(options: Namespace) -> tuple[KernelCase, Path]:
    """Return the one case that a command line names, with its options applied, and the case's root."""
    case, root = find_case(options.source)
    return with_listed_sizes(with_options(case, root, options), root), root


def with_options(case: KernelCase, root: Path, options: Namespace) -> KernelCase:
    """Return a case with the command line's options in the place of its own keys.

    Its `expect` and pins hold only for the case as it is written, so an option that changes what is compiled
    drops them.
    """
    changes: dict[str, Any] = {
        key: getattr(options, key) for key in ("target", "fusion", "tiling") if getattr(options, key)
    }
    # These change how it is judged, and not what is compiled, so they drop nothing.
    judging = {key: own for key in ("numerics", "seed") if (own := getattr(options, key, None)) is not None}
    case = with_settings(case, {**case.settings, **judging}) if judging else case
    if not changes and not options.size:
        return case
    if options.target and root != Path():
        changes["target"] = absolute_target(options.target, os.getcwd())
    if options.target and find_target(options.target).may_reject:
        changes["portable"] = True
    outdated = ["expect", "tiling"]
    outdated += ["schedule"] * bool(options.fusion) + ["implementation"] * bool(options.target)
    settings = without_keys(case.settings, outdated)
    if options.size:
        changes["sizes"] = [{name: extent for sizes in options.size for name, extent in sizes.items()}]
    return with_settings(case, {**settings, **changes})


def build_needs(cases: Iterable[KernelCase], root: Path) -> None:
    """Have the harness build what the cases that have an `implementation` need."""
    needs = dict.fromkeys(name for case in cases if _is_own_kernel(case) for name in case.needs)
    if not needs:
        return
    # In a process of its own, since the harness starts threads and this one is going to fork.
    harness = [sys.executable, "-P", "-c", "import sys, harness.cli; sys.exit(harness.cli.main())"]
    done = subprocess.run(
        [*harness, "run", *needs], cwd=root, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise KernelsError(f"{done.stdout}{done.stderr}What the kernel needs could not be built.")


def _is_own_kernel(case: KernelCase) -> TypeGuard[Case]:
    return isinstance(case, Case) and "implementation" in case.settings


@contextlib.contextmanager
def in_environment_of(case: KernelCase, root: Path) -> Iterator[None]:
    """Give a case that has an `implementation` the `env` and the `cwd` that the harness would."""
    if not _is_own_kernel(case):
        yield
        return
    before = dict(os.environ)
    own, _ = Environments(before).for_case(case, tuple(before))
    os.environ.clear()
    os.environ.update(own)
    try:
        with contextlib.chdir(root / case.cwd):
            yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def missing_sizes(graph: Graph, sizes: Sizes) -> str:
    """Return example options for the graph's named sizes that have no value, or nothing."""
    return " ".join(f"--size {name}=64" for name in graph.symbols if name not in sizes)


def require_sizes(case: KernelCase, root: Path) -> None:
    """Raise, with the options to give, if a case leaves a named size without a value."""
    try:
        graph = load_graph(case, root).graph
    except CaseError:
        return  # The run reports it, unless the case expects it.
    entry = next(read_entries(with_listed_sizes(case, root, graph)))
    if "error" not in entry.spec.expect and (missing := missing_sizes(graph, entry.spec.sizes)):
        raise KernelsError(f"{case.locate()}: the graph has named sizes; give them, as in {missing}")
