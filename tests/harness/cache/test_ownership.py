"""The harness deletes only what it can prove that a task or it itself has made."""

import gzip
import os
import random
import signal
import subprocess

import pytest

from tests.harness.builds.test_incremental_builds import cmake

MINE = "a person's\n"


def holds(path, text=MINE):
    return path.is_file() and text in path.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("observe", ["true", "false"])
@pytest.mark.parametrize(
    ("run", "output"),
    [
        ("echo more >> out/mine", "out/mine"),
        ("sed -i 1amore out/mine", "out/mine"),
        ("echo more >> out/mine", "out"),
        ("touch out/made", "out"),
        ("touch out/made", "'out/*'"),
        ("touch link/made", "link"),
    ],
)
def test_a_file_that_was_there_before_survives_reruns_and_clean(project, run, output, observe):
    mine = project.write("out/mine", MINE)
    (project.root / "link").symlink_to("out")
    project.cases(f"it: {{run: {run}, outputs: [{output}], observe: {observe}}}")
    assert project.run().status == project.run().status == project.harness("clean").status == 0
    assert holds(mine) and (project.root / "link").is_symlink()


def test_a_file_that_a_task_has_renamed_is_still_the_users(project):
    project.write("mine", MINE)
    project.cases(
        "it: {run: mkdir -p out; test ! -e mine || mv mine out/moved; touch out/made, outputs: [out]}"
    )
    assert project.run().status == project.run().status == project.harness("clean").status == 0
    assert holds(project.root / "out/moved")


def test_an_output_that_the_user_has_changed_is_kept_and_named(project):
    project.cases("it: {run: touch out/a out/b, outputs: [out/a, out/b]}")
    project.run()
    mine = project.write("out/a", MINE)
    assert "kept out/a" in project.harness("clean").output
    assert holds(mine) and not (project.root / "out/b").exists()


def test_a_former_output_that_became_a_source_is_kept(project):
    project.cases("it: {run: touch table.c, outputs: [table.c]}")
    project.run()
    project.cases("it: {run: cat table.c}")
    mine = project.write("table.c", MINE)
    assert project.run().status == project.harness("clean").status == 0
    assert holds(mine)


@pytest.mark.parametrize("observe", ["true", "false"])
def test_a_file_saved_among_the_outputs_while_the_task_runs_is_kept(project, wait_until, observe):
    run = "touch out/made; until test -e go; do sleep 0.01; done"
    project.cases(f"it: {{run: '{run}', outputs: ['out/*'], observe: {observe}}}")
    process = project.start("harness", "run")
    wait_until((project.root / "out/made").exists)
    project.write("out/mine", MINE)
    project.write("go", "")
    assert project.finish(process).status == project.run().status == project.harness("clean").status == 0
    assert any(map(holds, project.root.rglob("mine")))


@pytest.mark.slow
@pytest.mark.parametrize("is_renamed", [False, True])
@pytest.mark.parametrize("task", ["cases", "builds"])
def test_a_save_over_a_file_that_the_running_task_has_created_is_kept(project, wait_until, task, is_renamed):
    run = "test -e out/cfg || { echo new > out/new; mv out/new out/cfg; }; touch out/b"
    run += "; until test -e go; do sleep 0.01; done"
    project.write(
        "suites/s.yaml",
        f"suite: s\nkind: command\n{task}: {{it: {{run: '{run}', outputs: [out/cfg, out/b]}}}}",
    )
    process = project.start("harness", "run")
    wait_until((project.root / "out/b").exists)
    project.write("out/swap" if is_renamed else "out/cfg", MINE).rename(project.root / "out/cfg")
    project.write("go", "")
    project.finish(process)
    project.run()
    project.harness("clean")
    assert any(map(holds, project.root.rglob("cfg"))) and not (project.root / "out/b").exists()


def test_a_file_that_a_task_has_compressed_is_still_the_users(project):
    project.write("logs/mine", MINE)
    project.cases("it: {run: gzip logs/mine || true, outputs: ['logs/*.gz']}")
    project.run()
    project.run()
    project.harness("clean")
    assert gzip.decompress((project.root / "logs/mine.gz").read_bytes()).decode() == MINE


@pytest.mark.parametrize("inputs", ["[]", "[config.h]"])
def test_an_edit_to_a_file_that_make_once_made_is_set_aside_unless_that_is_an_input(native, inputs):
    native.write("Makefile", "out: config.h\n\tcp config.h out\nconfig.h:\n\techo default > config.h\n")
    native.write("suites/s.yaml", "builds: {b: {run: make, inputs: []}}")
    native.run()
    native.write("suites/s.yaml", f"builds: {{b: {{run: make, inputs: {inputs}}}}}")
    config = native.write("config.h", MINE)
    assert native.run().status == 0
    kept = [config] if "config" in inputs else list(native.root.glob(".set-aside/*/config.h"))
    assert len(kept) == 1 and holds(kept[0])
    assert (native.root / "out").read_text() == config.read_text()


def test_an_output_that_has_come_to_lie_behind_a_link_is_kept(project):
    project.cases("it: {run: echo made > out/a, outputs: [out/a]}")
    project.run()
    (project.root / "out").rename(project.root / "archive")
    (project.root / "out").symlink_to("archive")
    project.harness("clean")
    assert holds(project.root / "archive/a", "made")


def test_files_among_the_reports_are_kept(project):
    project.cases("it: {run: 'false'}")
    names = ["build/reports/notes", "build/reports/logs/notes", "cov/notes", "cov/coverage_report/notes"]
    mine = [project.write(name, MINE) for name in names]
    project.write("build/reports/index.html", MINE)
    project.run("--cov")
    project.harness("clean")
    assert all(map(holds, mine))
    assert any(map(holds, project.root.glob("build/set-aside/build/reports/*/index.html")))
    assert not (project.root / "build/reports/results.json").exists()


def test_clean_takes_from_a_cmake_folder_only_what_the_build_made(native):
    cmake(native, "Ninja")
    mine = native.write("build/b/notes", MINE)
    native.harness("clean")
    assert [path for path in native.root.glob("build/**/*") if path.is_file()] == [mine]


@pytest.mark.slow
def test_a_cmake_folder_with_the_users_settings_is_rejected_and_keeps_them(native):
    built = cmake(native, "Ninja", lists='option(FAST "" OFF)')
    subprocess.run(["cmake", "-DFAST=ON", "build/b"], cwd=native.root, check=True, capture_output=True)
    assert built.run()[0] == "blocked"
    assert "settings that were made by hand: FAST" in built.report.output
    assert "FAST:BOOL=ON" in (native.root / "build/b/CMakeCache.txt").read_text()


@pytest.mark.parametrize("second", ["out/a", "./out/a", "link/a"])
def test_two_tasks_that_name_one_output_are_rejected(project, second):
    project.write("out/keep", "")
    (project.root / "link").symlink_to("out")
    project.cases(f"a: {{run: touch out/a, outputs: [out/a]}}\nb: {{run: touch out/a, outputs: [{second}]}}")
    report = project.harness("lint")
    assert report.status == 2
    assert "s.yaml:5: s:a and s:b both have the output" in report.output and "s.yaml:4" in report.output


def test_a_skipped_task_may_name_the_output_of_another(project):
    project.cases("a: {run: touch a, outputs: [a]}\nb: {run: touch a, outputs: [a], when: {exists: kit}}")
    assert project.run().verdicts == {"a": "passed", "b": "skipped"}


MANIFEST = """
    folder: {run: 'mkdir -p out/sub; cat in >> out/sub/a; date +%N > out/$$', outputs: [out]}
    appends: {run: cat in >> notes, outputs: [notes]}
    edits: {run: 'touch table; sed -i 1istamp table', outputs: [table], cache: true}
    blind: {run: date +%N > gen/$$.c, outputs: ['gen/*.c'], observe: false}
    linked: {run: 'date +%N > link/$$', outputs: [link]}
    golden: {run: cat in, expect: {stdout: {golden: goldens/one}}}
    goldens: {run: 'cat in > "$TMPDIR/a"', expect: {files: {$TMPDIR/.: {golden: goldens/many}}}}
    stalls: {run: 'touch late/$$ started; while test -e stall; do sleep 0.01; done', outputs: [late]}
"""
FOLDERS = ["out", "out/sub", "gen", "kept", "late", "goldens/many", "build", "build/reports", "cov"]
FILES = ["notes", "table", "out/sub/a", "build/reports/junit.xml"]


class User:
    """Edits files and runs the harness at random. Each edit's text must stay somewhere in the project."""

    def __init__(self, project, chance, wait_until):
        self.project, self.chance, self.wait_until = project, chance, wait_until
        self.texts = set()

    def edit(self, folders=FOLDERS, files=FILES):
        root, text = self.project.root, f"person-{len(self.texts)}."
        present = [path for folder in folders[:5] * (files is FILES) for path in root.glob(f"{folder}/*")]
        new = [root / folder / f"{text}c" for folder in folders]
        path = self.chance.choice(
            sorted({*filter(os.path.isfile, present), *new, *map(root.joinpath, files)})
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(f"{text}\n")
        self.texts.add(text)

    def run(self):
        self.project.write("in", f"{self.chance.random()}\n")
        self.project.run(*self.chance.choice([[], ["--update"], ["--force"], ["--cache", "../cache"]]))

    def clean(self):
        assert self.project.harness("clean").status == 0

    def edit_during_a_run(self):
        stall, started = self.project.write("stall", ""), self.project.root / "started"
        started.unlink(missing_ok=True)
        process = self.project.start("harness", "run", "-j8", *["--update"] * self.chance.randrange(2))
        self.wait_until(started.exists)
        self.edit(["late", "gen", "out"], list(self.project.root.glob("late/*")))
        if number := self.chance.choice([0, signal.SIGKILL, signal.SIGINT]):
            process.send_signal(number)
        stall.unlink()
        process.communicate(timeout=60)

    def lost(self):
        paths = (
            os.path.join(parent, name) for parent, _, names in os.walk(self.project.root) for name in names
        )
        found = set()
        for path in (path for path in paths if "/build/harness/" not in path):
            with open(path, errors="replace") as file:
                found.update(file.read().split())
        return self.texts - found


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("OWN_FILES_SEEDS", 2))))
def test_every_byte_that_the_user_wrote_survives_any_sequence(project, wait_until, seed):
    project.cases(MANIFEST)
    project.write("in", "")
    (project.root / "kept").mkdir()
    (project.root / "link").symlink_to("kept")
    user = User(project, chance := random.Random(seed), wait_until)
    for step in range(30):
        act = chance.choices([user.edit, user.run, user.clean, user.edit_during_a_run], [12, 5, 2, 1])[0]
        act()
        assert not user.lost(), f"after step {step}, {act.__name__}"
    assert user.texts
