"""Reads a kernel case's keys, and gives each error the place in the manifest where its cause lies."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import yaml

from kernels.backends.backend import Backend
from kernels.backends.external.implementations.registry import read_implementation
from kernels.backends.external.interface import ExternalTarget
from kernels.backends.registry import backend_for, find_target
from kernels.check.auto_sizes import auto_sizes
from kernels.check.checker import CheckSpec
from kernels.check.numerics import Numerics
from kernels.driver.planning import TilingChoices
from kernels.driver.program import PinError, Program, generate, read_strides
from kernels.driver.testing.case_keys import listed_entries
from kernels.frontend.onnx.load import require_onnx
from kernels.frontend.paddle.files import is_program_file, parameter_file
from kernels.ir.errors import GraphError, KernelsError
from kernels.ir.graph import Graph
from kernels.ir.parser import parse
from kernels.ir.sizes import Shape
from kernels.schedule.pins import SchedulePin
from kernels.tiling.tiling import TilingPin

if TYPE_CHECKING:
    from kernels.driver.testing.models import CaseModel

# No manifest has this key. It names the directory of a graph's side files, while a model is being shrunk.
SIDE_FILES = "side_files"
# The expectations that hold on one target alone, which `portable: true` drops.
_TARGET_SPECIFIC = ("uses", "avoids", "stats", "source")

# The keys of an entry of `sizes` that are not names of sizes.
OVERRIDES = ("tiling", "data", "expect")


class KernelCase(Protocol):
    """A case's keys, and where they were written. The harness's `Case` is one, and so is `StandaloneCase`."""

    @property
    def id(self) -> str: ...
    @property
    def settings(self) -> Mapping[str, Any]: ...
    def locate(self, *path: str | int, line: int = ...) -> str: ...


class CaseError(Exception):
    """The compiler or the device rejected a case. The message is `error`'s, after its place."""

    def __init__(self, place: str, error: KernelsError) -> None:
        message = error.message if isinstance(error, GraphError) else str(error)
        super().__init__(f"{place}: {message.removeprefix(f'{place}: ')}")
        self.error = error


class TargetRefusal(CaseError):
    """An external target said that it does not support a graph, or some sizes.

    Only this is no fault. Our own back ends and importers have no such excuse.
    """


@dataclass(frozen=True)
class SizesEntry:
    """One entry of a case's `sizes`. `path` is its key path in the manifest."""

    spec: CheckSpec
    tiling: TilingChoices
    path: tuple[str | int, ...]


@dataclass(frozen=True)
class CaseGraph:
    """The graph that a case tests, and the ONNX model that it was imported from, if any."""

    graph: Graph
    model: "CaseModel | None" = None


@contextlib.contextmanager
def locating_errors(case: KernelCase, *path: str | int) -> Iterator[None]:
    """Turn an error inside the block into a `CaseError` that says where it lies.

    That is its line in the graph or its pin, if it has one, and otherwise the key at `path`.
    """
    try:
        yield
    except KernelsError as error:
        if isinstance(error, GraphError) and error.line:
            raise CaseError(case.locate("graph", line=error.line), error) from None
        if isinstance(error, PinError) and error.key in case.settings:
            overridden = path[0] == "sizes" and error.key in case.settings.get("sizes", [{}])[int(path[1])]
            path = path if overridden else (error.key,)
        raise CaseError(case.locate(*path), error) from None


def load_graph(case: KernelCase, root: Path, consulted: list[Path] | None = None) -> CaseGraph:
    """Parse a case's `graph`, or import its `model`.

    The files with a model's weights are added to `consulted`, even if the import fails.
    """
    settings = case.settings
    if "model" not in settings:
        with locating_errors(case, "graph"):
            return CaseGraph(parse(settings["graph"], settings.get(SIDE_FILES, root)))
    with locating_errors(case, "model"):
        path, files = root / settings["model"], [] if consulted is None else consulted
        if is_program_file(path):
            from kernels.frontend.paddle.importer import load_paddle

            files.append(parameter_file(path))
            return CaseGraph(load_paddle(path))
        require_onnx()
        from kernels.driver.testing.models import load

        return CaseGraph(*load(path, settings.get("data", {}), root, files))


def target_key(case: KernelCase) -> str:
    """Return the key that says what a case tests. An `implementation` takes the place of any `target`."""
    return "implementation" if "implementation" in case.settings else "target"


def target_of(case: KernelCase, root: Path) -> Backend | ExternalTarget:
    """Return what a case tests: one of our back ends, another compiler, or a kernel of the user's."""
    with locating_errors(case, target_key(case)):
        if "implementation" in case.settings:
            return read_implementation(case.settings["implementation"], root)
        return find_target(case.settings.get("target", "base"), root)


def strides_of(case: KernelCase, graph: Graph) -> dict[str, Shape]:
    """Return the strides of the inputs and outputs that are not dense."""
    with locating_errors(case, "strides"):
        return read_strides(graph, case.settings.get("strides", {}))


def generate_program(case: KernelCase, root: Path, case_graph: CaseGraph | None = None) -> Program:
    """Generate a case's C with our own compiler. A target that is a plug-in is an error."""
    settings, graph = case.settings, (case_graph or load_graph(case, root)).graph
    with locating_errors(case, "target"):
        device = backend_for(settings.get("target", "base"), root).device
    strides, schedule = strides_of(case, graph), _schedule(settings.get("schedule", "auto"))
    with locating_errors(case, "model" if "model" in settings else "graph"):
        return generate(graph, device, settings.get("fusion", "auto"), strides, schedule)


def with_settings(case: KernelCase, settings: Mapping[str, Any]) -> KernelCase:
    """Return a case with other keys, which is otherwise the same."""
    return dataclasses.replace(case, settings=settings)  # type: ignore[type-var]


def with_listed_sizes(case: KernelCase, root: Path, graph: Graph | None = None) -> KernelCase:
    """Return a case with the entries that `sizes: auto` stands for in its place, if it has that."""
    if case.settings.get("sizes") != "auto":
        return case
    graph = load_graph(case, root).graph if graph is None else graph
    with locating_errors(case, "sizes"):
        return with_settings(case, {**case.settings, "sizes": auto_sizes(graph)})


def read_entries(case: KernelCase) -> Iterator[SizesEntry]:
    """Yield each entry of a case's `sizes`, with the case's own keys filled in.

    An entry's `data` and `expect` are laid over the case's, key by key. Its `tiling` replaces the case's.
    `sizes: auto` counts as one entry with no sizes, until `with_listed_sizes` has replaced it.
    """
    settings, first_seed = case.settings, case.settings.get("seed", 0)
    with locating_errors(case, "numerics"):
        numerics = Numerics.read(settings.get("numerics", "strict"))
    for number, entry in enumerate(listed_entries(settings) or [{}]):
        sizes = {name: extent for name, extent in entry.items() if name not in OVERRIDES}
        data, expect = ({**settings.get(key, {}), **entry.get(key, {})} for key in ("data", "expect"))
        tiling = entry.get("tiling", settings.get("tiling", "auto"))
        if settings.get("portable"):
            expect = {key: value for key, value in expect.items() if key not in _TARGET_SPECIFIC}
            tiling = "auto" if tiling == "measure" else tiling
        spec = CheckSpec(
            sizes, data, settings.get("tolerance"), expect, first_seed + number, numerics, minimise_runs=True
        )
        yield SizesEntry(spec, _tiling(tiling), ("sizes", number))


def parse_numerics(text: str) -> object:
    """Parse and check the value of `--numerics`, and return it as a case's `numerics` key."""
    try:
        Numerics.read(given := yaml.safe_load(text))
    except yaml.YAMLError:
        raise GraphError(f"'{text}' is neither a word nor a YAML mapping") from None
    return given


def _tiling(given: Any) -> Any:
    if isinstance(given, list):
        return list(map(_tiling, given))
    if isinstance(given, str):
        return "measure" if given == "measure" else TilingPin()
    return TilingPin(
        tiles=given.get("tile", {}), **{key: value for key, value in given.items() if key != "tile"}
    )


def _schedule(given: Any) -> Any:
    if isinstance(given, list):
        return list(map(_schedule, given))
    return None if given == "auto" else SchedulePin(**given)


@dataclass(frozen=True)
class StandaloneCase:
    """A case that is in no manifest, such as a graph file or a random graph.

    Its `id` is its path, if it has one.
    """

    id: str
    settings: Mapping[str, Any]

    def locate(self, *path: str | int, line: int | None = None) -> str:
        if path and path[0] in ("target", "fusion", "tiling"):
            return f"--{path[0]}"
        return f"{self.id}:{line}" if line else self.id
