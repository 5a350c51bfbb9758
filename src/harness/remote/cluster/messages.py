"""What a run and its workers say to each other. Requests are JSON, which any version can read."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from harness.deps.digests import digest_bytes, digest_parts
from harness.engine.checkout import source_files
from harness.engine.execution import Execution
from harness.engine.workspace import Workspace
from harness.layout import STATE
from harness.manifest.project import Project
from harness.model import Case, Result
from harness.remote.entries import CacheEntry
from harness.storage import write_atomically

_RUN_FILE = f"{STATE}/cluster-run"


class RunSpec(NamedTuple):
    """All that a worker needs to make the same plan as the run has."""

    run: str
    harness: str
    root: str
    started_in: str
    selection: Sequence[str]
    params: Mapping[str, str]
    # Those that keys count. None stands for unset.
    variables: Mapping[str, str | None]
    options: Mapping[str, Any]
    checkout: str


class CaseRequest(NamedTuple):
    case: str
    # Those of its portable key.
    parts: Mapping[str, str]
    # As in `Case`.
    tests: Sequence[str]
    shard: Sequence[int] | None


class Rejection(NamedTuple):
    reason: str
    # Whether it holds for every case.
    is_final: bool = False
    # The part of the key that differs, and the worker's files of that part.
    label: str = ""
    contents: Mapping[str, str] = {}


class CaseReply(NamedTuple):
    result: Result
    entry: CacheEntry
    blobs: "InMemoryBlobs"
    # Whether the parcel's record is to take the place of the last.
    is_new: bool
    # Whether the worker's checkout was, in every file, the same as the run's.
    has_same_checkout: bool


class InMemoryBlobs(dict[str, bytes]):
    """Implements `Blobs`."""

    def put(self, content: bytes, mode: int = 0o666) -> str:
        self[digest := digest_bytes(content)] = content
        return digest


def encode_message(message: RunSpec | CaseRequest) -> bytes:
    return json.dumps(message._asdict()).encode()


def make_run_spec(
    execution: Execution, project: Project, selected: Iterable[Case], params: Mapping[str, str]
) -> RunSpec:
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
    mark_checkout(workspace.root, spec.run)
    return spec


def checkout_digest(workspace: Workspace, project: Project) -> str:
    return digest_parts(
        {path: workspace.files.state(path).digest for path in source_files(workspace.root, project)}
    )


def mark_checkout(root: str, run: str) -> None:
    """Says which run holds the checkout's lock, so that no worker of that very run waits for it."""
    write_atomically(f"{root}/{_RUN_FILE}", run.encode())


def is_marked_by(root: str, run: str) -> bool:
    try:
        with open(f"{root}/{_RUN_FILE}", "rb") as file:
            return file.read() == run.encode()
    except OSError:
        return False
