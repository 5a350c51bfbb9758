"""Learns which sources a case wrote for the targets that wait for it, so that it need not list them."""

import os
from collections.abc import Iterable

from harness.cache.journal import Journal
from harness.cache.snapshots import Snapshots
from harness.engine.plan import Plan
from harness.kinds.cmake.ledger import load_ledger
from harness.model import Result


def note_generated(plan: Plan, call: Result, journal: Journal, snapshots: Snapshots) -> None:
    """A target's source that changed while a case that it waits for ran becomes an output of that case."""
    orders = [order for order in plan.orders[call.case.id] if order.waits_for]
    if not orders:
        return
    targets = load_ledger(os.path.join(snapshots.files.root, call.case.settings["build"])).targets
    for order, name in [(each, case) for each in orders for case in each.waits_for]:
        slot = plan.tasks[name].slot
        record = journal.records.get(slot)
        if not record or not record.key or order.target not in call.case.settings["targets"]:
            continue
        if order.target in targets:
            start, end = record.ran
            written = (
                path
                for path, state in targets[order.target].sources.items()
                if start <= state.stamp[0] <= end
            )
            if new := _digests((path for path in written if path not in record.outputs), snapshots):
                journal.put(slot, record._replace(outputs={**record.outputs, **new}))
        elif not record.outputs:
            # What it wrote may be lost, and there is no telling.
            journal.put(
                slot, record._replace(key="", note=f"{order.target}, which waits for it, did not build")
            )


def _digests(paths: Iterable[str], snapshots: Snapshots) -> dict[str, str]:
    return {path: snapshots.take(path).digest for path in paths}
