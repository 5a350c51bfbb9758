"""Rewrites golden files under --update, unless two cases disagree over one.

A case does not write its golden files itself. It proposes new contents, which are applied once it has passed.
"""

import os
from collections import defaultdict
from collections.abc import Iterable

from harness.deps.digests import digest_bytes
from harness.deps.globs import with_parents
from harness.engine.plan import Plan
from harness.engine.workspace import Workspace
from harness.events import Result
from harness.expect.goldens import Proposal
from harness.layout import relative
from harness.model import Status


class GoldenUpdates:
    """The proposals of one run."""

    def __init__(self, workspace: Workspace, plan: Plan) -> None:
        self._workspace = workspace
        self._proposals: dict[str, list[Proposal]] = {}
        # For each golden file and each proposed content's digest, the first case that proposed it.
        self._proposers: dict[str, dict[str, str]] = defaultdict(dict)
        users = defaultdict(set)
        for name, case in plan.tasks.items():
            for path in () if case.skip or name in plan.unmet else workspace.kinds.requirements(case).files:
                users[os.path.realpath(os.path.join(workspace.root, path))].add(name)
        # A case that names a directory also uses every file in it.
        for path, names in users.items():
            for directory in filter(users.__contains__, with_parents(os.path.dirname(path))):
                names |= users[directory]
        # The cases that name a file which another case names too. Each must run, and its update must wait for
        # the others' results.
        self.golden_sharers = {name for names in users.values() if len(names) > 1 for name in names}

    def propose(self, case_id: str, proposals: Iterable[Proposal]) -> None:
        """Note the contents that a case which has passed would give its golden files."""
        own = self._proposals[case_id] = list(proposals)
        for each in own:
            self._proposers[each.path].setdefault(digest_bytes(each.content), case_id)

    def apply(self, result: Result) -> Result:
        """Write a case's golden files, and return its result.

        That becomes a failure if another proposal disagrees, or if a file cannot be written.
        """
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
