"""Learns which sources a case wrote for the targets that wait for it, so that it need not list them."""

from harness.cache.journal import Journal
from harness.engine.keys import Keys
from harness.engine.plan import Plan
from harness.model import Result, Status


def record_generated_sources(plan: Plan, call: Result, journal: Journal, keys: Keys) -> None:
    """Make each file that a case wrote, and that the build after it read, an output of that case."""
    read = None
    has_built = {name for name, status in call.tests if status == "passed"}
    for target, name in {
        (request.target, name) for request in plan.target_requests[call.case.id] for name in request.waits_for
    }:
        slot = plan.tasks[name].slot
        if (record := journal.records.get(slot)) is None:
            continue
        if new := record.written.keys() - record.outputs.keys():
            if read is None:
                steps = keys.build_state(call.case).steps.values()
                read = {each.path for step in steps for each in step.dependencies if each.kind == "content"}
            if sources := new & read:
                outputs = {**record.outputs, **{path: record.written[path] for path in sources}}
                journal.put(slot, record := record._replace(outputs=outputs))
        if call.status is Status.FAILED and target not in has_built and record.key and not record.outputs:
            # What it wrote may be lost, and there is no telling.
            journal.put(slot, record._replace(key="", note=f"{target}, which waits for it, did not build"))
