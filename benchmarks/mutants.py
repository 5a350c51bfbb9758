"""Lists every small fault that can be planted in the source, mechanically, and draws from them by seed."""

import ast
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_BACKENDS = "kernels/backends/*/compiler"
# The files of each area, as globs. A file belongs to the first area that matches it.
AREAS = {
    "compiler": {
        "code generation": ["kernels/codegen/*.py", f"{_BACKENDS}/printer.py"],
        "tiling": ["kernels/tiling/*.py", f"{_BACKENDS}/tiler.py", f"{_BACKENDS}/cost_model.py"],
        "scheduling": ["kernels/schedule/**/*.py", f"{_BACKENDS}/*.py"],
        "fusion": ["kernels/optimizer/**/*.py"],
        "the ops' C": ["kernels/codegen/ops/*.c"],
    },
    "harness": {
        "manifests": ["src/harness/manifest/*.py"],
        "dependencies and the cache": ["src/harness/deps/*.py", "src/harness/cache/*.py"],
        "builds and kinds": ["src/harness/builds/**/*.py", "src/harness/kinds/**/*.py"],
        "the engine and commands": [
            f"src/harness/{name}/**/*.py" for name in ("engine", "remote", "commands")
        ],
        "reports and checks": [f"src/harness/{name}/*.py" for name in ("reports", "coverage", "expect")],
    },
}
# Mutants run with no sandbox, so none is planted in a file that deletes or moves files, or signals processes.
_DESTRUCTIVE = re.compile(rb"\b(kill|killpg|unlink|rmdir|rmtree|remove_tree|os\.rename|os\.replace)\(")

_SWAPS = {
    "<": "<=",
    "<=": "<",
    ">": ">=",
    ">=": ">",
    "==": "!=",
    "!=": "==",
    "+": "-",
    "-": "+",
    "*": "+",
    "/": "*",
    "//": "*",
    "%": "//",
    "<<": ">>",
    ">>": "<<",
    "&": "|",
    "|": "&",
    "^": "|",
    "&&": "||",
    "||": "&&",
    "and": "or",
    "or": "and",
    "in": "not in",
    "not in": "in",
    "is": "is not",
    "is not": "is",
}
_NAMES = {"min": "max", "max": "min", "any": "all", "all": "any", "least": "greatest", "greatest": "least"}
_C_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_C_SITE = re.compile(r"(?<= )(?:<<|>>|[<>=!]=|&&|\|\||[-+*/<>&|^])(?= )|(?<![\w.+-])[0-9]+(?![\w.])")


@dataclass(frozen=True)
class Mutant:
    """The bytes from `start` to `end` of a file become `new`."""

    area: str
    path: str
    start: int
    end: int
    new: str

    def applied(self, source: bytes) -> bytes:
        return source[: self.start] + self.new.encode() + source[self.end :]

    def describe(self, source: bytes) -> str:
        number = source.count(b"\n", 0, self.start)
        line = self.applied(source).decode().splitlines()[number].strip()
        old = source[self.start : self.end].decode()
        return f"{self.path}:{number + 1}: `{old}` became `{self.new}` in: {line}"


Site = tuple[int, int, str]


def drawn(root: Path, part: str, seed: int, count: int) -> list[Mutant]:
    """Draw faults for the `compiler` or the `harness`. A longer list extends a shorter.

    The areas take turns, and within one every site is as likely.
    """
    pools, taken = [], set()
    for area, patterns in AREAS[part].items():
        paths = sorted({path for pattern in patterns for path in root.glob(pattern)} - taken)
        taken.update(paths)
        safe = [path for path in paths if not _DESTRUCTIVE.search(path.read_bytes())]
        pool = [Mutant(area, str(path.relative_to(root)), *site) for path in safe for site in _sites(path)]
        random.Random(f"{seed} {area}").shuffle(pool)
        pools.append(pool)
    return [mutant for turn in zip(*pools, strict=False) for mutant in turn][:count]


def _sites(path: Path) -> Iterator[Site]:
    source = path.read_bytes()
    if path.suffix == ".py":
        yield from _PythonSites(source).of(ast.parse(source))
        return
    code = _C_COMMENT.sub(lambda comment: " " * len(comment[0]), source.decode("latin-1"))
    for match in _C_SITE.finditer(code):
        yield *match.span(), _SWAPS.get(match[0]) or str(int(match[0]) + 1)


class _PythonSites:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.starts = [0, 0, *(match.end() for match in re.finditer(b"\n", source))]

    def span(self, node: ast.AST) -> tuple[int, int]:
        return self.starts[node.lineno] + node.col_offset, self.starts[node.end_lineno] + node.end_col_offset

    def of(self, node: ast.AST) -> Iterator[Site]:
        """Types, decorators, assertions and the words of errors compute nothing, so they are left alone."""
        if isinstance(node, ast.Raise | ast.Assert):
            return
        if isinstance(node, ast.JoinedStr):
            yield from self.in_generated_c(node)
            return
        yield from self.own(node)
        for name, field in ast.iter_fields(node):
            if name not in ("annotation", "returns", "decorator_list"):
                for child in field if isinstance(field, list) else [field]:
                    yield from self.of(child) if isinstance(child, ast.AST) else ()

    def own(self, node: ast.AST) -> Iterator[Site]:
        match node:
            case (
                ast.BinOp(left, _, right)
                | ast.Compare(left, _, [right, *_])
                | ast.BoolOp(_, [left, right, *_])
            ):
                start, end = self.span(left)[1], self.span(right)[0]
                between = self.source[start:end].decode()
                if (word := between.strip("() \n")) in _SWAPS:
                    start += between.index(word)
                    yield start, start + len(word), _SWAPS[word]
            case ast.UnaryOp(ast.Not()):
                yield self.span(node)[0], self.span(node)[0] + len("not"), "not not"
            case ast.Constant(bool() as truth):
                yield *self.span(node), str(not truth)
            case ast.Constant(int() as number):
                yield *self.span(node), str(number + 1)
            case ast.Call(ast.Name(name) as function) if name in _NAMES:
                yield *self.span(function), _NAMES[name]

    def in_generated_c(self, node: ast.JoinedStr) -> Iterator[Site]:
        start, end = self.span(node)
        for match in re.finditer(rb"(?<= )(?:[<>]=?|[-+*])(?= )", self.source[start:end]):
            yield start + match.start(), start + match.end(), _SWAPS[match[0].decode()]
