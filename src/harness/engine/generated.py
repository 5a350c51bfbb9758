"""Learns which sources a case wrote for the targets that wait for it, so that it need not list them."""

import os
from collections import defaultdict

from harness.cache.journal import Journal
from harness.cache.snapshots import Snapshots
from harness.engine.plan import Plan
from harness.kinds.cmake.ledger import load_ledger
from harness.model import Case


def note_generated(plan: Plan, call: Case, journal: Journal, snapshots: Snapshots) -> None:
    """A target's source that changed while a case that it waits for ran becomes an output of that case."""
    folder, records = call.settings["build"], journal.records
    orders = (order for order in plan.orders[call.id] if order.target in call.settings["targets"])
    waits = [(order.target, plan.tasks[name].slot) for order in orders for name in order.waits_for]
    built = load_ledger(os.path.join(snapshots.files.root, folder)).targets if waits else {}
    writers: dict[str, set[str]] = defaultdict(set)
    for target, slot in waits:
        record = records.get(slot)
        if record and record.key and target in built:
            start, end = record.ran
            for path, state in built[target].sources.items():
                if start <= state.stamp[0] <= end:
                    writers[path].add(slot)
        elif record and record.key and not record.outputs:
            # What it wrote may be lost, and there is no telling.
            journal.put(slot, record._replace(key="", note=f"{target}, which waits for it, did not build"))
    for path, slots in writers.items():
        # Only what is surely one case's own is removed before that case runs again.
        made = [path] if len(slots) == 1 and path.startswith(f"{folder}/") else []
        for slot in slots:
            record = records[slot]
            if path not in record.outputs or not {*record.made}.issuperset(made):
                outputs = {**record.outputs, path: snapshots.take(path).digest}
                journal.put(slot, record._replace(outputs=outputs, made=sorted({*record.made, *made})))
