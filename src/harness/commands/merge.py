"""`harness merge`: joins the reports of shards, then writes reports and exits as one whole run would.

It first checks that the shards are all the parts of one run, on the same sources. `remote/shard_report.py`
describes the file that each shard provides.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import permutations, product

from harness.cache.lock import project_lock
from harness.commands.exit_status import judge_run, selection_problems
from harness.commands.failure_log import FailureLog
from harness.commands.run_selection import ci_reporters
from harness.coverage.model import Coverage, FileCoverage
from harness.deps.file_digests import FileDigests
from harness.errors import HarnessError
from harness.events import CoverageSummary, Event, Reporter, Result
from harness.layout import REPORTS
from harness.model import InnerTest, Status
from harness.remote.shard_report import ShardFolder, ShardReport, git_tree_hash, import_result
from harness.reports.files import FileReporter, remove_coverage_reports
from harness.reports.terminal import TerminalReporter

# Orders statuses from worst to best. One that fails the run has rank 0.
_RANKS = {Status.FLAKY: 1, Status.PASSED: 2, Status.XFAILED: 2, Status.SKIPPED: 3}


def merge(root: str, folders: Sequence[str]) -> int:
    """Merge the shards' reports in `folders` into those of `root`, and return the run's exit status."""
    if not folders or any(folder.startswith("-") for folder in folders):
        raise HarnessError(
            f"`harness merge` takes the {REPORTS}/ directory of each shard: harness merge DIR..."
        )
    shards = sorted(map(ShardFolder, folders), key=lambda each: each.report.shard)
    _check_one_whole_run(shards)
    _check_same_sources(shards)
    _check_no_uncommitted_edit(root, shards)
    reports = [each.report for each in shards]
    interrupted = any(report.interrupted for report in reports)
    with project_lock(root):
        results = [import_result(root, result, sources) for result, sources in _join_results(shards)]
        coverage = None
        if any(report.coverage is not None or report.objection for report in reports):
            remove_coverage_reports(root)
            coverage = None if interrupted else _merge_coverage(root, shards)
        problems = (
            [] if interrupted else selection_problems(results, reports[0].arguments, reports[0].build_only)
        )
        run_result = judge_run(
            results, max(report.seconds for report in reports), coverage, problems, interrupted
        )
        ids = [result.case.id for result in results]
        rerun = reports[0].rerun
        with closing(TerminalReporter(root, len(results), False, rerun)) as terminal:
            reporters: list[Reporter] = [FailureLog(root, ids), FileReporter(root, ids, rerun)]
            reporters += [*ci_reporters(root, rerun), terminal]
            events: list[Event] = [*results, run_result.ended]
            for event, reporter in product(events, reporters):
                reporter(event)
    return run_result.status


def _check_one_whole_run(shards: Sequence[ShardFolder]) -> None:
    """Check that the shards belong to one run, that each is given once, and that they hold every case."""
    first, seen = shards[0], dict[int, str]()
    for each in shards:
        shard = each.report.shard
        if shard.total != first.report.shard.total:
            raise HarnessError(
                f"{first.folder} is shard {first.report.shard}, but {each.folder} is {shard}. "
                "Give every shard the same N."
            )
        if each.report.fingerprint != first.report.fingerprint:
            raise HarnessError(
                f"{first.folder} and {each.folder} are not of one run: "
                "compare their manifests, params, selections, --cov, --build-only or runners' arguments."
            )
        if shard.number in seen:
            raise HarnessError(f"shard {shard} is given twice: {seen[shard.number]} and {each.folder}.")
        seen[shard.number] = each.folder
    count = first.report.shard.total
    if len(seen) < count:
        # N may be huge, so only the first few missing shards are listed.
        missing = [
            f"{number}/{count}" for number in range(1, min(count, len(seen) + 10) + 1) if number not in seen
        ]
        listed = ", ".join(missing) + (", ..." if len(missing) + len(seen) < count else "")
        raise HarnessError(f"missing shard: {listed}. Give the {REPORTS}/ directory of every shard.")
    cases = [result.case for each in shards for _, result in each.report.results if not result.case.is_build]
    counts = Counter(case.id for case in cases)
    if len(counts) != first.report.cases or any(
        counts[case.id] != (count if case.shard else 1) for case in cases
    ):
        raise HarnessError(
            "the shards do not hold each case once. Some `when` held in one and not in another."
        )


def _check_same_sources(shards: Sequence[ShardFolder]) -> None:
    """Check that no shard used a source file that another had in a different version."""
    for one, other in permutations(shards, 2):
        if name := next(_differences(one.report, other.report), ""):
            raise HarnessError(
                f"{one.folder} and {other.folder} ran different sources: they differ in {name}. "
                "Run every shard on one commit, with no edit."
            )


def _differences(one: ShardReport, other: ShardReport) -> Iterator[str]:
    """Yield the files that one shard used and the other did not have. It may lack a file that Git ignores."""
    if one.tree and other.tree and one.tree != other.tree:
        yield "their commits"
    for path, digest in sorted(one.used.items()):
        theirs = other.digests.get(path) or other.used.get(path)
        if theirs != digest and (theirs or path in one.digests):
            yield path


def _check_no_uncommitted_edit(root: str, shards: Sequence[ShardFolder]) -> None:
    """Check that the shards used the files that are here, if this is a checkout of their commit.

    A reader will take the merged report to be about these files.
    """
    tree, files = git_tree_hash(root), FileDigests(root)
    for each in (each for each in shards if tree and each.report.tree == tree):
        for path in sorted(each.report.used.keys() & each.report.digests.keys()):
            if (here := files.state(path)).stamp and here.digest.rstrip("x") != each.report.used[path]:
                raise HarnessError(
                    f"{each.folder} ran another {path} than is here, on the same commit. "
                    "Commit or undo the edit, or merge in an empty directory."
                )


def _join_results(shards: Sequence[ShardFolder]) -> Iterator[tuple[Result, list[ShardFolder]]]:
    """Yield each task's result in the order of the whole run, with the shards that it comes from.

    A build may have run in several shards, and its worst result counts.
    """
    rows = [(position, each, result) for each in shards for position, result in each.report.results]
    rows.sort(key=lambda row: (row[0], _RANKS.get(row[2].status, 0)))
    by_id: dict[str, list[tuple[ShardFolder, Result]]] = defaultdict(list)
    for _, shard, result in rows:
        by_id[result.case.id].append((shard, result))
    for own in by_id.values():
        if own[0][1].case.shard:
            yield _join_split_case([result for _, result in own]), [shard for shard, _ in own]
        else:
            yield own[0][1], [own[0][0]]


def _join_split_case(results: Sequence[Result]) -> Result:
    """Return the result of a case whose inner tests were divided among shards. `results` come worst first."""
    worst, failures = results[0], [each for each in results if each.status.fails_run]
    # Every shard reports a file that cannot be collected.
    tests = {test.name: test for each in reversed(results) for test in _tests_of(each)}
    causes = {cause.test: cause for each in results for cause in each.causes}
    whole = worst._replace(
        message="\n".join(dict.fromkeys(each.message for each in failures or [worst])),
        cached=not failures and all(each.cached for each in results if each.status is not Status.SKIPPED),
        seconds=sum(each.seconds for each in results),
        # Sorted by file alone, so that a file's tests keep their order.
        tests=tuple(sorted(tests.values(), key=lambda test: test.name.partition("::")[0])),
        causes=list(causes.values()),
        evidence=list(dict.fromkeys(file for each in results for file in each.evidence)),
        ended_ns=max(each.ended_ns for each in results),
        repeats_failed_inputs=False,
        is_complete=all(each.is_complete for each in failures),
    )
    # One shard may have none of a case's tests, but not all of them.
    if worst.status is Status.SKIPPED and worst.is_complete:
        return whole._replace(status=Status.FAILED, cached=False, message="(no test ran in any shard)")
    return whole._replace(cached=False) if worst.status is Status.SKIPPED else whole


def _tests_of(result: Result) -> Iterator[InnerTest]:
    """Yield a result's inner tests, each marked as cached if the whole result was."""
    return (test._replace(cached=test.cached or result.cached) for test in result.tests)


def _merge_coverage(root: str, shards: Sequence[ShardFolder]) -> CoverageSummary:
    """Add up the shards' coverage, write the coverage reports, and return their summary."""
    from harness.coverage.report import report_coverage

    digests, files = FileDigests(root), dict[str, FileCoverage]()
    for each in shards:
        if each.report.objection:
            return CoverageSummary("", f"shard {each.report.shard}: {each.report.objection}")
        for path, file in each.report.coverage.files.items() if each.report.coverage else ():
            if digests.state(path).digest.rstrip("x") != each.sources.get(path):
                advice = "Merge in a checkout of the commit that every shard ran."
                return CoverageSummary(
                    "", f"{path} is not here as shard {each.report.shard} had it. {advice}"
                )
            # A shard that never ran a file has only an estimate for it, which any measurement replaces.
            if path not in files or files[path].source == "estimate":
                files[path] = file
            elif file.source != "estimate":
                files[path].add(file)
    reports = [each.report for each in shards]
    warnings = [warning for each in reports if each.coverage for warning in each.coverage.warnings]
    if changes := reports[0].changes:
        # A shard knows only the files that it has coverage of, which need not include every header.
        lines: dict[str, set[int]] = defaultdict(set)
        for path, numbers in (
            pair for each in reports if each.changes for pair in each.changes.lines.items()
        ):
            lines[path].update(numbers)
        changes = changes._replace(lines=lines)
    return report_coverage(root, Coverage(files, warnings), reports[0].fail_under, changes)
