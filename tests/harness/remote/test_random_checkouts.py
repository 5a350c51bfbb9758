"""Every kind and both types of build, in two checkouts that share a cache, through any run of changes.

Each file in `SWITCHES` is good or evil, and a case passes only if all that it reads is good. That model is
checked against a clean run, and coverage against a forced one.
"""

import io
import os
import random
import shutil
from collections import Counter

import numpy as np
import pytest

from tests.harness import everything
from tests.kernels.programs import needs_programs

SEED = int(os.environ.get("RANDOM_CHANGES_SEED", "1"))
STEPS = int(os.environ.get("RANDOM_CHANGES_STEPS", "16"))
MAX_EXAMPLE_STEPS = 250

COMPILER_CASES = """
suite: s
kind: kernel
cases:
  kernel:
    target: chip.yaml
    graph: "x: u8[4]\\ny = abs(x)\\nreturn y"
    data: {x: {file: word.npy}}
    expect: {values: {y: [103, 111, 111, 100]}}
  replay: {kind: replay, files: [recorded]}
"""
TENSOR = "shape { dims: 4 } dtype: DTYPE_UINT8"
RECORDING = f"""
op_name: "copy"
input {{ {TENSOR} value_ui: [103, 111, 111, 100] }}
output {{ {TENSOR} path: "stored" }}
test_param {{ error_func: DIFF3 error_threshold: 0 }}
"""
TOOLS = [f"tool-{word}" for word in "abcd"]
# Each file, and the cases that fail once `good` in it has become `evil`.
SWITCHES = {
    "word.txt": ["copied"],
    "src/tool.c": TOOLS,
    "src/shared.c": ["unit", "listed"],
    "src/word.h": ["unit", "listed"],
    "lib/words.py": ["python-one"],
    "source.txt": ["staged"],
    "word.npy": ["kernel"],
    "recorded/stored": ["replay-copy"],
}
CASES = sorted({*everything.CASES, "kernel", "replay-copy"})
COMMENTS = {
    "src/tool.c": "/* */\n",
    "src/shared.c": "/* */\n",
    "lib/words.py": "#\n",
    "compiler/rules.py": "#\n",
}
CHANGES = [
    *["flip"] * 6,
    "comment",
    "pull",
    "revert",
    "wipe",
    "damage_state",
    "damage_cache",
    "damage_a_product",
]


def fill(project, generator):
    everything.fill(project).edit_in_secret("suites/s.yaml", "fail_under: 50", "fail_under:  0")
    project.write("suites/s.yaml", (project.root / "suites/s.yaml").read_text().replace("Ninja", generator))
    project.write("suites/compiler.yaml", COMPILER_CASES)
    project.write("chip.yaml", "extends: base\ncores: 2\n")
    project.write("recorded/copy.prototxt", RECORDING)
    project.write("recorded/stored", "good")
    np.save(saved := io.BytesIO(), np.frombuffer(b"good", np.uint8))
    (project.root / "word.npy").write_bytes(saved.getvalue())
    return project


def evil_files(project):
    return [name for name in SWITCHES if b"evil" in (project.root / name).read_bytes()]


def expected(project, names):
    evil = evil_files(project)
    return {name: "failed" if any(name in SWITCHES[path] for path in evil) else "passed" for name in names}


def rewrite(path, content, keeps_mtime):
    before = path.stat()
    path.write_bytes(content)
    if keeps_mtime:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


class Checkouts:
    def __init__(self, make_project, counts, generator):
        self.counts = counts
        self.projects = [fill(make_project(name), generator) for name in ("one", "a longer/päth")]
        self.cache = self.projects[0].root.parent / "cache"

    def step(self, draw):
        project, other = draw.sample(self.projects, 2)
        change = draw.choice(CHANGES)
        affected = getattr(self, change)(project, other, draw) or draw.sample(CASES, 2)
        names = CASES if draw.random() < 0.1 else affected
        options = ["--cov"] * (draw.random() < 0.3) + ["--cache", str(self.cache)] * (draw.random() < 0.7)
        options += ["--cache-size=200K"] * ("--cache" in options and draw.random() < 0.05)
        report = self.check(project, names, options, change)
        if "--cov" in options and len(report.ran) < len(names) and draw.random() < 0.5:
            merged = everything.lcov(project)
            self.check(project, names, ["--cov", "--force"], change)
            assert merged == everything.lcov(project), "the cache is wrong"
            self.counts["coverage compared"] += 1
        self.counts.update(["steps", change, *(word for word in options if word.startswith("--"))])
        self.counts.update(
            f"{'reused' if case['cached'] else case['status']} verdicts" for case in report.cases.values()
        )

    def check(self, project, names, options, change):
        report = project.run(*(f"s:{name}" for name in names), *options)
        assert report.verdicts == expected(project, names), (
            f"the cache is wrong: {change} {options}\n{report.output}"
        )
        return report

    def flip(self, project, other, draw):
        """Flip a file between good and evil, mostly to good, since only a pass can be wrongly reused."""
        name = draw.choice(list(SWITCHES) + evil_files(project) * 4)
        content = (project.root / name).read_bytes()
        old, new = (b"good", b"evil") if b"good" in content else (b"evil", b"good")
        rewrite(project.root / name, content.replace(old, new), draw.random() < 0.5)
        return SWITCHES[name]

    def comment(self, project, other, draw):
        """Add or remove a comment, which moves every line and changes no verdict."""
        name = draw.choice(list(COMMENTS))
        comment, text = COMMENTS[name], (project.root / name).read_text()
        project.write(name, text.removeprefix(comment) if text.startswith(comment) else comment + text)
        return SWITCHES.get(name, ["staged"])

    def pull(self, project, other, draw):
        """Copy the other checkout's files, with their old time stamps."""
        for name in {*SWITCHES, *COMMENTS}:
            shutil.copy2(other.root / name, project.root / name)
        return draw.sample(CASES, 5)

    def revert(self, project, other, draw):
        evil = evil_files(project)
        for path in (project.root / name for name in evil):
            rewrite(path, path.read_bytes().replace(b"evil", b"good"), True)
        return sorted({case for name in evil for case in SWITCHES[name]})

    def wipe(self, project, other, draw):
        folder = draw.choice(["build", "build/harness", "build/native", "build/harness/coverage", self.cache])
        shutil.rmtree(project.root / folder, ignore_errors=True)

    def damage_state(self, project, other, draw):
        self.damage(project.root / "build/harness", draw)

    def damage_cache(self, project, other, draw):
        self.damage(self.cache, draw)

    def damage(self, folder, draw):
        files = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
        for path in draw.sample(files, len(files) // 4):
            content = path.read_bytes()
            path.unlink()
            path.write_bytes(content.replace(b"evil", b"good")[: draw.choice([len(content) // 2, None])])

    def damage_a_product(self, project, other, draw):
        """Alter a built file so that it gives the wrong verdict if it is trusted."""
        products = {"word": ["copied"], "tool": TOOLS, "native/libshared.so": ["unit", "listed"]}
        name = draw.choice(list(products))
        if (path := project.root / "build" / name).exists():
            content = path.read_bytes()
            rewrite(
                path,
                content.replace(*((b"good", b"evil") if b"good" in content else (b"evil", b"good"))) + b"\0",
                True,
            )
        return products[name]


def explore(make_project, steps):
    needs_programs("cmake", "make", "ninja", "cc")
    counts = Counter()
    for number, start in enumerate(range(0, steps, MAX_EXAMPLE_STEPS)):
        machine = Checkouts(make_project, counts, ("Ninja", "Unix Makefiles")[number % 2])
        for step in range(start, min(steps, start + MAX_EXAMPLE_STEPS)):
            machine.step(random.Random(f"{SEED} {step}"))
    return machine, counts


@pytest.mark.slow
def test_no_run_of_changes_gives_a_wrong_verdict(make_project):
    machine, counts = explore(make_project, STEPS)
    print(dict(sorted(counts.items())))
    assert all(counts[word] for word in ("--cov", "--cache", "reused verdicts", "failed verdicts"))
    clean = everything.copied(machine.projects[0], make_project("clean"))
    assert clean.run().verdicts == expected(clean, CASES)
