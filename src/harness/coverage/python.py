"""Turns arcs into the coverage of Python files.

coverage.py works out the lines and branches, with the exclusions of the project's own settings for it.
"""

import ast
import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import chdir
from pathlib import Path

import coverage
from coverage.exceptions import ConfigError, NoDataError

from harness.coverage.instrumentation import Arcs
from harness.coverage.model import Coverage, CoverageError, FileCoverage, Function

_Definition = ast.FunctionDef | ast.AsyncFunctionDef


def python_coverage(root: str, sources: Sequence[str], arcs: Arcs) -> Coverage:
    """Return the coverage of `sources`. One that has no arcs counts as not run.

    Raises `CoverageError` if the project's settings for coverage.py are invalid.
    """
    found = Coverage({}, [])
    if not sources:
        return found
    paths = {os.path.join(root, source): arcs.get(source, ()) for source in sources}
    with (
        chdir(root),
        tempfile.NamedTemporaryFile("r", encoding="utf-8") as report,
        warnings.catch_warnings(action="ignore"),
    ):
        analyser, omitted = _make_analyser(found.warnings)
        data = analyser.get_data()
        data.add_arcs({os.path.realpath(path): own for path, own in paths.items()})
        try:
            analyser.lcov_report(list(paths), report.name, ignore_errors=True, omit=omitted)
        except NoDataError:
            pass
        finally:
            data.close(force=True)
        files = _read_lcov(report.read())
    for source in sources:
        file = files.get(os.path.realpath(os.path.join(root, source)))
        try:
            tree = parse_source(root, source)
        except (SyntaxError, ValueError, OSError) as error:
            if arcs.get(source):
                found.warnings.append(
                    f"{source} ran, but is left out, since it cannot be parsed here: {error}"
                )
            continue
        if file:
            file.functions = _functions(tree, file, arcs.get(source, set()))
            found.files[source] = file
    return found


def parse_source(root: str, path: str) -> ast.Module:
    """Return the syntax tree of a Python file, without printing the compiler's warnings about it."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(Path(root, path).read_bytes(), path)


def _make_analyser(problems: list[str]) -> tuple[coverage.Coverage, list[str]]:
    """Return a coverage.py with the exclusions of the working directory's project, and the files to omit.

    Nothing else of the project's settings is taken, since those may change the format or remap the paths.
    """
    try:
        project = coverage.Coverage(data_file=None)
    except ConfigError as error:
        raise CoverageError(f"the project's settings for coverage.py are invalid: {error}") from None
    try:
        project.get_exclude_list()  # This loads the plug-ins, which may add exclusions.
    except Exception as error:
        problems.append(f"The exclusions of coverage.py's plug-ins are not applied: {error}")
    analyser = coverage.Coverage(data_file=None, config_file=False, branch=True)
    for option in ("report:exclude_lines", "report:partial_branches", "report:partial_branches_always"):
        analyser.set_option(option, project.get_option(option))
    return analyser, [*project.config.run_omit, *(project.config.report_omit or ())]


def _read_lcov(text: str) -> dict[str, FileCoverage]:
    """Return the lines and branches in coverage.py's LCOV report, by each file's real path."""
    files: dict[str, FileCoverage] = {}
    file = FileCoverage("coverage.py")
    for line in text.splitlines():
        tag, _, rest = line.partition(":")
        fields = rest.split(",")
        if tag == "SF":
            file = files[os.path.realpath(rest)] = FileCoverage("coverage.py")
        elif tag == "DA":
            file.lines[int(fields[0])] = int(fields[1])
        elif tag == "BRDA":  # The count is a dash if the line never ran.
            file.branches.setdefault(int(fields[0]), []).append(int(fields[-1].replace("-", "0")))
    return files


def _functions(tree: ast.Module, file: FileCoverage, arcs: set[tuple[int, int]]) -> dict[str, Function]:
    """Return the functions that have any line that counts. A second of one name gets its line as a suffix."""
    functions: dict[str, Function] = {}
    for name, node in _definitions(tree):
        end = node.end_lineno or node.lineno
        numbers = set(range(node.body[0].lineno, end + 1))
        for _, inner in _definitions(node):
            numbers -= set(range(max(inner.body[0].lineno, inner.lineno + 1), (inner.end_lineno or 0) + 1))
        lines = {number: file.lines[number] for number in numbers if number in file.lines}
        if node.lineno in lines:
            # Defining `def f(): return 1` runs its line too. Only a call leaves the function's own code
            # object, which an arc names by the negative of its first line.
            first = min(each.lineno for each in (node, *node.decorator_list))
            lines[node.lineno] = int(
                (node.lineno, -first) in arcs or (first > 1 and (-first, node.lineno) in arcs)
            )
        if lines:
            key = f"{name}@{node.lineno}" if name in functions else name
            functions[key] = Function(name, node.lineno, end, max(lines.values()), lines)
    return functions


def _definitions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, _Definition]]:
    """Yield the dotted name and the definition of each function below a node."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Definition):
            yield prefix + child.name, child
        if isinstance(child, _Definition | ast.ClassDef):
            yield from _definitions(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from _definitions(child, prefix)
