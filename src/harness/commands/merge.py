"""`harness merge`: joins the reports of shards, and writes and exits as one run would."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import permutations, product

from harness.cache.lock import project_lock
from harness.commands.conclusion import conclude, problems_of_selection
from harness.commands.failures import FailureLog
from harness.coverage.files import FileCoverage
from harness.deps.file_digests import FileDigests
from harness.errors import HarnessError
from harness.layout import REPORTS
from harness.model import CoverageSummary, Event, Reporter, Result, Status
from harness.remote.shard_report import Delivery, Part, taken_in
from harness.remote.shard_sources import committed_tree
from harness.reports.files import ReportFiles, withdraw_coverage_reports
from harness.reports.terminal import Terminal

# A status that fails the run comes before all of these.
_RANKS = {Status.FLAKY: 1, Status.PASSED: 2, Status.XFAILED: 2, Status.SKIPPED: 3}


def merge(root: str, folders: Sequence[str]) -> int:
    if not folders or any(folder.startswith("-") for folder in folders):
        raise HarnessError(
            f"`harness merge` takes the {REPORTS}/ folder of each shard: harness merge FOLDER..."
        )
    deliveries = sorted(map(Delivery, folders), key=lambda each: each.part.shard)
    _require_one_whole_run(deliveries)
    _require_the_same_sources(deliveries)
    _require_no_hidden_edit(root, deliveries)
    parts = [each.part for each in deliveries]
    interrupted = any(part.interrupted for part in parts)
    with project_lock(root):
        results = [taken_in(root, result, sources) for result, sources in _joined(deliveries)]
        coverage = None
        if any(part.coverage is not None or part.objection for part in parts):
            withdraw_coverage_reports(root)
            coverage = None if interrupted else _coverage(root, deliveries)
        problems = (
            [] if interrupted else problems_of_selection(results, parts[0].arguments, parts[0].build_only)
        )
        conclusion = conclude(results, max(part.seconds for part in parts), coverage, problems, interrupted)
        ids = [result.case.id for result in results]
        with closing(Terminal(root, len(results), False, (), ["--cov"] * bool(coverage))) as terminal:
            reporters: list[Reporter] = [FailureLog(root, ids), ReportFiles(root, ids), terminal]
            events: list[Event] = [*results, conclusion.ended]
            for event, reporter in product(events, reporters):
                reporter(event)
    return conclusion.status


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
        result.case for each in deliveries for _, result in each.part.results if not result.case.is_build
    ]
    counts = Counter(case.id for case in cases)
    if len(counts) != first.part.cases or any(
        counts[case.id] != (count if case.shard else 1) for case in cases
    ):
        raise HarnessError(
            "the shards do not hold each case once. Some `when` held in one and not in another."
        )


def _require_the_same_sources(deliveries: Sequence[Delivery]) -> None:
    for one, other in permutations(deliveries, 2):
        if name := next(_differences(one.part, other.part), ""):
            raise HarnessError(
                f"{one.folder} and {other.folder} ran different sources: they differ in {name}. "
                "Run every shard on one commit, with no edit."
            )


def _differences(one: Part, other: Part) -> Iterator[str]:
    """Yield what the one shard used, and the other did not have. It may lack a file that Git ignores."""
    if one.tree and other.tree and one.tree != other.tree:
        yield "their commits"
    for path, digest in sorted(one.used.items()):
        theirs = other.digests.get(path) or other.used.get(path)
        if theirs != digest and (theirs or path in one.digests):
            yield path


def _require_no_hidden_edit(root: str, deliveries: Sequence[Delivery]) -> None:
    """In a checkout of the shards' commit, the report will be taken to speak of the files that are here."""
    tree, files = committed_tree(root), FileDigests(root)
    for each in (each for each in deliveries if tree and each.part.tree == tree):
        for path in sorted(each.part.used.keys() & each.part.digests.keys()):
            if (here := files.state(path)).stamp and here.digest.rstrip("x") != each.part.used[path]:
                raise HarnessError(
                    f"{each.folder} ran another {path} than is here, on the same commit. "
                    "Commit or undo the edit, or merge in an empty folder."
                )


def _joined(deliveries: Sequence[Delivery]) -> Iterator[tuple[Result, list[Delivery]]]:
    """Yield each task's result, with the shards that it is from. Of a build's verdicts, the worst stands."""
    rows = [(position, each, result) for each in deliveries for position, result in each.part.results]
    rows.sort(key=lambda row: (row[0], _RANKS.get(row[2].status, 0)))
    by_id: dict[str, list[tuple[Delivery, Result]]] = defaultdict(list)
    for _, delivery, result in rows:
        by_id[result.case.id].append((delivery, result))
    for own in by_id.values():
        if own[0][1].case.shard:
            yield _whole([result for _, result in own]), [delivery for delivery, _ in own]
        else:
            yield own[0][1], [own[0][0]]


def _whole(results: Sequence[Result]) -> Result:
    """Return the result of a case from those of its shares of tests, which come worst first."""
    worst, failures = results[0], [each for each in results if each.status.fails_run]
    whole = worst._replace(
        message="\n".join(dict.fromkeys(each.message for each in failures or [worst])),
        cached=not failures and all(each.cached for each in results if each.status is not Status.SKIPPED),
        seconds=sum(each.seconds for each in results),
        # A file's tests keep their order.
        tests=tuple(
            sorted(
                (test for each in results for test in each.tests),
                key=lambda test: test.name.partition("::")[0],
            )
        ),
        is_complete=all(each.is_complete for each in failures),
    )
    if worst.status is Status.SKIPPED and worst.is_complete:
        return whole._replace(status=Status.FAILED, cached=False, message="(no test ran in any shard)")
    return whole._replace(cached=False) if worst.status is Status.SKIPPED else whole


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
