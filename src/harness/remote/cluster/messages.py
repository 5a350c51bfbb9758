"""The messages between a run and the agents on its workers.

| Message       | Direction    | When                         | Encoding                                   |
|---------------|--------------|------------------------------|--------------------------------------------|
| `RunSpec`     | run to agent | Once, as the agent starts    | A JSON object of its fields                |
| `CaseRequest` | run to agent | For each case                | A JSON object of its fields                |
| `CaseReply`   | agent to run | The case has run             | A pickle                                   |
| `Rejection`   | agent to run | The worker cannot run it     | A pickle of a plain tuple of its fields    |

The messages have no version number. Instead `RunSpec.harness` is a digest of the harness's code, and an agent
with other code rejects every request. Requests and rejections use only JSON and plain tuples, which any
version can read. A request that cannot be read gets a `Rejection`, and an empty reply means that the agent
died.

Agents also read one local file. `build/harness/cluster-run` holds the id of the last cluster run to lock a
checkout. If it is lost, a worker in that same checkout waits for the lock until it times out.
"""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from harness.deps.digests import digest_bytes, digest_parts
from harness.engine.execution import Execution
from harness.engine.source_files import source_files
from harness.engine.workspace import Workspace
from harness.events import Result
from harness.layout import STATE
from harness.manifest.project import Project
from harness.model import Case
from harness.remote.entries import CacheEntry
from harness.storage import write_atomically

_RUN_FILE = f"{STATE}/cluster-run"


class RunSpec(NamedTuple):
    """Everything that an agent needs to make the same plan as the run."""

    run_id: str
    # The digest of the harness's code.
    harness: str
    # The agent replaces this path with its own root in `started_in`, `params` and `variables`.
    root: str
    # The directory in which the user typed the command.
    started_in: str
    # The ids of the selected tasks.
    selection: Sequence[str]
    params: Mapping[str, str]
    # The environment variables that go into keys. None stands for unset.
    variables: Mapping[str, str | None]
    # The fields of `Options`.
    options: Mapping[str, Any]
    checkout_digest: str


class CaseRequest(NamedTuple):
    """Asks an agent to run one case."""

    case: str
    # The parts of the case's cache key, without the checkout's path. They must be the same on the worker.
    parts: Mapping[str, str]
    # The inner tests that are selected, and the shard.
    tests: Sequence[str]
    shard: Sequence[int] | None


class Rejection(NamedTuple):
    """Says why an agent did not run a case. `reason` is empty if `differing_part` says why."""

    reason: str
    # Whether the worker would reject every other case too.
    is_final: bool = False
    # The part of the key that differs, and the digests of the worker's files in that part.
    differing_part: str = ""
    contents: Mapping[str, str] = {}


class CaseReply(NamedTuple):
    """The result of a case that an agent ran, with its record and files."""

    result: Result
    entry: CacheEntry
    blobs: "InMemoryBlobs"
    # Whether the entry's record replaces the case's last one. After a skip, for example, it does not.
    replaces_record: bool
    # Whether the worker's checkout was, in every file, the same as the run's.
    has_same_checkout: bool


class InMemoryBlobs(dict[str, bytes]):
    """The contents of an entry's files, by digest. It implements `Blobs`."""

    def put(self, content: bytes, mode: int = 0o666) -> str:
        self[digest := digest_bytes(content)] = content
        return digest


def encode_message(message: RunSpec | CaseRequest) -> bytes:
    """Return a message to an agent as JSON."""
    return json.dumps(message._asdict()).encode()


def make_run_spec(
    execution: Execution, project: Project, selected: Iterable[Case], params: Mapping[str, str]
) -> RunSpec:
    """Return the spec of a run under a new id, and mark this checkout as used by it."""
    workspace = execution.workspace
    names = {*project.shared.variables, *workspace.environments.locale}
    for case in execution.plan.tasks.values():
        if not case.skip and case.id not in execution.plan.unmet:
            names.update(
                case.pass_env, workspace.kinds.requirements(case).pass_env, case.prepend.keys() - {"PATH"}
            )
    spec = RunSpec(
        os.urandom(8).hex(),
        workspace.harness_code.digest,
        workspace.root,
        workspace.started_in,
        [case.id for case in selected],
        params,
        {name: workspace.environments.outer.get(name) for name in sorted(names)},
        execution.options._replace(cache="", cache_bytes=None, stop_at_failure=False)._asdict(),
        checkout_digest(workspace, project),
    )
    mark_checkout(workspace.root, spec.run_id)
    return spec


def checkout_digest(workspace: Workspace, project: Project) -> str:
    """Return one digest of all the project's source files."""
    return digest_parts(
        {path: workspace.files.state(path).digest for path in source_files(workspace.root, project)}
    )


def mark_checkout(root: str, run: str) -> None:
    """Record which run holds the checkout's lock, so that no agent of that same run waits for it."""
    write_atomically(f"{root}/{_RUN_FILE}", run.encode())


def is_marked_by(root: str, run: str) -> bool:
    """Return whether the last call of `mark_checkout` in this checkout was for this run."""
    try:
        with open(f"{root}/{_RUN_FILE}", "rb") as file:
            return file.read() == run.encode()
    except OSError:
        return False
