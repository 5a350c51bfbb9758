"""--cluster, with a real scheduler and two workers on loopback."""

import json
import shutil
import signal
import socket
import time

import pytest

from tests.harness.everything import CASES, copied, fill, lcov
from tests.kernels.programs import needs_programs

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    """A scheduler and two workers, which stay in their checkouts while each test fills those anew."""

    def __init__(self, make_project):
        self.checkouts = [make_project(f"worker é {number}") for number in range(2)]
        home = make_project()
        file = home.root / "scheduler.json"
        self.scheduler = self._start(home, "scheduler", "--port", "0", "--scheduler-file", file)
        deadline = time.monotonic() + 60
        while not (file.exists() and file.read_text().endswith("}")):
            assert time.monotonic() < deadline, "the scheduler never started"
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]
        self.option = ("--cluster", self.address)
        self.workers = [None, None]

    def _start(self, project, role, *arguments):
        # To the test's own stderr, which pytest shows if it fails.
        return project.start("dask", role, *arguments, *LOOPBACK, stdout=None, stderr=None)

    def distribute(self, project):
        """Give each worker a copy of the project, and start it if it is not running."""
        from distributed import Client

        for number, checkout in enumerate(self.checkouts):
            for path in checkout.root.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            copied(project, checkout)
            if self.workers[number] is None or self.workers[number].poll() is not None:
                self.workers[number] = self._start(
                    checkout, "worker", self.address, "--no-nanny", "--nthreads=1"
                )
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)

    def stop(self):
        for process in filter(None, (*self.workers, self.scheduler)):
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(make_project):
    started = Cluster(make_project)
    yield started
    started.stop()


def run(project, cluster, *arguments):
    return project.program("harness", "run", *cluster.option, *arguments)


def places(project, names):
    return {project.log(name).split("\n")[0] for name in names}


@pytest.mark.exhaustive
def test_verdicts_logs_and_coverage_come_back_and_are_cached(make_project, cluster):
    needs_programs("cmake", "ninja", "cc")
    project = fill(make_project("a b"))
    alone = copied(project, make_project("alone"))
    cluster.distribute(project)
    report = run(project, cluster, "--cov")
    assert (report.status, report.ran) == (0, CASES), report.output
    assert "refused" not in report.output
    logs = {path.stem for each in cluster.checkouts for path in each.root.glob("build/harness/logs/s/*")}
    assert logs == CASES
    assert project.log("copied") == "good\n"
    assert alone.run("--cov").cases["unit"]["tests"] == report.cases["unit"]["tests"]
    assert lcov(project) == lcov(alone)
    assert project.run("--cov").ran == set()
    project.edit_in_secret("lib/words.py", "good", "evil")
    assert project.run("--cov").verdicts["python-one"] == "failed"


@pytest.mark.slow
def test_every_way_to_end_comes_back_and_cases_get_the_runs_variables(project, cluster, monkeypatch):
    project.cases(
        """
        failed: {run: 'echo the reason; false'}
        crashed: {run: 'kill -SEGV $$'}
        timeout: {run: sleep 60, timeout: 0.2}
        xfailed: {run: 'false', xfail: known}
        passed: {run: 'test "$MOOD ${{ word }}" = "good given"', pass_env: [MOOD]}
        """,
        "params: {word: {default: unset}}",
    )
    cluster.distribute(project)
    monkeypatch.setenv("MOOD", "good")
    report = run(project, cluster, "--word=given")
    assert all(name == verdict for name, verdict in report.verdicts.items()), report.output
    assert "| the reason" in report.output
    assert "worker: tcp://127.0.0.1" in report.cases["failed"]["message"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("keys", ["inputs: [data]", "cache: true"])
def test_a_worker_is_rejected_where_its_inputs_differ(project, cluster, keys):
    project.cases(f"a: {{matrix: {{n: [1, 2, 3, 4, 5, 6]}}, run: 'pwd; grep good data/word', {keys}}}")
    project.write("data/word", "evil")
    cluster.distribute(project)
    cluster.checkouts[0].write("data/word", "good")
    report = run(project, cluster)
    assert set(report.verdicts.values()) == {"failed"}
    assert places(project, report.cases) == {str(cluster.checkouts[1].root)}
    assert "is refused: data/word differs" in report.output

    cluster.checkouts[1].write("data/word", "good")
    report = run(project, cluster)
    assert (report.status, set(report.verdicts.values())) == (1, {"blocked"})
    assert "every worker was refused: data/word differs" in report.output


@pytest.mark.slow
def test_a_stale_checkout_passes_nothing_whose_inputs_are_not_declared(project, cluster):
    project.cases(
        """
        python: {kind: pytest, paths: [tests], env: {PYTEST_DISABLE_PLUGIN_AUTOLOAD: "1"}}
        blind: {run: pwd; grep good word}
        """
    )
    project.write("word", "good")
    project.write("tests/test_it.py", "def test_it(): assert 'good' != 'evil'")
    cluster.distribute(project)
    project.write("word", "evil")
    project.edit_in_secret("tests/test_it.py", "good", "evil")
    report = run(project, cluster)
    assert report.verdicts == {"python": "blocked", "blind": "failed"}, report.output
    assert "tests/test_it.py differs" in report.cases["python"]["message"]
    assert places(project, ["blind"]) == {str(project.root)}


@pytest.mark.slow
def test_a_reply_may_take_longer_to_come_than_the_run_waits_between_polls(project, cluster, monkeypatch):
    from harness.remote.cluster import connection

    monkeypatch.setattr(connection, "_POLL_SECONDS", 0.001)
    project.cases(f"a: {{matrix: {{n: {list(range(12))}}}, run: seq 100000, inputs: []}}")
    cluster.distribute(project)
    report = project.run(*cluster.option)
    assert (report.status, len(report.ran)) == (0, 12), report.output


HANG = "pwd; if test -e ../trap; then sleep 600 & echo $! > ../child.tmp; mv ../child.tmp ../child; wait; fi"


@pytest.mark.slow
def test_a_killed_workers_cases_go_to_the_other(project, cluster, wait_until, is_running):
    project.cases(f"a: {{matrix: {{n: {list(range(12))}}}, run: '{HANG}; sleep 0.1', inputs: []}}")
    cluster.distribute(project)
    beside = cluster.checkouts[0].root.parent
    (beside / "trap").touch()
    process = project.start("harness", "run", *cluster.option)
    wait_until((beside / "child").exists)
    cluster.workers[0].kill()
    cluster.workers[0].wait()
    report = project.finish(process)
    wait_until(lambda: not is_running((beside / "child").read_text()))
    for name in ("trap", "child"):
        (beside / name).unlink()
    assert (report.status, len(report.ran)) == (0, 12), report.output
    assert places(project, report.cases) == {str(cluster.checkouts[1].root)}


@pytest.mark.slow
def test_an_interrupt_ends_the_workers_cases(project, cluster, wait_until, is_running, tmp_path):
    project.cases(
        f"a: {{run: 'sleep 600 & echo $! > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/child; wait'}}"
    )
    cluster.distribute(project)
    process = project.start("harness", "run", *cluster.option)
    wait_until((tmp_path / "child").exists)
    process.send_signal(signal.SIGINT)
    report = project.finish(process)
    assert (report.status, report.verdicts) == (130, {"a": "not_run"})
    wait_until(lambda: not is_running((tmp_path / "child").read_text()))


@pytest.mark.slow
def test_a_worker_in_the_runs_own_checkout_is_rejected(project, cluster):
    project.cases("a: {matrix: {n: [1, 2, 3, 4]}, run: pwd, inputs: []}")
    cluster.distribute(project)
    report = run(cluster.checkouts[0], cluster)
    assert report.status == 0
    assert "it has no checkout of its own" in report.output
    assert places(cluster.checkouts[0], report.cases) == {str(cluster.checkouts[1].root)}


def test_no_scheduler_is_a_clear_error(project, monkeypatch):
    from harness.remote.cluster import connection

    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 0.2)
    project.cases("a: {run: 'true'}")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        report = project.run("--cluster", f"127.0.0.1:{unanswered.getsockname()[1]}")
    assert report.status == 2
    assert "cannot reach a Dask scheduler" in report.output
