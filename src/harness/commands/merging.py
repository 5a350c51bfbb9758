"""`harness merge`: joins the reports of shards, and writes and exits as one run would."""

from collections.abc import Sequence
from contextlib import closing
from itertools import product

from harness.cache.files import FileDigests
from harness.cache.lock import project_lock
from harness.commands.choosing import save_failures
from harness.commands.exits import INTERRUPTED
from harness.commands.running import exit_status
from harness.coverage.files import FileCoverage
from harness.errors import HarnessError
from harness.layout import REPORTS
from harness.model import CoverageSummary, Ended, Event, Reporter, Result, Status
from harness.reports.files import ReportFiles, remove_coverage_reports
from harness.reports.shards import Delivery
from harness.reports.terminal import Terminal


def merge(root: str, folders: Sequence[str]) -> int:
    if not folders or any(folder.startswith("-") for folder in folders):
        raise HarnessError(
            f"`harness merge` takes the {REPORTS}/ folder of each shard: harness merge FOLDER..."
        )
    deliveries = sorted(map(Delivery, folders), key=lambda each: each.part.shard)
    _require_one_whole_run(deliveries)
    _require_the_same_sources(deliveries)
    parts = [each.part for each in deliveries]
    interrupted = any(part.interrupted for part in parts)
    with project_lock(root):
        results = [delivery.taken_in(root, result) for delivery, result in _joined(deliveries)]
        coverage = None
        if any(part.coverage is not None or part.objection for part in parts):
            remove_coverage_reports(root)
            coverage = None if interrupted else _coverage(root, deliveries)
        with closing(Terminal(root, len(results), False, (), ["--cov"] * bool(coverage))) as terminal:
            reporters: list[Reporter] = [ReportFiles(root, (result.case.id for result in results)), terminal]
            events: list[Event] = [*results, Ended(max(part.seconds for part in parts), coverage)]
            for event, reporter in product(events, reporters):
                reporter(event)
        save_failures(root, (result.case.id for result in results if result.status.fails_run))
    return INTERRUPTED if interrupted else exit_status(results, coverage, parts[0].build_only)


def _require_one_whole_run(deliveries: Sequence[Delivery]) -> None:
    first, seen = deliveries[0], dict[int, str]()
    for each in deliveries:
        shard = each.part.shard
        if shard.of != first.part.shard.of:
            raise HarnessError(
                f"{first.folder} is shard {first.part.shard}, but {each.folder} is {shard}. "
                "Give every shard the same N."
            )
        if each.part.fingerprint != first.part.fingerprint:
            raise HarnessError(
                f"{first.folder} and {each.folder} are not of one run: "
                "compare their manifests, params, selections, --cov, --build-only or runners' arguments."
            )
        if shard.number in seen:
            raise HarnessError(f"shard {shard} is given twice: {seen[shard.number]} and {each.folder}.")
        seen[shard.number] = each.folder
    count = first.part.shard.of
    if len(seen) < count:
        missing = [
            f"{number}/{count}" for number in range(1, min(count, len(seen) + 10) + 1) if number not in seen
        ]
        listed = ", ".join(missing) + ", ..." * (len(missing) + len(seen) < count)
        raise HarnessError(f"missing shard: {listed}. Give the {REPORTS}/ folder of every shard.")
    cases = [
        result.case.id for each in deliveries for _, result in each.part.results if not result.case.is_build
    ]
    if not len(cases) == len(set(cases)) == first.part.cases:
        raise HarnessError(
            "the shards do not hold each case once. Some `when` held in one and not in another."
        )


def _require_the_same_sources(deliveries: Sequence[Delivery]) -> None:
    firsts: dict[str, tuple[str, str]] = {}
    for each in deliveries:
        tree = {"their commits": each.part.tree} if each.part.tree else {}
        for name, digest in {**each.part.inputs, **tree}.items():
            known, folder = firsts.setdefault(name, (digest, each.folder))
            if digest != known:
                raise HarnessError(
                    f"{folder} and {each.folder} ran different sources: they differ in {name}. "
                    "Run every shard on one commit."
                )


def _joined(deliveries: Sequence[Delivery]) -> list[tuple[Delivery, Result]]:
    """Several shards may have done one build. The worst of its verdicts stands."""
    rows = [(position, each, result) for each in deliveries for position, result in each.part.results]
    rows.sort(key=lambda row: (row[0], not row[2].status.fails_run, row[2].status is Status.SKIPPED))
    worst: dict[str, tuple[Delivery, Result]] = {}
    for _, delivery, result in rows:
        worst.setdefault(result.case.id, (delivery, result))
    return list(worst.values())


def _coverage(root: str, deliveries: Sequence[Delivery]) -> CoverageSummary:
    from harness.coverage.report import report

    digests, files = FileDigests(root), dict[str, FileCoverage]()
    for each in deliveries:
        if each.part.objection:
            return CoverageSummary("", f"shard {each.part.shard}: {each.part.objection}")
        for path, file in (each.part.coverage or {}).items():
            if digests.state(path).digest.rstrip("x") != each.sources.get(path):
                advice = "Merge in a checkout of the commit that every shard ran."
                return CoverageSummary("", f"{path} is not here as shard {each.part.shard} had it. {advice}")
            if path not in files or files[path].source == "estimate":
                files[path] = file
            elif file.source != "estimate":
                files[path].add(file)
    return report(root, files, deliveries[0].part.fail_under)
