"""Starts the tests' Python for a case, and turns its sessions into remembered files and one outcome."""

import os
import re
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress

import harness
from harness.cache.storage import remove_tree
from harness.coverage import tracing
from harness.kinds.pytest import exchange
from harness.kinds.pytest.exchange import SEARCH, Request, Session
from harness.kinds.runners import shortened
from harness.model import Case, Context, Dependency, InnerTest, Outcome, Piece, Signalled

# The tests get the `sys.path` of plain `pytest`, and may have a module named `harness` of their own.
_SCRIPT = """\
import sys
home, root, folder = sys.argv[1:]
finders = sys.meta_path[:]
sys.path.insert(0, home)
from harness import bytecode
del sys.path[0]
bytecode.install(root, "harness")
from harness.kinds.pytest.driver import main
sys.meta_path[:] = finders
for name in [name for name in sys.modules if name.partition(".")[0] == "harness"]:
    del sys.modules[name]
main(folder)
"""
_ACCOUNT_START = r"(?m)^\S*=+ (ERRORS|FAILURES) =+\S*$"
_MOST_LINES = 120
_MOST_ACCOUNTS = 5


def run_case(case: Case, context: Context) -> Outcome:
    root, folder = str(context.root), str(context.folder / "exchange")
    scratch = _make_scratch(case, root)
    request = Request(
        root,
        scratch,
        list(case.settings.get("paths", ())),
        [*case.settings.get("args", ()), *context.arguments],
        {name: value["setup"] for name, value in context.remembered.items()},
        os.path.dirname(context.measuring(SEARCH).get(tracing.FOLDER, "")),
    )
    os.mkdir(folder)
    exchange.write(f"{folder}/request.json", request)
    home = os.path.dirname(os.path.dirname(harness.__file__))
    try:
        # Each session starts measuring by itself.
        unmeasured = {tracing.AUTOMATIC: ""} if request.coverage else {}
        ended = context.execute([sys.executable, "-P", "-c", _SCRIPT, home, root, folder], env=unmeasured)
    finally:
        # Even after a time-out, the files that had passed by then stay passed.
        sessions = exchange.read_sessions(folder)
        remove_tree(folder)
        with suppress(OSError):  # A process that left the group may still be writing there.
            remove_tree(scratch)
        for session in sessions:
            if session.passed:
                context.remember(session.name, _piece(case, session))
    for status in (ended.status, *(session.status for session in sessions)):
        if status < 0:
            raise Signalled(-status)
    if ended.status or not sessions:
        return Outcome(False, f"(pytest could not be run: exit status {ended.status})", broken=True)
    return _outcome(sessions, context)


def _make_scratch(case: Case, root: str) -> str:
    """Outside the project, as for plain pytest: code that looks upwards from `tmp_path` must not find it."""
    if chosen := case.env.get("TMPDIR"):
        with suppress(OSError):  # Python, too, passes over a TMPDIR that it cannot use.
            return tempfile.mkdtemp(prefix="harness-", dir=os.path.join(root, case.cwd, chosen))
    return tempfile.mkdtemp(prefix="harness-")


def _piece(case: Case, session: Session) -> Piece:
    report, doubt = session.report, ""
    if report.unwatched and case.inputs is None:
        who = session.name or "pytest"
        doubt = f"{who} {report.unwatched} and the case has no `inputs` key, so it always runs"
    elif report.unsteady:
        doubt = f"{report.unsteady} changed while it last ran"
    seen = [Dependency(question, path, answer, tuple(stamp)) for question, path, answer, stamp in report.seen]
    return Piece({"setup": report.setup, "tests": report.tests}, seen, doubt)


def _outcome(sessions: Sequence[Session], context: Context) -> Outcome:
    search = sessions[0].report
    results = {
        name: value["tests"] for name, value in context.remembered.items() if value["setup"] == search.setup
    }
    results |= {session.name: session.report.tests for session in sessions}
    names = (SEARCH, *search.files)
    tests = [InnerTest(*test) for name in names for test in results.get(name, ())]

    kept = results.keys() & set(names) - {session.name for session in sessions}

    if failures := [session for session in sessions if not session.passed]:
        failed = sum(test.status == "failed" for test in tests)
        broken = [session for session in failures if not _failed_a_check(session)]
        title = _mishap(broken[0]) if broken else f"{failed} of {len(tests)} tests failed"
        accounts = [_account(session) for session in sorted(failures, key=_failed_a_check)]
        if len(accounts) > _MOST_ACCOUNTS:
            accounts[_MOST_ACCOUNTS:] = [f"{len(accounts) - _MOST_ACCOUNTS} more files failed. See the log."]
        message = "\n".join([f"({title})", *accounts])
        return Outcome(False, message, tests=tests, broken=bool(broken), explained=True, kept=kept)
    if unrun := [name for name in names if name not in results]:
        return Outcome(False, f"(pytest stopped before {unrun[0]})", tests=tests, broken=True)
    if not any(test.status == "passed" for test in tests):
        why = (
            "every test was skipped or xfailed" if tests else "pytest selected none. Check `paths` and `args`"
        )
        return Outcome(False, f"(no test ran: {why})", tests=tests, broken=True)
    return Outcome(True, tests=tests, reused=len(sessions) == 1 and not search.tests, kept=kept)


def _failed_a_check(session: Session) -> bool:
    """As against a collection error, bad usage or an early exit, which `xfail` must not excuse."""
    report = session.report
    failed = any(status == "failed" for _, status in report.tests)
    return failed and session.status in (0, 1) and (report.complete or report.stopped)


def _mishap(session: Session) -> str:
    where = f" in {session.name}" if session.name else ""
    if session.status == 0:
        return f"pytest exited with status 0{where} before it had run every test"
    return f"pytest exited with status {session.status}{where}"


def _account(session: Session) -> str:
    """pytest's own words, from its first failure on."""
    start = re.search(_ACCOUNT_START, session.output)
    return "\n".join(shortened(session.output[start.start() if start else 0 :], _MOST_LINES))
