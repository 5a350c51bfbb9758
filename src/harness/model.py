"""The data that moves through the harness, and what a kind of case must provide."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

BUILD_PREFIX = "build:"
# The target that stands for a configured build with no `targets`.
ALL_TARGETS = "all"
DEFAULT_TIMEOUT = 300.0

Schema = Mapping[str, Any]
Produce = Callable[[], tuple[Any, Mapping[str, bytes]]]


class Status(StrEnum):
    PASSED = "passed"
    FLAKY = "flaky"
    XFAILED = "xfailed"
    SKIPPED = "skipped"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    XPASSED = "xpassed"
    BLOCKED = "blocked"
    NOT_RUN = "not_run"

    @property
    def fails_run(self) -> bool:
        return self not in _NOT_FAILING


_NOT_FAILING = frozenset({Status.PASSED, Status.FLAKY, Status.XFAILED, Status.SKIPPED})


@dataclass(frozen=True)
class Case:
    """One task of the graph, fully expanded. A build's id starts with `build:`."""

    id: str
    kind: str
    settings: Mapping[str, Any]
    suite: str = ""
    name: str = ""
    variant: str = ""
    needs: tuple[str, ...] = ()
    # What it needs of each configured build among its needs: a target, or else "" for the whole build.
    targets: tuple[tuple[str, str], ...] = ()
    inputs: tuple[str, ...] | None = None
    outputs: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    # Path globs, `network` and `devices` that are no inputs, whatever the observer sees.
    ignore: tuple[str, ...] = ()
    # None leaves it to the kind and to `inputs` whether a pass is remembered.
    cache: bool | None = None
    observe: bool = True
    cwd: str = "."
    env: Mapping[str, str | None] = field(default_factory=dict)
    prepend: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    pass_env: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    timeout: float = DEFAULT_TIMEOUT
    retries: int = 0
    uses: tuple[str, ...] = ()
    when_exists: tuple[str, ...] = ()
    skip: str = ""
    xfail: str = ""
    # What a C compiler needs to measure coverage. Empty without --cov.
    coverage_flags: tuple[str, ...] = ()
    # JSON rows of [key path, file, line, is a block]: as text they cost nothing until they are needed.
    places: str = "[]"
    # The paths that the globs of its matrix stand for, which select it.
    files: tuple[str, ...] = ()
    # For a kind with inner tests: the names or paths of those that the command line asks for, and the shard.
    tests: tuple[str, ...] = ()
    shard: "Shard | None" = None

    def __getstate__(self) -> dict[str, Any]:
        """Without the fields that the class supplies, since every run loads every case."""
        return {name: value for name, value in vars(self).items() if value != getattr(Case, name, ...)}

    @property
    def is_build(self) -> bool:
        return self.id.startswith(BUILD_PREFIX)

    @property
    def is_configured(self) -> bool:
        """Whether it is a build that a build system configures, with a folder and targets."""
        return self.kind.startswith(BUILD_PREFIX)

    @property
    def part(self) -> str:
        """Which of its inner tests are to run, in words. It is empty for all."""
        return "some of its tests" if self.tests else f"shard {self.shard}" if self.shard else ""

    @property
    def slot(self) -> str:
        """The name that it is remembered under. Runs with and without --cov keep their own passes."""
        return covered_slot(self.id) if self.coverage_flags else self.id

    def locate(self, *path: str | int, line: int = 1) -> str:
        """Says where the value at a key path, or else its nearest parent, was written: `suites/x.yaml:14`.

        `line` counts from 1 within a block of text.
        """
        places = {tuple(keys): place for keys, *place in json.loads(self.places)}
        for length in range(len(path), -1, -1):
            if path[:length] in places:
                file, start, is_block = places[path[:length]]
                return f"{file}:{start + line if is_block else start}"
        return self.id


def covered_slot(case_id: str) -> str:
    return f"{case_id}:cov"


@dataclass(frozen=True)
class Build:
    """A command build that a kind contributes, as `build:NAME`. Its fields are a manifest's keys."""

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
    """What a case's verdict depends on, beyond the keys that every case takes."""

    files: Sequence[str | Path] = ()
    tools: Sequence[str] = ()
    pass_env: Sequence[str] = ()
    code: Sequence[str | Path] = ()
    packages: Sequence[str] = ()
    builds: Sequence[Build] = ()
    # Counted like `tools`, but one that is missing blocks nothing: it may be a shell's built-in.
    optional_tools: Sequence[str] = ()
    # The case may do anything, so it always runs unless it has an `inputs` key or `cache: true`.
    needs_inputs: bool = False
    # What the kind lacks on this machine, and how to get it. The case is blocked with these words.
    lacking: str = ""
    # Unobserved, it reports the programs that it runs, so not all that its builds' targets made counts.
    finds_its_programs: bool = False
    # No two tasks that give one of these names run at once.
    exclusive: Sequence[str] = ()
    # False if these requirements and `Outcome.discovered` name all that the case reads.
    observe: bool = True


TestStatus = Literal["passed", "failed", "skipped", "xfailed"]


class InnerTest(NamedTuple):
    """One of the tests inside a case, as the reports list it."""

    name: str
    status: TestStatus


@dataclass(frozen=True)
class Outcome:
    """What a kind says of one run of a case."""

    passed: bool
    message: str = ""
    reused: bool = False
    tests: Sequence[InnerTest] = ()
    # Files worth a look, by label. The report page shows them, and a failure lists them.
    attachments: Mapping[str, str | Path] = field(default_factory=dict)
    # Files that the case turned out to read, or to find missing.
    discovered: Sequence[str | Path] = ()
    # The failure is a broken build or bad input, not a failed check, so `xfail` does not excuse it.
    broken: bool = False
    # The message holds the whole account of the failure, so the end of the log is not shown with it.
    explained: bool = False
    # The case found that it has nothing to check here. The message says why.
    skipped: bool = False
    # The signal that one of its tests died of. The case has crashed.
    signal: int = 0
    # Each of its tests has a verdict, so those that failed are all that is wrong.
    is_complete: bool = False
    # The pieces whose passes it reused, and those of `Case.tests` that named no test.
    kept: Collection[str] = ()
    unmatched: Sequence[str] = ()


class Stage(NamedTuple):
    """A step of a case that is remembered by content. Its files are shared: read them, never write them."""

    value: Any
    files: Mapping[str, Path]
    digests: Mapping[str, str]
    cached: bool


class Dependency(NamedTuple):
    """Something that a task learnt from the file system. `deps.dependencies` lists the kinds."""

    kind: str
    path: str
    fingerprint: str


class InnerResult(NamedTuple):
    """The pass of one part of a case. It holds while the case's key and all that it saw stay the same."""

    value: Any
    seen: Sequence[Dependency]
    # What the pieces of one call of a runner all saw. They hold the same object.
    shared: Sequence[Dependency] = ()
    # Why it must run again whatever happens.
    doubt: str = ""
    # The digests of what was measured as it ran. The harness fills them in.
    coverage: Sequence[str] = ()


class Completed(NamedTuple):
    """A program that has ended. A negative status is the signal that it died of."""

    status: int
    stdout: bytes
    stderr: bytes


class Signalled(Exception):
    """Raised by a kind, with the signal's number, when its program died of a signal. The case has crashed."""


class Context(Protocol):
    """What the harness gives a kind for one run of a case."""

    @property
    def root(self) -> Path: ...
    @property
    def folder(self) -> Path: ...
    @property
    def scratch(self) -> Path: ...
    @property
    def environment(self) -> Mapping[str, str]: ...
    @property
    def jobs(self) -> int: ...
    @property
    def build_only(self) -> bool: ...
    @property
    def update(self) -> bool: ...
    @property
    def code_digest(self) -> str: ...
    @property
    def digests(self) -> Mapping[str, str]: ...
    @property
    def arguments(self) -> Sequence[str]: ...

    def measuring(self, name: str) -> Mapping[str, str]:
        """Return the variables that send coverage to one inner test. Empty without --cov."""

    def stage(self, name: str, key: Any, produce: Produce, *, verdict: bool = False) -> Stage:
        """Returns what `produce` gave for this name and key before, or else calls it."""

    def execute(
        self,
        arguments: Sequence[str],
        *,
        capture: bool = False,
        quiet: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> Completed:
        """Runs a program in the case's environment, with `env` added.

        Its output is logged unless `quiet`, and with `capture` returned.
        """


class Kind(Protocol):
    """A kind of case, found under the entry-point group `harness.kinds` and built with no arguments.

    It may also have `preload()`, which moves `run` into a forked warm worker; `lint(case)`, which yields
    located errors for `harness lint`; `command(case, root)` for `harness exec`; a `sample` for `init`; and
    `per_file`, a key and a suffix, which makes a case of each such file that the key's globs match.
    """

    @property
    def schema(self) -> Schema: ...
    def requirements(self, case: Case) -> Requirements: ...
    def run(self, case: Case, context: Context) -> Outcome: ...


class Result(NamedTuple):
    """The verdict on a case or a build."""

    case: Case
    status: Status
    message: str = ""
    cached: bool = False
    reason: str = ""
    seconds: float = 0.0
    log: str = ""
    tests: tuple[InnerTest, ...] = ()
    attachments: tuple[tuple[str, str], ...] = ()
    # The end of the log, where the message alone does not explain a failure.
    excerpt: str = ""
    # Where its log and attachments are kept for the report page, if it has any.
    details: str = ""
    # The digests of what was measured as it ran.
    coverage: Sequence[str] = ()
    # As in `Outcome`.
    is_complete: bool = False
    unmatched: Sequence[str] = ()


class Shard(NamedTuple):
    """One part of a run, numbered from 1."""

    number: int
    of: int

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


class CoverageSettings(NamedTuple):
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    fail_under: float | None = None
    gate: tuple[str, ...] = ()


class CoverageSummary(NamedTuple):
    """`totals` is empty if no report was written, and `objection` unless the coverage fails the run."""

    totals: str
    objection: str


class Started(NamedTuple):
    case: Case


class Ended(NamedTuple):
    seconds: float
    coverage: CoverageSummary | None = None
    # What fails the run, and shows in no case's status.
    problems: Sequence[str] = ()


Event = Started | Result | Ended
Reporter = Callable[[Event], None]
