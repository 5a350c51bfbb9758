"""Writes and reads shard.json, in which one shard reports to `harness merge`.

A run with --shard leaves it in `build/reports/`, beside the `logs/` of its failures. It is one JSON object
with the fields of `ShardReport`, and two more:

- `version`: 3.
- `sources`: the digest of each file in `coverage`, which must be the same in the checkout that merges.

`shard` is `[I, N]`. Each of `results` has the fields of `Result` and its `position` in the whole run. Its
`case` is cut down to the fields that reports use, and its `details` are given in full. Other tuples and
dataclasses are lists of their fields. Digests of source files leave out the executable bit.

A file that is missing, damaged or of another version is a usage error, since a merge without it would not be
the whole run.
"""

import json
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any, NamedTuple

from harness.cache.inner_results import all_dependencies, load_inner_results
from harness.cache.journal import Journal
from harness.cache.report_directory import ReportDirectory
from harness.coverage.changes import Changes
from harness.coverage.model import Coverage, FileCoverage, Function
from harness.deps.file_digests import FileDigests, stat_stamp
from harness.deps.globs import PatternSet
from harness.engine.keys import Keys
from harness.engine.source_files import source_files
from harness.engine.workspace import Workspace
from harness.errors import HarnessError
from harness.events import Cause, Evidence, RerunCommand, Result
from harness.layout import REPORTS, SHARD_FILE, STATE, log_path, published_path
from harness.manifest.project import Project
from harness.model import Case, Dependency, InnerTest, Shard, Status
from harness.reports.details import load_details, write_details
from harness.storage import write_atomically

_VERSION = 3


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
    rerun: RerunCommand
    # None without --cov, and without --cov-diff.
    coverage: Coverage | None
    changes: Changes | None
    # None if the threshold does not apply to this run.
    fail_under: float | None
    # Why the shard's coverage could not be collected, or an empty text.
    objection: str


def save_shard_report(root: str, report: ShardReport) -> None:
    """Write shard.json into the project's reports directory."""
    files = FileDigests(root)
    coverage = {
        path: astuple(file) for path, file in (report.coverage.files if report.coverage else {}).items()
    }
    document = report._asdict() | {
        "version": _VERSION,
        "results": [_encode_result(root, position, result) for position, result in report.results],
        "coverage": report.coverage and (coverage, report.coverage.warnings),
        "sources": {path: files.state(path).digest.rstrip("x") for path in coverage},
    }
    with ReportDirectory(root, REPORTS) as folder:
        folder.write(f"{REPORTS}/{SHARD_FILE}", json.dumps(document).encode())


def _encode_result(root: str, position: int, result: Result) -> dict[str, Any]:
    case = result.case
    names: dict[str, object] = {
        "id": case.id,
        "kind": case.kind,
        "suite": case.suite,
        "xfail": case.xfail,
    }
    names |= {
        "tests": case.tests,
        "shard": case.shard,
        "target": case.target,
        "coverage_flags": case.coverage_flags,
    }
    manifest, _, line = case.locate().rpartition(":")
    if line.isdecimal():  # Only the place of the task as a whole.
        names["places"] = json.dumps([[[], manifest, int(line), False]])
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
            advice = f"Give the {REPORTS}/ directory of a run with --shard I/N that ended."
            raise HarnessError(f"cannot read {path}: {error.strerror}. {advice}") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise HarnessError(f"{path} is damaged. Fetch it again, or run its shard again.") from None


def import_result(root: str, result: Result, shards: Sequence[ShardFolder]) -> Result:
    """Copy a result's details, and a failure's logs and evidence, to where the reports look for them.

    Return the result with its `details` pointing at the copy.
    """
    logs = (
        [result.log, f"{result.log}.gz"] if result.causes and result.log == log_path(result.case.id) else []
    )
    for path in {*logs, *(each.copy for each in result.evidence if each.copy)}:
        found = [file for each in shards if (file := Path(each.folder, published_path(path))).is_file()]
        # The logs of a case that was split are joined. That is valid for gzip too.
        if found:
            write_atomically(f"{root}/{path}", map(Path.read_bytes, found if path in logs else found[:1]))
    details = [section for each in shards for section in each.details[result.case.id]]
    return result._replace(
        details=write_details(root, f"{result.case.id}:merged", details) if details else ""
    )


def _decode_report(document: dict[str, Any]) -> ShardReport:
    coverage = changes = None
    if document["coverage"]:
        files, warnings = document["coverage"]
        coverage = Coverage({path: _decode_coverage(*row) for path, row in files.items()}, list(warnings))
    if document["changes"]:
        changes = Changes(*document["changes"])
    results = [(int(entry.pop("position")), _decode_result(entry)) for entry in document["results"]]
    shard = Shard(*map(int, document["shard"]))
    return ShardReport(**document)._replace(
        shard=shard,
        digests=dict(document["digests"]),
        used=dict(document["used"]),
        results=results,
        rerun=RerunCommand(*document["rerun"]),
        coverage=coverage,
        changes=changes,
    )


def _decode_result(entry: dict[str, Any]) -> Result:
    evidence = map(Evidence._make, entry["evidence"])
    typed: dict[str, Any] = {
        "case": Case(settings={}, **entry["case"]),
        "status": Status(entry["status"]),
        "tests": tuple(map(InnerTest._make, entry["tests"])),
        "attachments": tuple(map(tuple, entry["attachments"])),
        "log": _among_logs(entry["log"]),
        "causes": list(map(Cause._make, entry["causes"])),
        "evidence": [each._replace(copy=_among_logs(each.copy)) for each in evidence],
    }
    return Result(**entry | typed)


def _among_logs(path: str) -> str:
    """Return a path if it lies among the logs, or else "". `import_result` reads and writes it."""
    return path if path.startswith(f"{STATE}/logs/") and ".." not in path.split("/") else ""


def _decode_coverage(
    source: Any, lines: dict[str, Any], branches: dict[str, Any], functions: dict[str, Any]
) -> FileCoverage:
    return FileCoverage(
        source,
        _decode_counts(lines),
        {int(number): list(map(int, ways)) for number, ways in branches.items()},
        {
            key: Function(name, line, end, calls, _decode_counts(own))
            for key, (name, line, end, calls, own) in functions.items()
        },
    )


def _decode_counts(lines: dict[str, Any]) -> dict[int, int]:
    return {int(number): int(count) for number, count in lines.items()}


def git_tree_hash(root: str) -> str:
    """Return Git's hash of the committed files, or an empty text outside a Git repository."""
    return "".join(_git(root, "rev-parse", "--verify", "HEAD^{tree}")).strip()


class SourceSnapshot:
    """The project's source files as they were before a shard ran anything.

    With it, `harness merge` can reject shards that ran different sources.
    """

    def __init__(self, workspace: Workspace, project: Project) -> None:
        self._workspace, root = workspace, workspace.root
        self.tree = git_tree_hash(root)
        listed = _git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        ignored = PatternSet(paths=[path.rstrip("/") for path in listed])
        paths = [path for path in source_files(root, project) if not path.startswith("build/")]
        self._stamps = {path: stat_stamp(workspace.files.absolute(path)) for path in paths}
        # The digest of each source file that Git does not ignore.
        self.digests = {path: self._digest(path) for path in paths if not ignored.covers(path)}

    def used_digests(self, results: Iterable[Result], keys: Keys, journal: Journal) -> dict[str, str]:
        """Return the digests of the source files that these results depend on.

        Files that a task has made or changed are left out. If a task's inputs are unknown, every file that
        Git tracks counts as used.
        """
        found, patterns, has_unknown_inputs = set[Dependency](), dict[str, Iterable[str]](), False
        for case in (result.case for result in results if result.status is not Status.SKIPPED):
            if record := journal.records.get(case.cache_id):
                key, root = keys.compute(case), self._workspace.root
                inner_results = record.inner_results_id and load_inner_results(
                    root, case.cache_id, record.key or record.invalidated_key, record.inner_results_id
                )
                found |= all_dependencies((inner_results or {}).values())
                found.update(self._workspace.dependencies.unpack(record.dependencies))
                patterns |= {each.pattern: each.files for each in key.snapshots.values()}
                has_unknown_inputs |= bool(key.always_run_reason) and not key.is_observed
        used = {each.path for each in found if each.kind == "content"}.union(*patterns.values())
        if has_unknown_inputs:
            used.update(_git(self._workspace.root, "ls-files", "-z"))
        used -= {each.path for each in found if each.kind == "product"}
        return {
            path: self._digest(path)
            for path in used & self._stamps.keys()
            if stat_stamp(self._workspace.files.absolute(path)) == self._stamps[path]
        }

    def _digest(self, path: str) -> str:
        return self._workspace.files.state(path).digest.rstrip("x")


def _git(root: str, *arguments: str) -> list[str]:
    """Run Git and return its output, split at NULs. The list is empty if Git is missing or fails."""
    with suppress(OSError, subprocess.CalledProcessError):
        output = subprocess.check_output(["git", *arguments], cwd=root, stderr=subprocess.DEVNULL)
        return list(filter(None, os.fsdecode(output).split("\0")))
    return []
