"""Makes the journal record of a task that has run, and so decides whether its pass is cached."""

from harness.cache.journal import Record
from harness.deps.fingerprints import CHANGED_DURING_RUN, reason_not_to_cache
from harness.engine.attempts import SIGNALS_INTERRUPT_CALLS, Attempt
from harness.engine.keys import Keys
from harness.engine.options import Options
from harness.engine.up_to_date import PendingTask
from harness.engine.workspace import Workspace
from harness.events import Result
from harness.model import Dependency, Status


def make_record(
    workspace: Workspace, keys: Keys, options: Options, task: PendingTask, attempt: Attempt, result: Result
) -> Record:
    """Return the journal record for a task that has run.

    Only a pass that may be reused gets a `key`. Any other record says in `note` why it has none. If this run
    says nothing new, as when it was skipped or cut off, the task's old record itself is returned.
    """
    case, key = task.case, task.key
    is_unrecorded = result.status is Status.PASSED and not options.stores_verdicts and not case.is_build
    if is_unrecorded or result.status in (Status.NOT_RUN, Status.SKIPPED):
        return task.record
    dependencies = _dependencies(workspace, task, attempt, result)
    # Even a record that cannot be reused keeps these, since a cluster and a shared cache check them.
    record = Record(dependencies=workspace.dependencies.pack(dependencies))
    if result.status is not Status.PASSED:
        return record._replace(note=f"its last verdict was {result.status}", invalidated_key=key.digest)
    if case.id in keys.source_generators:
        states = {path: workspace.files.state(path) for path in attempt.written}
        record = record._replace(written={path: own.digest for path, own in states.items() if own.stamp})
    note = (
        f"{attempt.changed_input} {CHANGED_DURING_RUN}"
        if attempt.changed_input
        else reason_not_to_cache(dependencies)
    )
    if not note and case.tests:
        note = "only some of its tests last ran"
    if note or key.always_run_reason:
        unobservable_key = key.digest if note.endswith(SIGNALS_INTERRUPT_CALLS) else ""
        return record._replace(
            note=note or "it was not remembered when it last ran", unobservable_key=unobservable_key
        )
    # Keep the file lists, so that `harness why` can later name the very file that changed.
    for snapshot in key.snapshots.values():
        workspace.snapshots.save_listing(snapshot)
    return record._replace(
        key=key.digest,
        parts=keys.detailed_parts(case, key),
        outputs={
            pattern: workspace.snapshots.take(pattern).digest for pattern in _output_patterns(workspace, task)
        },
        epoch=attempt.epoch,
        targets=case.settings.get("targets", ()) if case.is_configured else (),
        tests=result.tests,
        part=case.test_subset,
    )


def _dependencies(
    workspace: Workspace, task: PendingTask, attempt: Attempt, result: Result
) -> list[Dependency]:
    """Return the dependencies to keep in the record, beyond those that the key covers."""
    # What an unobserved build read is unknown, so it depends only on its products staying as they are.
    if task.case.is_configured and not task.key.is_observed:
        from harness.builds.state import load_state, product_dependencies
        from harness.builds.systems.registry import build_system_for

        products = product_dependencies(load_state(workspace.root, task.case).products())
        return [each for each in products if not build_system_for(task.case.kind).is_internal(each.path)]
    if result.cached and not task.case.is_build:  # The files behind a reused result were not read again.
        return [*workspace.dependencies.unpack(task.record.dependencies), *attempt.dependencies]
    return attempt.dependencies


def _output_patterns(workspace: Workspace, task: PendingTask) -> list[str]:
    """Return the task's declared outputs or else its generated sources, and under --cov its .gcno files."""
    case = task.case
    outputs = list(case.outputs) or [
        path for path in task.record.outputs if workspace.snapshots.take(path).files
    ]
    if workspace.coverage_collector and case.is_build and case.outputs and not case.is_configured:
        outputs += workspace.coverage_collector.gcno_files(case)
    return outputs
