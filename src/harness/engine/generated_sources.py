"""Finds the sources that a case wrote for a configured build, so that the case need not declare them."""

from harness.cache.journal import Journal
from harness.engine.keys import Keys
from harness.engine.plan import Plan
from harness.events import Result
from harness.model import Status


def record_generated_sources(plan: Plan, call: Result, journal: Journal, keys: Keys) -> None:
    """Add to each case's recorded outputs the files that it wrote and that this call then read.

    The case then reruns if such a file is lost or altered. If a target failed to build and the case before it
    has no known outputs, that case's pass is dropped.
    """
    read = None
    has_built = {test.name for test in call.tests if test.status == "passed"}
    for target, name in {
        (request.target, name) for request in plan.target_requests[call.case.id] for name in request.waits_for
    }:
        cache_id = plan.tasks[name].cache_id
        if (record := journal.records.get(cache_id)) is None:
            continue
        if new := record.written.keys() - record.outputs.keys():
            if read is None:
                steps = keys.build_state(call.case).steps.values()
                read = {each.path for step in steps for each in step.dependencies if each.kind == "content"}
            if sources := new & read:
                outputs = {**record.outputs, **{path: record.written[path] for path in sources}}
                journal.put(cache_id, record := record._replace(outputs=outputs))
        if call.status is Status.FAILED and target not in has_built and record.key and not record.outputs:
            # The build may have failed because a file that the case wrote is lost. Only a rerun can tell.
            journal.put(
                cache_id, record._replace(key="", note=f"{target}, which waits for it, did not build")
            )
