"""The paths that the harness uses in a project. All are relative to the project's root."""

import os
import re
import zlib
from urllib.parse import quote

SUITES = "suites"
STATE = "build/harness"
REPORTS = "build/reports"
REPORT_PAGE = f"{REPORTS}/index.html"
# Where a file goes that is in the way, and that the harness may not delete.
SET_ASIDE = "build/set-aside"
# The same for a file from outside `build/`, whose copy must survive an `rm -rf build`.
SET_ASIDE_SOURCES = ".set-aside"
# The name of the file in `REPORTS` that `harness merge` reads from each shard.
SHARD_FILE = "shard.json"
COVERAGE = "cov"
LCOV = f"{COVERAGE}/coverage.info"
COBERTURA = f"{COVERAGE}/coverage.xml"
COVERAGE_PAGES = f"{COVERAGE}/coverage_report"
COVERAGE_PAGE = f"{COVERAGE_PAGES}/index.html"
COVERAGE_REPORTS = (LCOV, COBERTURA, COVERAGE_PAGES)
# The harness writes these, so they are not inputs of any task.
OWN_PATHS = (STATE, REPORTS, SET_ASIDE, SET_ASIDE_SOURCES, *COVERAGE_REPORTS)

# What a path in `expect.files` starts with if it lies in the case's temporary directory.
IN_TMPDIR = "$TMPDIR/"

# Matches a character that a generated part of a task id may not have.
INVALID_ID_CHARACTER = re.compile(r"[^A-Za-z0-9_.+-]")

_MAX_NAME_LENGTH = 180
_PLAIN_NAME = re.compile(r"\w[\w.+-]{0,100}", re.ASCII)
_PLAIN_ID = re.compile(f"{_PLAIN_NAME.pattern}(?::{_PLAIN_NAME.pattern})*", re.ASCII)


def id_to_path(case_id: str) -> str:
    """Return a relative path that is unique to a task id: `st:a:b` gives `st/a/b`.

    Any id is safe. Unusual characters and a leading dot are percent-encoded, and a very long part is cut and
    given a checksum.
    """
    if _PLAIN_ID.fullmatch(case_id):
        return case_id.replace(":", "/")
    return "/".join(map(_file_name, case_id.split(":")))


def _file_name(part: str) -> str:
    if _PLAIN_NAME.fullmatch(part):
        return part
    name = quote(part, safe="+", errors="surrogateescape")
    if name.startswith("."):
        name = "%2E" + name[1:]
    if len(name) > _MAX_NAME_LENGTH:
        name = f"{name[:_MAX_NAME_LENGTH]}%{zlib.crc32(name.encode()):08x}"
    return name or "%"


def log_path(case_id: str) -> str:
    """Return the path of a task's log."""
    return f"{STATE}/logs/{id_to_path(case_id)}.log"


def evidence_directory(case_id: str) -> str:
    """Return the path of the directory that holds the files which are published with a task's failure."""
    return f"{STATE}/logs/{id_to_path(case_id)}.files"


def published_path(path: str) -> str:
    """Return where in a directory of reports a log or a piece of evidence is published."""
    return path.removeprefix(f"{STATE}/")


def case_directory(case_id: str) -> str:
    """Return the path of a case's own directory, which is emptied before each run of the case."""
    return f"{STATE}/cases/{id_to_path(case_id)}"


def relative(root: str, path: str | os.PathLike[str]) -> str:
    """Return a path relative to the project's root if it lies inside, and otherwise as it is.

    Keys use this form, so that they do not depend on where the project is. The path is normalised unless it
    has `..`, and links are not resolved.
    """
    text = os.fspath(path)
    if ".." not in text:  # Collapsing `link/..` would name another file.
        text = os.path.normpath(text)
    return "." if text == root else text.removeprefix(root + "/")
