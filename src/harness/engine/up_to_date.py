"""Decides whether a task has to run, and says why.

A task need not run if it is skipped, if it is blocked, or if the journal has a pass of it that is still
valid. A pass is valid while its key, its outputs and all its observed dependencies are unchanged.
"""

from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from harness.cache.ignored_tasks import load_ignored
from harness.cache.journal import Journal, Record
from harness.deps.check import DependencyCheck
from harness.deps.file_digests import MISSING
from harness.deps.fingerprints import HOME
from harness.deps.snapshots import Snapshots
from harness.engine.build_calls import with_targets
from harness.engine.keys import Key, Keys
from harness.engine.options import Options
from harness.engine.plan import Plan
from harness.engine.workspace import Workspace
from harness.events import Result
from harness.layout import log_path
from harness.model import Case, InnerTest, Status

_MAX_REASONS = 3
# How to word a change to a part of the key, by the first word of its label.
_PHRASES = {
    "file": "{} changed",
    "code": "the kind's code changed",
    "harness": "the harness changed",
    "tool": "the tool {} changed",
    "variable": "the variable {} changed",
    "package": "the package {} changed",
    "need": "what goes into {} changed",
    "coverage": "what coverage measures changed",
    "platform": "the platform changed",
    "folder": "the project has moved",
    "setting": "the setting '{}' changed",
}


class PendingTask(NamedTuple):
    """A task that has to run, with the reason and its last record."""

    case: Case
    key: Key
    reason: str
    record: Record
    # Other tasks rely on its side effects, so no stage or inner result of an earlier pass may be reused.
    must_run_whole: bool = False


class UpToDateCheck:
    """Checks the tasks of one plan against the journal."""

    def __init__(self, workspace: Workspace, plan: Plan, journal: Journal, options: Options) -> None:
        self.keys = Keys(workspace, plan)
        self._workspace = workspace
        self._coverage_collector = workspace.coverage_collector
        self._kinds = workspace.kinds
        self._plan = plan
        self._journal = journal
        self._options = options
        self._ignored = frozenset() if options.no_skips else load_ignored(workspace.root)
        # Under --update, the cases whose goldens another case may change.
        self.golden_sharers: Container[str] = ()

    def check(
        self, case: Case, results: Mapping[str, Result], is_needed: bool = False
    ) -> Result | PendingTask:
        """Return a task's result if it is known without running the task, or else a `PendingTask`.

        `results` holds those of its prerequisites. `is_needed` says that a task which depends on this one may
        have to run.
        """
        if result := self._skip_or_block(case, results):
            return result
        # A call of a configured build leaves out the targets whose cases did not pass.
        if case.id in self._plan.target_requests:
            target_requests = [
                request
                for request in self._plan.target_requests[case.id]
                if all(_has_passed(results.get(name)) for name in request.waits_for)
            ]
            if not target_requests:
                return Result(case, Status.SKIPPED, "no case that its targets wait for has passed")
            case = with_targets(case, target_requests)
        if lacking := self._kinds.requirements(case).lacking:
            return Result(case, Status.BLOCKED, lacking)
        key = self.keys.compute(case)
        if key.missing_tools:
            name = key.missing_tools[0]
            where = "or is not executable" if "/" in name else "on PATH"
            return Result(case, Status.BLOCKED, f"the program '{name}' was not found {where}. Install it.")
        record = self._journal.records.get(case.cache_id)
        if self._options.force:
            reason = "--force was given"
        elif self._options.repeat is not None and not case.is_build:
            reason = "--repeat was given"
        elif self._options.arguments and not case.is_build:
            reason = "arguments were given after --"
        elif case.tests:
            reason = "some of its tests were asked for"
        else:
            reason = reason_to_run(case, key, record, self.keys, self._workspace)
        if (
            not reason
            and record
            and self._coverage_collector
            and not self._coverage_collector.is_intact(record.coverage)
        ):
            reason = "its coverage is lost"
        # A pass from another checkout that brought no outputs has had none of its side effects here.
        must_run_whole = is_needed and record is not None and record.is_verdict_only
        if not reason and must_run_whole:
            reason = "it passed in another checkout, and a case here needs whatever it does"
        if case.id in self.golden_sharers:
            reason, must_run_whole = (
                reason or "--update was given, and it shares a file with another case",
                True,
            )
        if reason or record is None:
            record = record or Record("it has not run to its end before")
            return PendingTask(case, key, reason, record, must_run_whole)
        tests = tuple(map(InnerTest._make, record.tests)) if record.tests else ()
        return Result(
            case,
            Status.PASSED,
            cached=True,
            seconds=record.seconds,
            log=log_path(case.id),
            tests=tests,
            details=record.details,
            coverage=record.coverage,
        )

    def _skip_or_block(self, case: Case, results: Mapping[str, Result]) -> Result | None:
        """Return the result of a task that cannot run, because of its own conditions or a dependency."""
        if case.skip:
            return Result(case, Status.SKIPPED, case.skip)
        if case.id in self._ignored:
            return Result(
                case, Status.SKIPPED, "it was marked with `doit ignore`, which `doit forget` undoes"
            )
        if missing := self._plan.unmet.get(case.id):
            if self._options.no_skips:
                return Result(case, Status.FAILED, f"({missing} does not exist, and --no-skips was given)")
            return Result(case, Status.SKIPPED, f"{missing} does not exist")
        if not self._plan.needs[case.id]:
            return None
        needs = [results[need] for need in self._plan.needs[case.id] if need in results]
        # A call that failed may still have built this task's targets. Calls are sorted last: one that was
        # skipped only follows from a case that failed, and that case is the better one to name.
        needs = sorted(
            (need for need in needs if not self._was_built(case, need)),
            key=lambda need: need.case.is_configured,
        )
        for need in needs:
            if need.status in (Status.BLOCKED, Status.NOT_RUN):
                return Result(case, need.status, need.message, log=need.log)
            if need.status in (Status.FAILED, Status.CRASHED, Status.TIMEOUT):
                return Result(
                    case, Status.BLOCKED, f"{need.case.id} failed{_first_error(need)}", log=need.log
                )
        for need in needs:
            if need.status in (Status.SKIPPED, Status.XFAILED):
                why = need.message if need.status is Status.SKIPPED else need.case.xfail
                return Result(case, Status.SKIPPED, f"it needs {need.case.id}, which is {need.status}: {why}")
        return None

    def _was_built(self, case: Case, call: Result) -> bool:
        """Return whether `call` is a call of a configured build that built all the targets of this task."""
        if not call.case.is_configured:
            return False
        built = {test.name for test in call.tests if test.status == "passed"}
        return built.issuperset(self._plan.targets(case, call.case))


def _first_error(need: Result) -> str:
    """Return a failed build's first compiler error, so that a blocked case says why wherever it is shown."""
    lines = f"{need.message}\n{need.excerpt}".splitlines() if need.case.is_build else []
    return next((f": {line.strip()}" for line in lines if "error:" in line), "")


def _has_passed(result: Result | None) -> bool:
    """Return whether a task passed, or has no result, as in a dry run if it would run."""
    return result is None or result.status in (Status.PASSED, Status.FLAKY, Status.XPASSED)


def reason_to_run(case: Case, key: Key, record: Record | None, keys: Keys, workspace: Workspace) -> str:
    """Return why a task must run, in words, or an empty text if its record is a valid pass."""
    snapshots = workspace.snapshots
    if key.always_run_reason:
        return f"{key.always_run_reason}, so it always runs"
    if record is None:
        return "it has not run before"
    if not record.key:
        return record.note
    reasons: list[str] = []
    if record.key != key.digest:
        reasons += _changed_parts(record.parts, keys.detailed_parts(case, key), key, snapshots)
        reasons = reasons or ["its key changed"]
    if case.is_configured and (others := set(case.settings.get("targets", ())).difference(record.targets)):
        reasons.append(f"it was not asked for {min(others)} when it last ran")
    if record.part != case.test_subset:
        reasons.append(f"it last ran {record.part or 'all its tests'}")
    for pattern, digest in record.outputs.items():
        if (now := snapshots.recent(pattern).digest) != digest:
            reasons.append(f"its output {pattern} {'is missing' if now == MISSING else 'was altered'}")
    if record.dependencies and (changes := changed_dependencies(key, record, workspace)):
        reasons += _most_relevant_first(changes)
    if record.inner_results_id:
        reasons += _most_relevant_first(_changed_inner_results(case, key, record, workspace))
    if not reasons:
        return ""
    named = list(dict.fromkeys(reasons))
    if len(named) > _MAX_REASONS:
        named[_MAX_REASONS:] = [f"and {len(named) - _MAX_REASONS} more"]
    return ", ".join(named)


def changed_dependencies(key: Key, record: Record, workspace: Workspace) -> list[str]:
    """Describe each of a record's observed dependencies that has changed."""
    return workspace.dependencies.changes(record.dependencies, workspace.dependency_check(key.environment))


def repeats_failed_inputs(task: PendingTask, workspace: Workspace) -> bool:
    """Return whether a task failed when it last ran, and nothing that it is known to depend on has changed.

    If it passes now, it is flaky. What cannot be checked, such as a server, is taken to be the same.
    """
    case, key, record = task.case, task.key, task.record
    is_known = key.is_observed or not key.always_run_reason
    if not (is_known and record.invalidated_key == key.digest and record.seconds):
        return False
    dependencies = set(workspace.dependencies.unpack(record.dependencies))
    if record.inner_results_id:
        from harness.cache.inner_results import all_dependencies, load_inner_results

        inner = load_inner_results(workspace.root, case.cache_id, key.digest, record.inner_results_id)
        failed = (each for each in (inner or {}).values() if each.rerun_reason and each.value is None)
        if inner is None or not all(each.dependencies or each.shared for each in failed):
            return False
        dependencies |= all_dependencies(inner.values())
    checkable = [each for each in dependencies if each.kind != "always"]
    check = DependencyCheck(workspace.files, key.environment)
    return bool(checkable or not key.is_observed) and not any(check.changes(checkable))


def _most_relevant_first(changes: list[str]) -> list[str]:
    """Sort changes with the project's own files first, and drop those that only repeat one through HOME."""
    plain = [change for change in changes if not change.startswith(HOME)]
    said = {change.rpartition("/")[2] for change in plain}
    through_home = [each for each in changes if each.startswith(HOME) and each.rpartition("/")[2] not in said]
    return sorted(plain, key=lambda change: (change.startswith("/"), change)) + through_home


def _changed_inner_results(case: Case, key: Key, record: Record, workspace: Workspace) -> list[str]:
    """Return the reasons why any of a case's inner results is stale."""
    from harness.cache.inner_results import load_inner_results, stale_reasons

    inner_results = load_inner_results(workspace.root, case.cache_id, record.key, record.inner_results_id)
    if inner_results is None:
        return ["the record of what it read is lost"]
    check = workspace.dependency_check(key.environment)
    return list({reason for inner in inner_results.values() for reason in stale_reasons(inner, check)})


def _changed_parts(
    old: Mapping[str, str], new: Mapping[str, str], key: Key, snapshots: Snapshots
) -> Iterator[str]:
    """Describe each part that differs between two keys, naming the very file where that is known."""
    changed = [label for label in {**new, **old} if old.get(label) != new.get(label)]
    # A part that came or went follows from a changed setting, which is the better thing to name.
    for label in sorted(changed, key=lambda label: label not in old or label not in new):
        category, _, name = label.partition(" ")
        if category in ("file", "code") and label in old and label in new:
            yield from snapshots.differences(old[label], key.snapshots[label])
        elif category not in ("file", "tool") or (label in old and label in new):
            yield _PHRASES[category].format(name)
