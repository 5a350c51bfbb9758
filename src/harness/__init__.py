"""An incremental test harness: it turns YAML manifests into a doit task graph, and runs only what is stale.

The names exported here are the API for writing a kind of case, which docs/running/plugins.md describes.
Each is imported on first use, so that importing any one module of the package stays cheap.

Start at `model.py`, which defines the types and the terms. A run passes through these packages:

- `commands` reads the command line, and `manifest` expands the YAML files into cases.
- `engine` decides which tasks are stale, and schedules them. `deps` finds and checks their dependencies, and
  `cache` stores their results.
- `kinds` runs a case and `builds` a build, through `process`. `expect` checks their output.
- `reports` and `coverage` present the results. `remote` shares work between checkouts and machines.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.expect.text import TEXT_SCHEMA, check_text, golden_files
    from harness.kinds.inner.items import Item, RunnerError, Verdict
    from harness.kinds.inner.runner import Runner
    from harness.model import Build, Case, Context, InnerTest, Kind, Outcome, Requirements, Signalled, Stage

__all__ = [
    "TEXT_SCHEMA",
    "Build",
    "Case",
    "Context",
    "InnerTest",
    "Item",
    "Kind",
    "Outcome",
    "Requirements",
    "Runner",
    "RunnerError",
    "Signalled",
    "Stage",
    "Verdict",
    "check_text",
    "golden_files",
]
# The module of each export that is not in `harness.model`.
_MODULES = {
    **dict.fromkeys(("TEXT_SCHEMA", "check_text", "golden_files"), "harness.expect.text"),
    **dict.fromkeys(("Item", "RunnerError", "Verdict"), "harness.kinds.inner.items"),
    "Runner": "harness.kinds.inner.runner",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(_MODULES.get(name, "harness.model")), name)
