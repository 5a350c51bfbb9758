"""Applies what passing cases propose under --update, unless two of them disagree over a golden."""

import os
from collections import defaultdict
from collections.abc import Iterable

from harness.deps.digests import digest_bytes
from harness.deps.globs import with_parents
from harness.engine.plan import Plan
from harness.engine.workspace import Workspace
from harness.expect.goldens import Proposal
from harness.layout import relative
from harness.model import Result, Status


class GoldenUpdates:
    def __init__(self, workspace: Workspace, plan: Plan) -> None:
        self._workspace = workspace
        self._proposals: dict[str, list[Proposal]] = {}
        # For each golden, the cases that would give it each content, by its digest.
        self._proposers: dict[str, dict[str, str]] = defaultdict(dict)
        users = defaultdict(set)
        for name, case in plan.tasks.items():
            for path in () if case.skip or name in plan.unmet else workspace.kinds.requirements(case).files:
                users[os.path.realpath(os.path.join(workspace.root, path))].add(name)
        for path, names in users.items():
            for directory in filter(users.__contains__, with_parents(os.path.dirname(path))):
                names |= users[directory]
        # These name a file that another case names too. Each must run, and wait for the others' results.
        self.golden_sharers = {name for names in users.values() if len(names) > 1 for name in names}

    def propose(self, case_id: str, proposals: Iterable[Proposal]) -> None:
        own = self._proposals[case_id] = list(proposals)
        for each in own:
            self._proposers[each.path].setdefault(digest_bytes(each.content), case_id)

    def apply(self, result: Result) -> Result:
        """Update the case's goldens, or else return its failure."""
        proposals, root = self._proposals.pop(result.case.id), self._workspace.root
        for each in proposals:
            proposers = dict(self._proposers[each.path])
            del proposers[digest_bytes(each.content)]
            if other := next(iter(proposers.values()), ""):
                who = "another of its checks or runs" if other == result.case.id else other
                what = f"(it and {who} disagree over the golden {relative(root, each.path)})"
                return _failed(result, f"{what}\nGive each a golden of its own, or make them agree.")
        for each in proposals:
            try:
                each.apply(self._workspace.set_aside)
            except OSError as error:
                return _failed(result, f"(cannot update {relative(root, each.path)}: {error.strerror})")
        return result


def _failed(result: Result, message: str) -> Result:
    return result._replace(status=Status.FAILED, message=message, cached=False)
