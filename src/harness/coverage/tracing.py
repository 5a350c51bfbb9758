"""Sets processes up to be measured. Each leaves its counts in the folder that its variables name."""

import marshal
import os
import re
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

from harness.storage import write_atomically
from harness_hooks.channel import label_of

if TYPE_CHECKING:
    from coverage import CoverageData

# Names coverage.py's settings to a process that starts measuring by itself, when it is ready to.
SETTINGS_VARIABLE = "HARNESS_COVERAGE_SETTINGS"
# Has any Python measure itself from its start.
_AUTOSTART_VARIABLE = "COVERAGE_PROCESS_START"
DIRECTORY_VARIABLE = "HARNESS_COVERAGE_FOLDER"

# For each file, the pairs of lines that ran one after the other.
Arcs = dict[str, set[tuple[int, int]]]


def write_settings(root: str, bases: Iterable[str], directory: str) -> str:
    """Write coverage.py's settings into the folder, and return their path. `bases` are what to measure."""
    # No character of a path may count as a wildcard, a separator or a variable. The report filters exactly.
    paths = (re.sub(r"[^\w/. +-]", "?", os.path.normpath(os.path.join(root, base))) for base in bases)
    lines = [
        *("[run]", "branch = true", "parallel = true", "patch = _exit"),
        "core = ctrace",  # The default of newer Pythons cannot switch contexts, as a pytest session does.
        f"data_file = ${{{DIRECTORY_VARIABLE}}}/python",
        "disable_warnings = no-ctracer, no-sysmon, trace-changed, already-imported, no-data-collected",
        *("include =", *(f"  {path}{below}" for path in paths for below in ("", "/*"))),
    ]
    path = f"{directory}/coverage.ini"
    write_atomically(path, os.fsencode("\n".join(lines)))
    return path


def variables(settings: str, environment: Mapping[str, str]) -> dict[str, str]:
    """What every process of a case gets. It also needs those of `variables_for_part`."""
    spec = find_spec("coverage")
    search_path = filter(None, (f"{os.path.dirname(__file__)}/site", environment.get("PYTHONPATH")))
    return {
        SETTINGS_VARIABLE: settings,
        _AUTOSTART_VARIABLE: settings,
        "HARNESS_COVERAGE_PY": str(spec and spec.origin),
        "PYTHONPATH": os.pathsep.join(search_path),
    }


def variables_for_part(directory: str, name: str) -> dict[str, str]:
    """A piece is measured apart from the rest of its case, so that its pass and its counts stay together."""
    subdirectory = f"{directory}/{label_of(name)}"
    return {DIRECTORY_VARIABLE: subdirectory, "GCOV_PREFIX": f"{subdirectory}/gcda", "GCOV_PREFIX_STRIP": "0"}


def read_arcs(data: "CoverageData") -> Arcs:
    return {path: set(data.arcs(path) or ()) for path in data.measured_files()}


class WorkerTracer:
    """Measures a warm worker as it loads, and then each fork, which starts with all that it has learnt."""

    def __init__(self) -> None:
        import ctypes

        from coverage import Coverage

        self._exit = ctypes.CDLL(None).exit
        self._coverage = Coverage(data_file=None, config_file=os.environ[SETTINGS_VARIABLE])
        self._coverage.set_option("run:patch", [])
        self._loading = b""
        self.start = self._coverage.start

    def end_loading(self) -> None:
        self._loading = self._take_arcs()

    def end_case(self, directory: str) -> None:
        """Ends the process too, by C's `exit`, at which the libraries that it loaded write their counters."""
        write_atomically(f"{directory}/loading.arcs", self._loading)
        write_atomically(f"{directory}/case.arcs", self._take_arcs())
        self._exit(0)

    def _take_arcs(self) -> bytes:
        self._coverage.stop()
        data = self._coverage.get_data()
        arcs = read_arcs(data)
        data.erase()
        return marshal.dumps(arcs)
