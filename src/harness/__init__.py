"""An incremental test harness: YAML manifests in, a doit task graph and verdicts out.

The names exported here are what a kind of case needs. They load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.expect.text import TEXT_SCHEMA, check_text, golden_files
    from harness.kinds.inner.base import Runner
    from harness.kinds.inner.runner import Item, RunnerError, Verdict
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
_MODULES = {
    **dict.fromkeys(("TEXT_SCHEMA", "check_text", "golden_files"), "harness.expect.text"),
    **dict.fromkeys(("Item", "RunnerError", "Verdict"), "harness.kinds.inner.runner"),
    "Runner": "harness.kinds.inner.base",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(_MODULES.get(name, "harness.model")), name)
