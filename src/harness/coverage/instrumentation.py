"""Sets a case's processes up to be measured, through their environment variables.

Each process writes into a subdirectory of the job's coverage directory, named by the label of its inner test
or of the case as a whole. `store.py` reads these when the attempt ends:

    LABEL/python.*       coverage.py's data files, one for each Python process
    LABEL/gcda/PATH      the counters that a C or C++ program would have written at the absolute PATH
    LABEL/loading.arcs   what a warm worker ran as it loaded: `Arcs`, by `marshal`
    LABEL/PID.arcs       what its fork for the case then ran, or a fork of that, in the same form
    LABEL/warnings       a line for each way in which a Python process knows its measurement to fall short
"""

import marshal
import os
import re
import signal
import sys
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

from harness.storage import write_atomically
from harness_hooks.channel import short_digest

if TYPE_CHECKING:
    from coverage import CoverageData

# The path of coverage.py's settings, for a process that chooses when to start measuring.
SETTINGS_VARIABLE = "HARNESS_COVERAGE_SETTINGS"
# The same path, under the name that makes any Python measure itself from its start.
_AUTOSTART_VARIABLE = "COVERAGE_PROCESS_START"
# The directory to which a process writes what it measured.
DIRECTORY_VARIABLE = "HARNESS_COVERAGE_FOLDER"
# `site/harness_coverage.py` writes this file.
WARNINGS_NAME = "warnings"

# For each file, the pairs of lines that ran one after the other.
Arcs = dict[str, set[tuple[int, int]]]


def write_settings(root: str, bases: Iterable[str], directory: str) -> str:
    """Write coverage.py's settings into a directory, and return their path. `bases` are what to measure."""
    # A character that could be read as a wildcard, a separator or a variable becomes `?`. That may match
    # too much, but the scope filters the arcs exactly afterwards.
    paths = (re.sub(r"[^\w/. +-]", "?", os.path.realpath(os.path.join(root, base))) for base in bases)
    lines = [
        *("[run]", "branch = true", "parallel = true", "patch = _exit, execv"),
        "sigterm = true",  # That is how a `multiprocessing.Pool` ends its workers.
        "core = ctrace",  # The default of newer Pythons cannot switch contexts, as a pytest session does.
        f"data_file = ${{{DIRECTORY_VARIABLE}}}/python",
        "disable_warnings = no-ctracer, no-sysmon, trace-changed, already-imported, no-data-collected",
        *("include =", *(f"  {path}{below}" for path in paths for below in ("", "/*"))),
    ]
    path = f"{directory}/coverage.ini"
    write_atomically(path, os.fsencode("\n".join(lines)))
    return path


def startup_variables(settings: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables that make every Python of a case measure itself.

    `settings` is the result of `write_settings`. A process also needs those of `output_variables`.
    """
    spec = find_spec("coverage")
    search_path = filter(None, (f"{os.path.dirname(__file__)}/site", environment.get("PYTHONPATH")))
    return {
        SETTINGS_VARIABLE: settings,
        _AUTOSTART_VARIABLE: settings,
        "HARNESS_COVERAGE_PY": str(spec and spec.origin),
        "PYTHONPATH": os.pathsep.join(search_path),
    }


def output_variables(directory: str, name: str) -> dict[str, str]:
    """Return the environment variables that send a process's coverage to the subdirectory for `name`.

    An inner test is measured apart from the rest of its case, so that its coverage is cached with its result.
    """
    subdirectory = f"{directory}/{short_digest(name)}"
    return {DIRECTORY_VARIABLE: subdirectory, "GCOV_PREFIX": f"{subdirectory}/gcda", "GCOV_PREFIX_STRIP": "0"}


def read_arcs(data: "CoverageData") -> Arcs:
    """Return the arcs in coverage.py's data, by absolute path."""
    return {path: set(data.arcs(path) or ()) for path in data.measured_files()}


class WorkerTracer:
    """The measurement of a warm worker as it loads, and then of each of its forks.

    A fork inherits coverage.py ready to run, with what it has learnt of each file.
    """

    def __init__(self) -> None:
        import ctypes

        from coverage import Coverage

        self._c_exit = ctypes.CDLL(None).exit
        self._coverage = Coverage(data_file=None, config_file=os.environ[SETTINGS_VARIABLE])
        self._coverage.set_option("run:patch", [])
        self._coverage.set_option("run:sigterm", False)
        self._loading = b""
        self._coverage.start()

    def end_loading(self) -> None:
        """Stop measuring, and keep the arcs of loading, which count for every case."""
        self._loading = self._take_arcs()

    def start_case(self, directory: str) -> None:
        """Measure this process and its forks, each until SIGTERM or the `os._exit` that a fork must call."""

        def save() -> None:
            write_atomically(f"{directory}/loading.arcs", self._loading)
            write_atomically(f"{directory}/{os.getpid()}.arcs", self._take_arcs())

        def save_and_exit(status: int) -> None:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
            try:
                save()
            except OSError as error:
                print(f"cannot save the coverage: {error}", file=sys.stderr)
                status = status or 1
            finally:
                # Only on C's `exit` do the libraries that it loaded write their counters.
                self._c_exit(status)

        def save_and_die(number: int, frame: object) -> None:
            save()
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

        os._exit = save_and_exit  # type: ignore[assignment]
        signal.signal(signal.SIGTERM, save_and_die)
        self._coverage.start()

    def _take_arcs(self) -> bytes:
        """Stop measuring, and return and erase the arcs so far."""
        self._coverage.stop()
        data = self._coverage.get_data()
        arcs = read_arcs(data)
        data.erase()
        return marshal.dumps(arcs)
