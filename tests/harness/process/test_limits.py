"""Nothing hangs, and neither messages nor the work for a shared glob grow faster than the job."""

import os
import random
import signal
import time

import pytest

from harness.deps import file_digests, globs
from harness.deps.file_digests import FileDigests
from harness.deps.snapshots import Snapshots

BACKTRACKS = f"{{run: 'touch started; echo {'a' * 60}b', expect: {{stdout: {{matches: '^(a+)+$'}}}}"


def test_a_regular_expression_counts_against_the_time_out(project):
    project.cases(f"it: {BACKTRACKS}, timeout: 0.5}}")
    report = project.run()
    assert report.verdicts == {"it": "timeout"} and "regular expression" in report.output


def test_a_regular_expression_can_be_interrupted(project, wait_until):
    project.cases(f"it: {BACKTRACKS}}}")
    process = project.start("harness", "run")
    wait_until((project.root / "started").exists)
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert project.finish(process).status == 130


@pytest.mark.parametrize(
    ("run", "golden", "expected"),
    [
        ("seq 200000", "".join(f"{n}\n" * (n < 777) or f"{n}x\n" for n in range(1, 200001)), "-777x"),
        ("head -c 3000000 /dev/zero | tr -c a a", "a" * 2000000 + "b", "at byte 2000001"),
        ("head -c 3000000 /dev/zero", "", "offset 0"),
    ],
    ids=["many lines", "one line", "binary"],
)
def test_a_difference_is_short_and_says_where(project, run, golden, expected):
    (project.root / "golden").write_text(golden)
    project.cases(f"it: {{run: '{run}', expect: {{stdout: {{golden: golden}}}}}}")
    message = project.run().cases["it"]["message"]
    assert expected in message and len(message) < 2000


def test_a_message_is_bounded_in_bytes(project):
    project.write(
        "test_a.py", "def test_a():\n    print('x' * 5_000_000)\n    raise Exception('y' * 5_000_000)"
    )
    project.cases("it: {paths: [test_a.py]}", kind="pytest")
    report = project.run()
    assert report.verdicts == {"it": "failed"} and len(report.output) < 30_000
    assert (project.root / "build/reports/junit.xml").stat().st_size < 200_000


@pytest.fixture
def tree(project, monkeypatch):
    monkeypatch.setattr(file_digests, "_CLOCK_TICK", -(10**9))
    for number in range(100):
        project.write(f"src/{number % 5}/{number}.c", "")
    return project


def test_a_glob_that_cases_share_is_not_expanded_for_each(tree, monkeypatch):
    tree.cases(f"it: {{run: 'true', inputs: ['src/**/*.c'], matrix: {{n: {list(range(30))}}}}}")
    searches, usual = [], globs.GlobSearch.__init__
    monkeypatch.setattr(globs.GlobSearch, "__init__", lambda *own: searches.append(own[2]) or usual(*own))
    assert len(tree.run().ran) == 30
    assert searches.count("src/**/*.c") <= 4


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["src", "src/**/*.c", "src/*/1.c", "src/*/inner/*.c"])
def test_a_reused_snapshot_equals_a_new_one(tree, monkeypatch, pattern):
    monkeypatch.setattr("harness.deps.snapshots._MAX_UNWATCHED", 0)
    monkeypatch.setattr(
        file_digests, "_CLOCK_TICK", 10**12
    )  # No stamp is trusted, so it all rests on the watch.
    root, chance = tree.root, random.Random(pattern)
    outside = [tree.write(f"outside/{name}.c", "") for name in ("soft", "hard")]
    (root / "src/1/soft.c").symlink_to(outside[0])
    (root / "src/1/hard.c").hardlink_to(outside[1])
    (root / "src/link").symlink_to(root / "outside")
    snapshots = Snapshots(FileDigests(str(root)))
    for step in range(80):
        for _ in range(3):
            snapshots.expire()
            assert snapshots.changed_path(snapshots.recent(pattern), ()) is None
        folder = root / "src" / chance.choice(["1", "2", "new", "1/inner"])
        path = chance.choice([*outside, *(folder / name for name in ("1.c", "1.c", "new.c", "other.o"))])
        if (action := chance.randrange(8)) == 0 and folder.exists():
            folder.rename(root / f"moved{step}")
        elif action == 1 and path.exists() and path not in outside:
            path.unlink()
        elif action == 2 and path.exists():
            path.chmod(path.stat().st_mode ^ 0o100)
        else:
            os.makedirs(path.parent, exist_ok=True)
            path.write_text("x" * step)
        snapshots.expire()
        assert snapshots.recent(pattern).digest == snapshots.take(pattern).digest, (step, action, path)
    snapshots.close()


def test_a_set_of_patterns_covers_what_any_of_them_could_match():
    chance, parts = random.Random(0), ["a", "ab", "b.c", "*", "a*", "**", "*.c", "[ab]"]
    for _ in range(2000):
        own = ["/".join(chance.choices(parts, k=chance.randint(1, 3))) for _ in range(3)]
        path = "/".join(chance.choices(parts[:3], k=chance.randint(1, 4)))
        assert globs.PatternSet(own).covers(path) == any(globs.could_match(each, path) for each in own)
