"""Finds the lines that have changed since a Git ref, for --cov-diff.

They are those of one diff, from the commit where HEAD left the ref to the files as they are now. diff-cover
would not do: it joins the diffs of the commits, the index and the working tree, whose line numbers differ.
"""

import ast
import codecs
import os
import re
import subprocess
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from harness.coverage.model import FileCoverage
from harness.coverage.python import parse_source
from harness.errors import HarnessError

# These undo whatever a user's settings would change in the diff. With `>` before each new line, none of the
# files' text can look like a header.
_DIFF = (
    *("diff", "--unified=0", "--inter-hunk-context=0", "--find-renames", "--relative", "--submodule=diff"),
    *("--text", "--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/"),
    "--output-indicator-new=>",
)
_HEADER = re.compile(rb"^\+\+\+ (.*?)\t?$|^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class Changes(NamedTuple):
    """What --cov-diff reports on. A shard's report stores these fields in order."""

    ref: str
    # The numbers of each file's new and changed lines.
    lines: Mapping[str, Collection[int]]
    # The percentage of them that must run.
    fail_under: float | None


def merge_base(root: str, ref: str) -> str:
    """Return the commit where HEAD left `ref`, or raise `HarnessError`."""
    try:
        return _git(root, "merge-base", "--end-of-options", ref, "HEAD").decode().strip()
    except OSError as error:
        raise HarnessError(f"--cov-diff needs git: {error.strerror}. Install it.") from None
    except subprocess.CalledProcessError as error:
        why = error.stderr.decode(errors="replace").strip() or "they have no commit in common"
        raise HarnessError(
            f"--cov-diff cannot compare HEAD with '{ref}': {why}.\n"
            "Name a ref of this repository. A CI job may have to fetch it first, with its history."
        ) from None


def changed_lines(root: str, base: str, files: Mapping[str, FileCoverage]) -> dict[str, list[int]]:
    """Return the lines of `files` that differ from the commit `base`, or that Git does not track yet.

    A change to any line of a Python statement counts for its first, which is the one that coverage.py counts.
    """
    changed: dict[str, set[int]] = {}
    numbers = set[int]()
    for found in _HEADER.finditer(_git(root, *_DIFF, base, "--")):
        if name := found[1]:
            name = codecs.escape_decode(name[1:-1])[0] if name.startswith(b'"') else name
            numbers = changed.setdefault(os.fsdecode(name).removeprefix("b/"), set())
        else:
            numbers.update(range(int(found[2]), int(found[2]) + int(found[3] or 1)))
    untracked = os.fsdecode(_git(root, "ls-files", "-z", "--others", "--exclude-standard")).split("\0")
    changed |= {path: set(files[path].lines) for path in untracked if path in files}
    for path in changed.keys() & files.keys():
        if files[path].source == "coverage.py":
            changed[path].update(list(_first_lines(parse_source(root, path), changed[path])))
    return {path: sorted(own) for path, own in changed.items() if path in files}


def _first_lines(tree: ast.AST, changed: set[int]) -> Iterator[int]:
    """Yield the first line of each statement in which a changed line lies, not counting its body."""
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt):
            header = (getattr(each, "context_expr", each) for each in ast.iter_child_nodes(node))
            ends = [each.end_lineno or 0 for each in header if isinstance(each, ast.expr)]
            end = max(ends, default=0) if hasattr(node, "body") or hasattr(node, "cases") else node.end_lineno
            if not changed.isdisjoint(range(node.lineno, (end or 0) + 1)):
                yield node.lineno


def _git(root: str, *arguments: str) -> bytes:
    environment = os.environ | {"GIT_DIFF_OPTS": "--unified=0"}  # It would overrule the option.
    return subprocess.run(
        ["git", *arguments], cwd=root, env=environment, capture_output=True, check=True
    ).stdout
