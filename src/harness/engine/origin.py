"""Says which sources a shard started from, so that `harness merge` can refuse shards of different ones."""

import subprocess
from contextlib import suppress

from harness.engine.checkout import own_files
from harness.engine.plan import Plan
from harness.engine.workspace import Workspace
from harness.manifest.project import Project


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
