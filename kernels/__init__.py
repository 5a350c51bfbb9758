"""A fusion compiler, a simulated accelerator, and a checker for anyone's kernels.

The names exported here are the public API. They load on first use, so importing the package costs nothing.
docs/architecture.md follows one graph through the directories; `driver/api.py` is the place to start reading.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kernels.ir.forking import delaying_forks as _delaying_forks

if TYPE_CHECKING:
    from kernels import record
    from kernels.backends.external.plugin import Target
    from kernels.check.reference.evaluation import reference
    from kernels.check.verify import verify
    from kernels.driver import onnx_backend
    from kernels.driver.api import compile, optimize, target, to_onnx
    from kernels.frontend.builder import Builder
    from kernels.frontend.onnx.load import load_onnx
    from kernels.frontend.paddle.importer import load_paddle
    from kernels.ir.errors import DeviceFault, GraphError, KernelsError, UnsupportedError
    from kernels.ir.parser import parse
    from kernels.runtime.session import Session

_HOMES = {
    "kernels.backends.external.plugin": ("Target",),
    "kernels.check.reference.evaluation": ("reference",),
    "kernels.check.verify": ("verify",),
    "kernels.driver.api": ("compile", "optimize", "target", "to_onnx"),
    "kernels.frontend.builder": ("Builder",),
    "kernels.frontend.onnx.load": ("load_onnx",),
    "kernels.frontend.paddle.importer": ("load_paddle",),
    "kernels.runtime.session": ("Session",),
    "kernels.ir.errors": ("DeviceFault", "GraphError", "KernelsError", "UnsupportedError"),
    "kernels.ir.parser": ("parse",),
}

__all__ = [
    "Builder",
    "DeviceFault",
    "GraphError",
    "KernelsError",
    "Session",
    "Target",
    "UnsupportedError",
    "compile",
    "load_onnx",
    "load_paddle",
    "onnx_backend",
    "optimize",
    "parse",
    "record",
    "reference",
    "target",
    "to_onnx",
    "verify",
]


# A child that is forked in the middle of an import would wait for its end for ever.
@_delaying_forks()
def __getattr__(name: str) -> Any:
    if name == "onnx_backend":
        return import_module("kernels.driver.onnx_backend")
    if name == "record":
        return import_module("kernels.record")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'kernels' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
