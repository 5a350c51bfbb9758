"""An incremental test harness: YAML manifests in, a doit task graph and verdicts out.

The names exported here are what a kind of case needs. They load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.expectations import TEXT_SCHEMA, check_text, golden_files
    from harness.model import Build, Case, Context, InnerTest, Kind, Outcome, Requirements, Signalled, Stage

__all__ = [
    "TEXT_SCHEMA",
    "Build",
    "Case",
    "Context",
    "InnerTest",
    "Kind",
    "Outcome",
    "Requirements",
    "Signalled",
    "Stage",
    "check_text",
    "golden_files",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    module = "expectations" if name in ("TEXT_SCHEMA", "check_text", "golden_files") else "model"
    return getattr(import_module(f"harness.{module}"), name)
