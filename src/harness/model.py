"""The types that move through the harness, and the interface that a kind of case implements.

The manifests expand into `Case`s. For each stale one, the engine calls its `Kind` with a `Context`, and gets
an `Outcome` back. What the reports are told of that is in `events.py`.

- A task is a test case or a build. Both are represented by `Case`.
- A kind is the plug-in that runs one type of case, such as `command` or `pytest`.
- A task's key is a digest of all that it declares: its settings, inputs, tools and so on.
- The observer records the files that a task's processes really use. Each becomes a `Dependency`.
- A pass is cached, and is reused while the key and those dependencies are unchanged.
- An inner test is one of the tests inside a case, such as one test of a ctest suite.

Paths are relative to the project's root unless they lie outside it. Every run imports this module, so it
imports only light parts of the standard library.
"""

import json
import re
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

# The start of every build's id, and of a configured build's kind, as in `build:cmake`.
BUILD_PREFIX = "build:"
# The target that stands for a configured build with no `targets`.
ALL_TARGETS = "all"
# In seconds.
DEFAULT_TIMEOUT = 300.0

# A JSON Schema.
Schema = Mapping[str, Any]
# Computes a stage: returns a JSON-like value, and the content of its files by name.
Produce = Callable[[], tuple[Any, Mapping[str, bytes]]]


class Status(StrEnum):
    """The final status of a task, as the reports spell it."""

    PASSED = "passed"
    # It passed on a retry.
    FLAKY = "flaky"
    # It is marked `xfail`, and a check failed.
    XFAILED = "xfailed"
    SKIPPED = "skipped"
    FAILED = "failed"
    # It died of a signal, or its worker exited without an outcome.
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    # It is marked `xfail`, but passed.
    XPASSED = "xpassed"
    # A task that it needs failed, or a tool is missing.
    BLOCKED = "blocked"
    # It was cut off by -x or an interrupt.
    NOT_RUN = "not_run"

    @property
    def fails_run(self) -> bool:
        """Whether a task with this status makes the whole run fail."""
        return self not in _NOT_FAILING


_NOT_FAILING = frozenset({Status.PASSED, Status.FLAKY, Status.XFAILED, Status.SKIPPED})


@dataclass(frozen=True)
class Case:
    """One task of the graph, fully expanded: a test case, or a build.

    A field with the name of a manifest key holds that key's value, as docs/running/manifests.md describes it.
    """

    # `SUITE:NAME` and then any matrix values and variant suffix, or `build:NAME`.
    id: str
    kind: str
    # The values of the kind's own keys, after merging and substitution.
    settings: Mapping[str, Any]
    suite: str = ""
    name: str = ""
    variant: str = ""
    # The ids of the tasks that must succeed first.
    needs: tuple[str, ...] = ()
    # A pair of build id and target for what it needs of configured builds. "" is the whole build.
    targets: tuple[tuple[str, str], ...] = ()
    # None if the key is absent. That differs from an empty list, which lets a command be cached.
    inputs: tuple[str, ...] | None = None
    outputs: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    # Path globs, `network` and `devices` that are no dependencies, whatever the observer sees.
    ignore: tuple[str, ...] = ()
    # None leaves it to the kind and to `inputs` whether a pass is cached.
    cache: bool | None = None
    observe: bool = True
    cwd: str = "."
    # The environment variables to set. None unsets one.
    env: Mapping[str, str | None] = field(default_factory=dict)
    # The directories to put at the front of search-path variables.
    prepend: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    pass_env: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    timeout: float = DEFAULT_TIMEOUT
    retries: int = 0
    # The resources that it holds while it runs.
    uses: tuple[str, ...] = ()
    # It is skipped if one of these paths is missing.
    when_exists: tuple[str, ...] = ()
    # The reason for skipping it, and for expecting it to fail. Empty means that it is not so marked.
    skip: str = ""
    xfail: str = ""
    # The flags that make a C compiler instrument for coverage. Empty without --cov.
    coverage_flags: tuple[str, ...] = ()
    # Source positions, as JSON rows of [key path, file, line, is a block]. Only `locate` pays to parse them.
    places: str = "[]"
    # The paths that the globs of its matrix gave it. Naming one on the command line selects the case.
    files: tuple[str, ...] = ()
    # The names or paths of the inner tests that the command line asks for. Empty selects all.
    tests: tuple[str, ...] = ()
    # Set if its inner tests are split over shards: only those of this shard run.
    shard: "Shard | None" = None
    # The value of --target, if its kind has moved it to that target.
    target: str = ""

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the fields that differ from their defaults, since every run loads every case."""
        return {name: value for name, value in vars(self).items() if value != getattr(Case, name, ...)}

    @property
    def is_build(self) -> bool:
        """Whether this task is a build and not a test case."""
        return self.id.startswith(BUILD_PREFIX)

    @property
    def is_configured(self) -> bool:
        """Whether this is a build that CMake or Meson configures, with a build directory and targets."""
        return self.kind.startswith(BUILD_PREFIX)

    @property
    def test_subset(self) -> str:
        """A description of which inner tests are selected. It is empty if all of them are."""
        return "some of its tests" if self.tests else f"shard {self.shard}" if self.shard else ""

    @property
    def cache_id(self) -> str:
        """The id that its results are cached under. Runs with --cov, or on a --target, are cached apart."""
        if not (self.target or self.coverage_flags):
            return self.id
        on_target = f"@{zlib.crc32(ascii(self.target).encode()):08x}" if self.target else ""
        return f"{self.id}{on_target}{':cov' if self.coverage_flags else ''}"

    def locate(self, *path: str | int, line: int = 1) -> str:
        """Return where the value at a key path was written, as in `suites/x.yaml:14`.

        `line` counts from 1 within a block of text. A key path with no position falls back on its nearest
        parent, and finally on the case's id.
        """
        places = {tuple(keys): place for keys, *place in json.loads(self.places)}
        for length in range(len(path), -1, -1):
            if path[:length] in places:
                file, start, is_block = places[path[:length]]
                return f"{file}:{start + line if is_block else start}"
        return self.id


def task_id_of(cache_id: str) -> str:
    """Return the id of the task that a `Case.cache_id` belongs to."""
    return re.sub(r"@[0-9a-f]{8}$", "", cache_id.removesuffix(":cov"))


@dataclass(frozen=True)
class Build:
    """A command build that a kind asks for in its `Requirements`. It becomes the task `build:NAME`.

    The fields are the keys of a build in a manifest. Equal builds from many cases are one task.
    """

    name: str
    run: str | Sequence[str]
    inputs: Sequence[str | Path] | None = None
    outputs: Sequence[str | Path] = ()
    tools: Sequence[str] = ()
    env: Mapping[str, str | None] = field(default_factory=dict)
    pass_env: Sequence[str] = ()
    timeout: float = DEFAULT_TIMEOUT
    observe: bool = True


@dataclass(frozen=True)
class Requirements:
    """What a kind says that a case needs and depends on, beyond the keys that every case takes.

    A change to one of the files, tools, variables, packages or build outputs named here reruns the case.
    """

    # The project files that the settings name.
    files: Sequence[str | Path] = ()
    # Programs. If one is missing, the case is `blocked`.
    tools: Sequence[str] = ()
    # The caller's environment variables that the case may see.
    pass_env: Sequence[str] = ()
    # The files and directories of the kind's own code.
    code: Sequence[str | Path] = ()
    # Installed distributions, whose versions count.
    packages: Sequence[str] = ()
    # Builds that must run first.
    builds: Sequence[Build] = ()
    # Programs that count like `tools`, but block nothing if missing: one may be a shell's built-in.
    optional_tools: Sequence[str] = ()
    # The case may do anything, so it always runs unless it has an `inputs` key or `cache: true`.
    needs_inputs: bool = False
    # What is missing on this machine, and how to get it. If set, the case is `blocked` with this message.
    lacking: str = ""
    # If it is not observed, the case does not depend on all the products of its builds. It reports the ones
    # that it used in `Outcome.discovered`.
    finds_its_programs: bool = False
    # Names of locks: no two tasks with the same one run at once.
    exclusive: Sequence[str] = ()
    # False turns the observer off. These fields and `Outcome.discovered` must then name all that it reads.
    observe: bool = True
    # For a kind with `preload`: further modules that are slow to import. The cases that name the same ones
    # share a worker that has imported them. Importing one must start no thread.
    modules: Sequence[str] = ()
    # The Python files in `code` are only imported, so a change to their comments or blank lines reruns
    # nothing.
    ignore_comments: bool = False


TestStatus = Literal["passed", "failed", "skipped", "xfailed", "flaky"]


class InnerTest(NamedTuple):
    """The result of one inner test, as the reports list it."""

    name: str
    status: TestStatus
    # How long it took when it last ran. 0 if that is unknown.
    seconds: float = 0.0
    # The output of a failure, or of a flaky test's failed try. For a skip or an xfail, the reason.
    message: str = ""
    # An earlier pass was reused.
    cached: bool = False


@dataclass(frozen=True)
class Outcome:
    """What a kind returns from one run of a case. The engine derives the case's `Status` from it."""

    passed: bool
    # Why it failed or was skipped. A first line that starts with `(` is printed beside the case's id.
    message: str = ""
    # The pass came from a cached stage or cached inner tests, so it is reported as cached.
    reused: bool = False
    tests: Sequence[InnerTest] = ()
    # Files worth a look, by label. The report page shows them, and a failure lists them.
    attachments: Mapping[str, str | Path] = field(default_factory=dict)
    # Files that the case turned out to read, or found missing. They become dependencies.
    discovered: Sequence[str | Path] = ()
    # The failure is a broken build or bad input, not a failed check, so `xfail` does not excuse it.
    broken: bool = False
    # The message explains the failure in full, so the end of the log is not shown with it.
    explained: bool = False
    # With `passed`: the case found that it has nothing to check here. The message says why.
    skipped: bool = False
    # The signal that one of its inner tests died of. If set, the case is `crashed`.
    signal: int = 0
    # Every inner test has a verdict and nothing else went wrong, so rerunning the failed ones is enough.
    is_complete: bool = False
    # The names of the `InnerResult`s that were reused.
    cache_hits: Collection[str] = ()
    # The entries of `Case.tests`, or the arguments after `--`, that selected no test.
    unmatched: Sequence[str] = ()


class Stage(NamedTuple):
    """The result of a step of a case that is cached on its own. `Context.stage` returns it."""

    # The JSON-like value that was produced.
    value: Any
    # The path and the digest of each file, by name. The files are shared: never write to them.
    files: Mapping[str, Path]
    digests: Mapping[str, str]
    # It was a cache hit, so `produce` was not called.
    cached: bool


class Dependency(NamedTuple):
    """One fact about the file system that a task relied on. The task is stale if the fact changes."""

    # Which property of the path counts, such as its `content` or the `names` in it. `harness.deps` lists all.
    kind: str
    path: str
    # The value that this property had.
    fingerprint: str


class InnerResult(NamedTuple):
    """The cache entry of one part of a case: an inner test, a pytest file, or the list of tests.

    It is valid while the case's key and all its dependencies are unchanged, even if the case as a whole
    failed.
    """

    # JSON-like data that the kind wants back on a cache hit.
    value: Any
    # The dependencies of this part alone.
    dependencies: Sequence[Dependency]
    # Those common to all the parts of one call of a test runner. They share the one object, so that it is
    # stored and checked once.
    shared: Sequence[Dependency] = ()
    # If not empty, the entry is never a cache hit, and this says why.
    rerun_reason: str = ""
    # The digests of its coverage data. The engine fills them in.
    coverage: Sequence[str] = ()


class Completed(NamedTuple):
    """The exit status and the captured output of a program that has ended."""

    # -N if it died of signal N.
    status: int
    stdout: bytes
    stderr: bytes


class Signalled(Exception):
    """Raised by a kind, with the number of the signal that its program died of. The case is `crashed`."""


class Context(Protocol):
    """The directories, options and services that the harness gives a kind for one run of a case."""

    @property
    def root(self) -> Path:
        """The project's root, as an absolute path."""

    @property
    def folder(self) -> Path:
        """The case's own directory. It starts empty, and is kept after the run."""

    @property
    def scratch(self) -> Path:
        """A directory that lasts only for this run of the case."""

    @property
    def environment(self) -> Mapping[str, str]:
        """The environment variables of the case's programs."""

    @property
    def jobs(self) -> int:
        """How many processes the case may run at once: at most the value of -j."""

    @property
    def build_only(self) -> bool:
        """Whether to build but run no test, as --build-only asks. A pass is then reported as `skipped`."""

    @property
    def update(self) -> bool:
        """Whether to rewrite the golden files that differ, as --update asks."""

    @property
    def code_digest(self) -> str:
        """The digest of the `code` and `packages` in the case's `Requirements`, for a stage's key."""

    @property
    def digests(self) -> Mapping[str, str]:
        """The digest of each required file, code, tool, package and build output, by its name there."""

    @property
    def arguments(self) -> Sequence[str]:
        """The words after `--` on the command line."""

    def coverage_env(self, name: str) -> Mapping[str, str]:
        """Return the environment variables that credit a program's coverage to the inner test `name`.

        There are none without --cov.
        """

    def note_activity(self, text: str) -> None:
        """Say what a kind with `preload` is waiting for. The message of a time-out ends with this."""

    def stage(self, name: str, key: Any, produce: Produce, *, verdict: bool = False) -> Stage:
        """Return the cached stage for `name` and `key`, or call `produce` and cache what it returns.

        The JSON-like `key` must cover the settings, code and requirements that the stage depends on. Stages
        are shared between cases. One with `verdict` is its case's alone, and is reused only where a pass
        could be. An exception in `produce` stores nothing.
        """

    def execute(
        self,
        arguments: Sequence[str],
        *,
        capture: bool = False,
        quiet: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> Completed:
        """Run a program in the case's environment, with `env` added, and wait for it to end.

        The program is observed, and subject to the case's time-out. Its output is logged unless `quiet`, and
        returned only with `capture`. Raises OSError if it cannot be started.
        """


class Kind(Protocol):
    """A kind of case: a class under the entry-point group `harness.kinds`, built with no arguments.

    A kind whose cases hold inner tests extends `harness.Runner`. Any kind may have these members too:

    - `preload()` does the heavy imports. `run` is then called in a fork of a warm worker process, and not on
      a thread of the main process.
    - `lint(case)` yields errors for `harness lint`, each starting with `case.locate()`.
    - `command(case, root)` returns the arguments that `harness exec` starts.
    - `retarget(case, target, started_in)` returns the case's settings for `--target`, or None if it cannot
      move, or raises `ValueError` for a bad target. `started_in` is the user's working directory.
      `summarize(results, root)` then yields the lines that end the run's output.
    - `built` lists the keys whose paths a build may make, with dots between nested keys. The case then needs
      that build, and under --cov the path leads into its instrumented directory.
    - `sample` is one case as YAML, for `harness init`.
    - `per_file` is a key and a suffix. Each file with that suffix that the key's globs match becomes a case.
    """

    @property
    def schema(self) -> Schema:
        """A JSON Schema of the kind's own manifest keys, whose values arrive in `Case.settings`."""

    def requirements(self, case: Case) -> Requirements:
        """Return what the case needs and depends on. Every run calls this, so it must be cheap."""

    def run(self, case: Case, context: Context) -> Outcome:
        """Run the case once. An uncaught exception fails it."""


class Shard(NamedTuple):
    """One of the parts that `--shard I/N` splits a run into. They are numbered from 1."""

    number: int
    total: int

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


class CoverageSettings(NamedTuple):
    """The `coverage` key of the manifests."""

    # The sources to report on, and those to leave out.
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    # The percentage of lines that must run.
    fail_under: float | None = None
    # Selectors. `fail_under` applies only to a run that has all their cases, by default every case.
    gate: tuple[str, ...] = ()
    # The percentage of changed lines that must run under --cov-diff.
    diff_fail_under: float | None = None
