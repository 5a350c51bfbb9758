"""`harness watch`, and the order in which cases start."""

import signal

import pytest

WATCHING = "Watching for changes"


@pytest.fixture
def watch(project):
    processes = []

    def start(*arguments):
        processes.append(project.start("harness", "watch", *arguments))
        return processes[-1]

    yield start
    for process in processes:
        process.terminate()
        process.communicate()


def until_idle(process):
    lines = []
    while WATCHING not in (line := process.stdout.readline()):
        assert line, "".join(lines)
        lines.append(line)
    return "".join(lines)


@pytest.mark.slow
def test_each_save_reruns_what_it_affects_and_a_broken_manifest_ends_nothing(project, watch):
    cases = """
        a: {run: grep good build/copy, needs: [copy], inputs: []}
        b: {run: grep good ../outside, inputs: [../outside]}
        litter: {run: echo ran >> litter}
    """
    build = "builds: {copy: {run: cp word build/copy, inputs: [word], outputs: [build/copy]}}"
    project.cases(cases, build)
    for name in ("word", "../outside"):
        project.write(name, "good")
    process = watch("s")
    assert "3 passed in" in until_idle(process)
    project.edit_in_secret("word", "good", "evil")
    assert "2 passed (1 cached), 1 failed" in until_idle(process)
    project.cases("a: {rn: x}")
    assert "unknown key 'rn'" in until_idle(process)
    project.write("word.new", "good").replace(project.root / "word")
    until_idle(process)
    project.cases(cases, build)
    while "3 passed" not in until_idle(process):
        pass
    project.write("../outside", "evil")
    assert "FAILED s:b" in until_idle(process)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130


@pytest.mark.slow
def test_a_save_during_a_run_starts_another(project, watch, wait_until):
    wait = "touch ../started; until test -e ../go; do sleep 0.01; done"
    project.cases(f"a: {{run: 'grep good word; {wait}', inputs: [word]}}")
    project.write("word", "good")
    process = watch()
    wait_until((project.root.parent / "started").exists)
    project.write("word", "evil")
    project.write("../go", "")
    output = until_idle(process)
    assert output.index("1 passed") < output.index("word changed") < output.index("1 failed")


def test_stopping_it_stops_the_run(project, watch, wait_until, is_running):
    project.cases("a: {run: 'sleep 600 & echo $! > new; mv new child; wait'}")
    process = watch()
    wait_until((project.root / "child").exists)
    process.terminate()
    assert process.wait() == 130
    wait_until(lambda: not is_running((project.root / "child").read_text()))


@pytest.mark.slow
@pytest.mark.parametrize("needs", ["[]", "[always]"])
def test_failures_go_first_then_new_cases_then_the_slowest(project, needs):
    def cases(**scripts):
        lines = (f"{name}: {{run: 'echo {name} >> order; {script}'}}" for name, script in scripts.items())
        project.cases("\n".join(lines), f"builds: {{always: {{run: 'true'}}}}\ndefaults: {{needs: {needs}}}")

    scripts = {"quick": "true", "slow": "sleep 0.5", "slowest": "sleep 1", "bad": "false"}
    cases(**scripts)
    project.run("-j1")
    assert (project.root / "order").read_text().split() == list(scripts)
    (project.root / "order").unlink()
    cases(**dict.fromkeys([*scripts, "new"], "true"))
    report = project.run("-j1")
    assert (project.root / "order").read_text().split() == ["bad", "new", "slowest", "slow", "quick"]
    assert list(report.cases) == [*scripts, "new"]
