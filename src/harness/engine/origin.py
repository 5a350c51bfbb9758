"""Says which sources a shard started from, so that `harness merge` can refuse shards of different ones."""

import subprocess
from collections.abc import Iterable
from contextlib import suppress

from harness.cache.files import stamp_of
from harness.cache.journal import Journal
from harness.deps.pieces import dependencies_of, load_pieces
from harness.engine.checkout import own_files
from harness.engine.plan import Plan
from harness.engine.workspace import Workspace
from harness.manifest.project import Project
from harness.model import Case


def committed_tree(root: str) -> str:
    """Empty outside a git checkout."""
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "rev-parse", "--verify", "HEAD^{tree}"]
        return subprocess.check_output(command, cwd=root, stderr=subprocess.DEVNULL, text=True).strip()
    return ""


def written_inputs(workspace: Workspace, project: Project, plan: Plan) -> dict[str, str]:
    """Digests by path. Only a task that needs no other is sure to read nothing that was generated."""
    firsts = [task for name, task in plan.tasks.items() if not plan.needs[name]]
    own = set(own_files(workspace.root, project))
    return {
        path: state.digest.rstrip("x")
        for pattern in {pattern for task in firsts for pattern in task.inputs or ()}
        for path, state in workspace.snapshots.recent(pattern).files.items()
        if path in own and not path.startswith("build/")
    }


class Sources:
    """The project's own files, as they were before anything ran."""

    def __init__(self, workspace: Workspace, project: Project) -> None:
        self._workspace = workspace
        paths = (path for path in own_files(workspace.root, project) if not path.startswith("build/"))
        self._stamps = {path: stamp_of(workspace.files.absolute(path)) for path in paths}

    def read_by(self, cases: Iterable[Case], journal: Journal) -> dict[str, str]:
        """Return the digests of those that these tasks were seen to read, and that no task has changed."""
        workspace, read = self._workspace, set[str]()
        for case in cases:
            if record := journal.records.get(case.slot):
                pieces = record.ticket and load_pieces(
                    workspace.root, case.slot, record.key or record.refuted, record.ticket
                )
                found = dependencies_of((pieces or {}).values())
                found.update(workspace.dependencies.unpack(record.dependencies))
                made = {each.path for each in found if each.kind == "product"}
                read |= {each.path for each in found if each.kind == "content"} - made
        states = {path: workspace.files.state(path) for path in read & self._stamps.keys()}
        return {
            path: own.digest.rstrip("x") for path, own in states.items() if own.stamp == self._stamps[path]
        }
