"""Isolation, parallelism, and what is left when a run is stopped."""

import signal

import pytest


def test_a_command_sees_only_its_own_environment(project, monkeypatch):
    for name in ("SECRET", "PASSED", "LIBRARIES"):
        monkeypatch.setenv(name, "outer")
    project.cases(
        "a: {run: 'cat; ls -A \"$TMPDIR\"; env', pass_env: [PASSED], env: {LIBRARIES: {prepend: [/case]}}}",
        "env: {HOME: null, SET: off, LIBRARIES: {prepend: [lib]}}",
    )
    project.run()
    seen = dict(line.split("=", 1) for line in project.log("a").splitlines())
    assert not {"SECRET", "HOME"} & seen.keys()
    assert (seen["PASSED"], seen["SET"]) == ("outer", "off")
    assert seen["LIBRARIES"] == f"/case:{project.root}/lib:outer"


def test_cases_run_side_by_side_while_others_wait_for_a_resource(project):
    project.cases(
        """
        board:
          matrix: {n: [1, 2, 3]}
          uses: [board]
          run: mkdir taken; until test -e free; do sleep 0.01; done; sleep 0.02; rmdir taken
        free: {run: touch free}
        """,
        "resources: {board: 1}\ndefaults: {timeout: 30}",
    )
    assert list(project.run().verdicts.values()) == ["passed"] * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "verdict"),
    [
        ("run: 'sleep 600 & echo $! > child'", "passed"),
        ("run: 'trap \"\" TERM; sleep 600 & echo $! > child; wait', timeout: 0.5", "timeout"),
    ],
)
def test_no_child_outlives_its_case(project, wait_until, is_running, keys, verdict):
    project.cases(f"a: {{{keys}}}")
    assert project.run().verdicts == {"a": verdict}
    wait_until(lambda: not is_running((project.root / "child").read_text()))


def test_a_flood_of_output_is_cut_in_the_middle(project):
    project.cases("a: {run: 'echo start; yes | head -c 9000000; echo end'}")
    project.run()
    log = project.log("a")
    assert (log[:5], log[-4:]) == ("start", "end\n")
    assert len(log) < 2_200_000


@pytest.mark.slow
@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name
)
def test_a_signal_loses_only_the_cases_in_flight(project, wait_until, is_running, number):
    hang = "test -e go || { sleep 600 & echo $PPID $$ $! > %s.tmp; mv %s.tmp %s.pids; wait; }"
    project.toy_cases(
        f"""
        done:
        command: {{kind: command, needs: ["s:done"], inputs: [], run: "{hang.replace("%s", "command")}"}}
        forked: {{needs: ["s:done"], python: "os.system('{hang.replace("%s", "forked")}')"}}
        waiting: {{needs: ["s:command"]}}
        """
    )
    process = project.start("doit", "s", "-j2")
    wait_until(lambda: len(list(project.root.glob("*.pids"))) == 2)
    pids = [pid for path in project.root.glob("*.pids") for pid in path.read_text().split()]
    assert all(map(is_running, pids))
    process.send_signal(number)
    report = project.finish(process)
    wait_until(lambda: not any(map(is_running, pids)))
    if number != signal.SIGKILL:
        assert (report.status, list(report.verdicts.values())) == (130, ["passed"] + ["not_run"] * 3)

    project.write("go", "")
    report = project.run()
    assert (report.status, report.ran) == (0, {"command", "forked", "waiting"})


@pytest.mark.parametrize("observe", ["true", "false"])
@pytest.mark.parametrize("is_early", [False, True], ids=["in-preload", "before-preload"])
def test_a_worker_that_is_still_loading_dies_with_the_harness(
    project, wait_until, is_running, observe, is_early
):
    project.toy_cases(f"a: {{observe: {observe}, env: {{PYTHONPATH: {{prepend: [start]}}}}}}")
    project.write("compiler/rules.py", "import os\nos.system('mkdir child.$$; exec sleep 600')")
    # Only the case's own worker imports this. It can hold that worker back until the harness is dead.
    hold = f"while {is_early} and not os.path.exists('dead'): time.sleep(0.01)"
    project.write("start/sitecustomize.py", f"import os, time\nos.mkdir(f'worker.{{os.getpid()}}')\n{hold}")
    process = project.start("harness", "run", preexec_fn=lambda: signal.signal(signal.SIGIO, signal.SIG_IGN))
    wait_until(lambda: list(project.root.glob("worker.*")) and list(project.root.glob("child.*")))
    process.kill()
    process.wait()
    project.write("dead", "")
    project.finish(process)
    pids = [path.suffix[1:] for name in ("worker.*", "child.*") for path in project.root.glob(name)]
    wait_until(lambda: not any(map(is_running, pids)))


def test_a_second_run_waits_and_says_so(project, wait_until):
    project.cases(
        "a: {run: 'touch started; until test -e go; do sleep 0.01; done', inputs: [], ignore: [go]}"
    )
    first = project.start("harness", "run")
    wait_until((project.root / "started").exists)
    second = project.start("harness", "run")
    said = second.stdout.readline()
    project.write("go", "")
    assert project.finish(first).status == 0
    assert "Waiting" in said
    assert "1 cached" in project.finish(second).output
