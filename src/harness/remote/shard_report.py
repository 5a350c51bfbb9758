"""shard.json: all that one shard hands in to `harness merge`."""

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
    shard: Shard
    # Equal for the shards of one run.
    fingerprint: str
    # What it started from, as `origin.Sources` gives it: the commit's files, all sources, and those it used.
    tree: str
    digests: Mapping[str, str]
    used: Mapping[str, str]
    # How many the whole run has.
    cases: int
    # Each with its place in the whole run.
    results: Sequence[tuple[int, Result]]
    seconds: float
    interrupted: bool
    build_only: bool
    # What followed `--`.
    arguments: Sequence[str]
    coverage: Mapping[str, FileCoverage] | None
    fail_under: float | None
    # Why it has no true coverage.
    objection: str


def save_shard_report(root: str, report: ShardReport) -> None:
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
    """One folder that was given to `harness merge`. Reading it changes nothing here."""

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
    """Put the details that these shards have of a result, and a failure's logs, where the reports look."""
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
    # It is read and copied, so it may name nothing but a log.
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
