"""Writes and reads shard.json, in which one shard reports to `harness merge`.

A run with --shard leaves it in `build/reports/`, beside the `logs/` of its failures. It is one JSON object
with the fields of `ShardReport`, and two more:

- `version`: 2.
- `sources`: the digest of each file in `coverage`, which must be the same in the checkout that merges.

`shard` is `[I, N]`. Each of `results` has the fields of `Result` and its `position` in the whole run. Its
`case` is cut down to the fields that reports use, and its `details` are given in full. `coverage` maps a path
to the fields of `FileCoverage`, as a list. Digests of source files leave out the executable bit.

A file that is missing, damaged or of another version is a usage error, since a merge without it would not be
the whole run.
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any, NamedTuple

from harness.cache.report_folder import ReportFolder
from harness.coverage.files import FileCoverage, Function
from harness.deps.file_digests import FileDigests
from harness.errors import HarnessError
from harness.layout import REPORTS, SHARD_FILE, STATE, log_of
from harness.model import Case, InnerTest, Result, Shard, Status
from harness.reports.details import keep_details, load_details
from harness.storage import write_atomically

_VERSION = 2


class ShardReport(NamedTuple):
    """The content of shard.json. The fields' names are its keys."""

    shard: Shard
    # A digest of the plan and the options, which is equal for the shards of one run.
    fingerprint: str
    # From `SourceSnapshot`: Git's hash of the committed files, the digests of all source files, and the
    # digests of those that the shard's results depend on.
    tree: str
    digests: Mapping[str, str]
    used: Mapping[str, str]
    # The number of cases in the whole run.
    cases: int
    # Each result with its position in the whole run.
    results: Sequence[tuple[int, Result]]
    seconds: float
    interrupted: bool
    build_only: bool
    # What followed `--`.
    arguments: Sequence[str]
    # None if no coverage was measured.
    coverage: Mapping[str, FileCoverage] | None
    # None if the threshold does not apply to this run.
    fail_under: float | None
    # Why the shard's coverage could not be collected, or an empty text.
    objection: str


def save_shard_report(root: str, report: ShardReport) -> None:
    """Write shard.json into the project's reports directory."""
    files = FileDigests(root)
    coverage = {path: astuple(file) for path, file in (report.coverage or {}).items()}
    document = report._asdict() | {
        "version": _VERSION,
        "results": [_encode_result(root, position, result) for position, result in report.results],
        "coverage": None if report.coverage is None else coverage,
        "sources": {path: files.state(path).digest.rstrip("x") for path in coverage},
    }
    with ReportFolder(root, REPORTS) as folder:
        folder.write(f"{REPORTS}/{SHARD_FILE}", json.dumps(document).encode())


def _encode_result(root: str, position: int, result: Result) -> dict[str, Any]:
    case = result.case
    names: dict[str, object] = {
        "id": case.id,
        "kind": case.kind,
        "suite": case.suite,
        "xfail": case.xfail,
    }
    names |= {"tests": case.tests, "shard": case.shard}
    details = json.loads(load_details(root, result) or "[]")
    return result._asdict() | {"case": names, "details": details, "coverage": (), "position": position}


class ShardFolder:
    """One shard's reports, as given to `harness merge`. Reading them changes nothing in this checkout.

    `folder` is the reports directory, or a checkout that holds one. Raises `HarnessError` unless it has a
    valid shard.json.
    """

    def __init__(self, folder: str) -> None:
        nested = os.path.join(folder, REPORTS)
        self.folder = (
            nested if not os.path.exists(f"{folder}/{SHARD_FILE}") and os.path.isdir(nested) else folder
        )
        path = os.path.join(self.folder, SHARD_FILE)
        try:
            with open(path, "rb") as file:
                document = json.load(file)
            if (version := document.pop("version")) != _VERSION:
                raise HarnessError(
                    f"{path} has version {version}, and this harness reads {_VERSION}. "
                    "Run the shards and the merge with one version of the harness."
                )
            self.sources: dict[str, str] = dict(document.pop("sources"))
            self.details = {entry["case"]["id"]: entry["details"] for entry in document["results"]}
            self.report = _decode_report(document)
        except OSError as error:
            advice = f"Give the {REPORTS}/ folder of a run with --shard I/N that ended."
            raise HarnessError(f"cannot read {path}: {error.strerror}. {advice}") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise HarnessError(f"{path} is damaged. Fetch it again, or run its shard again.") from None


def import_result(root: str, result: Result, shards: Sequence[ShardFolder]) -> Result:
    """Copy a result's details, and a failure's logs, from its shards to where the reports look for them.

    Return the result with its `details` pointing at the copy.
    """
    if result.status.fails_run and result.log == log_of(result.case.id):
        logs = (Path(each.folder + result.log.removeprefix(STATE)) for each in shards)
        write_atomically(f"{root}/{result.log}", b"".join(log.read_bytes() for log in logs if log.is_file()))
    details = [section for each in shards for section in each.details[result.case.id]]
    return result._replace(details=keep_details(root, f"{result.case.id}:merged", details) if details else "")


def _decode_report(document: dict[str, Any]) -> ShardReport:
    coverage = document["coverage"] and {
        path: _decode_coverage(*row) for path, row in document["coverage"].items()
    }
    results = [(int(entry.pop("position")), _decode_result(entry)) for entry in document["results"]]
    shard = Shard(*map(int, document["shard"]))
    return ShardReport(**document)._replace(
        shard=shard,
        digests=dict(document["digests"]),
        used=dict(document["used"]),
        results=results,
        coverage=coverage,
    )


def _decode_result(entry: dict[str, Any]) -> Result:
    log = entry["log"]
    # `import_result` reads and writes this path, so it may name nothing but a log.
    is_log = log.startswith(f"{STATE}/logs/") and ".." not in log.split("/")
    typed: dict[str, Any] = {
        "case": Case(settings={}, **entry["case"]),
        "status": Status(entry["status"]),
        "tests": tuple(map(InnerTest._make, entry["tests"])),
        "attachments": tuple(map(tuple, entry["attachments"])),
        "log": log if is_log else "",
    }
    return Result(**entry | typed)


def _decode_coverage(
    source: Any, lines: dict[str, Any], branches: dict[str, Any], functions: dict[str, Any]
) -> FileCoverage:
    return FileCoverage(
        source,
        {int(number): int(count) for number, count in lines.items()},
        {int(number): list(map(int, ways)) for number, ways in branches.items()},
        {key: Function(*row) for key, row in functions.items()},
    )
