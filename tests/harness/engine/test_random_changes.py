"""After any run of changes, the incremental verdicts are those of a clean run."""

import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from harness.deps import check, file_digests
from harness.engine import keys, up_to_date
from harness.process import environment

SEED = int(os.environ.get("RANDOM_CHANGES_SEED", "1"))
EXAMPLES = int(os.environ.get("RANDOM_CHANGES_EXAMPLES", "2"))
MANIFEST = """
suite: s
kind: command
defaults: {inputs: [], observe: false}
builds:
  copy: {run: cp code.txt build/copy, inputs: [code.txt], outputs: [build/copy], observe: false}
  link: {run: cp build/copy build/program, needs: [copy], inputs: [],
         outputs: [build/program], observe: false}
cases:
  built: {run: grep good build/program, needs: [link]}
  file: {run: grep good data.txt, inputs: [data.txt]}
  linked: {run: grep good link.txt, inputs: [link.txt]}
  glob: {run: "test $(cat parts/*.txt | wc -l) = 2", inputs: [parts/*.txt]}
  script: {run: "true; ./script.sh", inputs: [script.sh]}
  tool: {run: judge, tools: [judge]}
  variable: {run: test "$MOOD" = good, pass_env: [MOOD]}
  setting: {run: echo good, expect: {stdout: {contains: good}}}
  raced: {run: sh before.sh command; grep good raced.txt; sh after.sh command, inputs: [raced.txt]}
  staged: {kind: toy, timeout: 60}
"""
# The same tasks, observed and with nothing declared.
UNDECLARED = re.sub(
    r"inputs: \[.*?\]", "cache: true", re.sub(r", (observe: false|tools: \[judge\])", "", MANIFEST)
)
SOURCES = {
    "suites/s.yaml": MANIFEST,
    "compiler/rules.py": "def translate(text):\n    return text.replace('good', 'good')\n",
    "bin/judge": "#!/bin/sh\ntest good = good\n",
    "script.sh": "#!/bin/sh\n",
    # An input that matches nothing is an error in the manifest, so this one always stays.
    "parts/0.txt": "",
    "before.sh": "",
    "after.sh": "",
} | dict.fromkeys(
    ["code.txt", "data.txt", "target.txt", "source.txt", "raced.txt", "parts/1.txt", "parts/2.txt"], "good\n"
)
# Edits of equal length that make a case fail.
FAULTS = {
    "suites/s.yaml": ("echo good", "echo evil"),
    "compiler/rules.py": ("'good')", "'evil')"),
    "bin/judge": ("= good", "= evil"),
} | dict.fromkeys(["code.txt", "data.txt", "target.txt", "source.txt"], ("good", "evil"))
CHANGES = [
    "edit",
    "edit_keeping_size_and_mtime",
    "edit_the_kinds_code",
    "comment_the_kinds_code",
    "add",
    "delete",
    "rename",
    "flip_the_executable_bit",
    "move_the_link",
    "replace_the_tool",
    "change_the_variable",
    "change_a_setting",
    "damage_an_output",
    "damage_the_blobs",
    "edit_during_a_run",
    "revert",
]
PYTEST_SOURCES = {
    "suites/s.yaml": "{suite: s, kind: pytest, cases: {unit: {paths: [tests]}}}",
    "suites/quick.yaml": "env: {PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1'}",
    "data/text": "good",
    "tests/helper.py": "WORD = 'good'",
    "tests/test_imports.py": """
        import helper, pytest
        def test_word(): assert helper.WORD == "good"
        def test_optional(): pytest.raises(ImportError, __import__, "optional")
    """,
    "tests/test_reads.py": """
        import os, pathlib
        def test_text(): assert pathlib.Path("data/text").read_text() == "good"
        def test_names(): assert os.listdir("data") == ["text"] and not os.path.exists("veto")
    """,
}
PYTEST_CHANGES = ["edit_a_module_or_data", "edit_a_test", "add_what_was_missed", "add_a_conftest_or_settings"]


class Changes(RuleBasedStateMachine):
    """Nearly every change flips a verdict, so a change that the cache misses shows at once."""

    def __init__(self, make_project, clean_verdicts, made):
        super().__init__()
        self.make_project = make_project
        self.clean_verdicts = clean_verdicts
        self.made = made
        self.project = make_project()
        self.root = self.project.root
        self.restore()

    @rule(data=st.data())
    def change(self, data):
        """Make one change. This is one rule, since Hypothesis turns some of several off in each example."""
        unmade = [name for name in self.changes if name not in self.made]
        name = data.draw(st.sampled_from(unmade or self.changes))
        self.made.add(name)
        getattr(self, name)(lambda choices: data.draw(st.sampled_from(list(choices))))

    @invariant()
    def verdicts_equal_a_clean_runs(self):
        sources = [
            path for path in sorted(self.root.rglob("*")) if path.relative_to(self.root).parts[0] != "build"
        ]
        state = (type(self), self.mood, *(describe(path, self.root) for path in sources if path.is_file()))
        if state not in self.clean_verdicts:
            clean = self.make_project()
            ignore = shutil.ignore_patterns("build")
            shutil.copytree(self.root, clean.root, symlinks=True, ignore=ignore, dirs_exist_ok=True)
            self.clean_verdicts[state] = self.run(clean)
        assert self.run(self.project) == self.clean_verdicts[state], "the cache is wrong"


class CommandChanges(Changes):
    """Builds, command cases and a kind with stages, which are cached by what they declare."""

    changes = CHANGES
    manifest = MANIFEST

    def restore(self):
        for folder in ("parts", "early"):
            shutil.rmtree(self.root / folder, ignore_errors=True)
        for name, text in {**SOURCES, "suites/s.yaml": self.manifest}.items():
            self.project.write(name, text, executable=text.startswith("#!"))
        self.point_link_at("target.txt")
        self.mood = "good"

    def point_link_at(self, target):
        (self.root / "link.txt").unlink(missing_ok=True)
        (self.root / "link.txt").symlink_to(target)

    def flip(self, name):
        good, evil = FAULTS[name]
        return (good, evil) if good in (self.root / name).read_text() else (evil, good)

    def run(self, project):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", f"{project.root}/early:{project.root}/bin:{os.environ['PATH']}")
            patch.setenv("MOOD", self.mood)
            report = project.run()
        assert report.status in (0, 1), report.output
        return report.verdicts

    def edit(self, pick):
        path = self.root / (name := pick(FAULTS))
        path.write_text(path.read_text().replace(*self.flip(name)) + "\n")

    def edit_keeping_size_and_mtime(self, pick):
        name = pick(["code.txt", "data.txt", "target.txt", "source.txt"])
        self.project.edit_in_secret(name, *self.flip(name))

    def edit_the_kinds_code(self, pick):
        self.project.edit_in_secret("compiler/rules.py", *self.flip("compiler/rules.py"))

    def comment_the_kinds_code(self, pick):
        self.project.write(
            "compiler/rules.py", (self.root / "compiler/rules.py").read_text() + "# A comment\n"
        )

    def add(self, pick):
        self.project.write(f"parts/{pick(range(3, 6))}.txt", "good\n")

    def delete(self, pick):
        (self.root / f"parts/{pick([1, 2])}.txt").unlink(missing_ok=True)

    def rename(self, pick):
        path = pick(
            sorted((self.root / "parts").glob("[1-9]*")) or [self.project.write("parts/1.off", "good\n")]
        )
        path.rename(path.with_suffix(".off" if path.suffix == ".txt" else ".txt"))

    def revert(self, pick):
        self.restore()

    def flip_the_executable_bit(self, pick):
        (self.root / "script.sh").chmod((self.root / "script.sh").stat().st_mode ^ 0o111)

    def move_the_link(self, pick):
        self.point_link_at(
            "script.sh" if os.readlink(self.root / "link.txt") == "target.txt" else "target.txt"
        )

    def replace_the_tool(self, pick):
        text = (self.root / "bin/judge").read_text().replace(*self.flip("bin/judge"))
        self.project.write(f"{pick(['bin', 'early'])}/judge", text, executable=True)

    def change_the_variable(self, pick):
        self.mood = "evil" if self.mood == "good" else "good"

    def change_a_setting(self, pick):
        self.project.edit_in_secret("suites/s.yaml", *self.flip("suites/s.yaml"))

    def damage_an_output(self, pick):
        junk = "evil\n" if "good" in (self.root / "code.txt").read_text() else "good\n"
        self.project.write("build/program", junk)
        if pick([False, True]):
            (self.root / "build/copy").unlink()

    def damage_the_blobs(self, pick):
        for path in (self.root / "build/harness/blobs").iterdir():
            text = path.read_text()
            path.unlink()
            path.write_text("evil" if "good" in text else "good")
        # A change that reruns the case's check, and leaves its first stage to be reused.
        manifest = self.root / "suites/s.yaml"
        manifest.write_text(manifest.read_text().replace("toy, timeout: 60", "toy, timeout: 600"))

    def edit_during_a_run(self, pick):
        """Have the cases read a file that is good only while they run. Its text is new, so they do run."""
        evil = "evil" * (len((self.root / "raced.txt").read_text()) + 1)
        choose = "case $1 in toy) file=source.txt;; *) file=raced.txt;; esac; "
        for name in ("raced.txt", "source.txt"):
            self.project.write(name, evil)
        self.project.write("before.sh", choose + "echo good > $file")
        self.project.write("after.sh", choose + f"printf {evil} > $file" * pick([1, 0]))
        assert self.run(self.project)["raced"] == "passed"
        for name, text in {"before.sh": "", "after.sh": "", "raced.txt": evil, "source.txt": evil}.items():
            self.project.write(name, text)


class UndeclaredChanges(CommandChanges):
    manifest = UNDECLARED


class PytestChanges(Changes):
    """One case of two files. Its verdict here is each test's, so a file that is wrongly reused shows."""

    changes = PYTEST_CHANGES
    mood = ""

    def restore(self):
        for name, text in PYTEST_SOURCES.items():
            self.project.write(name, text)

    def run(self, project):
        report = project.run()
        assert report.status in (0, 1), report.output
        return report.verdicts, [(test["name"], test["status"]) for test in report.cases["unit"]["tests"]]

    def spoil_for_one_run(self, name):
        """Break a file for one run and repair it, so that the next change starts from a cached pass."""
        self.project.edit_in_secret(name, "good", "evil")
        self.verdicts_equal_a_clean_runs()
        self.project.edit_in_secret(name, "evil", "good")

    def add_for_one_run(self, name, text):
        path = self.project.write(name, text)
        self.verdicts_equal_a_clean_runs()
        path.unlink()

    def edit_a_module_or_data(self, pick):
        self.spoil_for_one_run(pick(["tests/helper.py", "data/text"]))

    def edit_a_test(self, pick):
        self.spoil_for_one_run("tests/test_imports.py")

    def add_what_was_missed(self, pick):
        self.add_for_one_run(pick(["data/more", "veto", "tests/optional.py"]), "")

    def add_a_conftest_or_settings(self, pick):
        hook = ("tests/deep/conftest.py", "def pytest_collection_modifyitems(items): del items[:]")
        self.add_for_one_run(*pick([hook, ("pytest.ini", "[pytest]\naddopts = -k imports")]))


def describe(path: Path, root: Path):
    return path.relative_to(root), path.read_bytes(), path.stat().st_mode


@pytest.fixture(scope="module")
def explore(make_project):
    """Return a function that runs random changes, and returns the names of those that it made.

    Clean runs are cached by the state of the files, since the planted faults meet the same states again.
    """
    clean_verdicts = {}

    def run(changes=CommandChanges, examples=EXAMPLES, spare_steps=4):
        made = []

        @seed(SEED)
        def machine():
            made.append(set())
            return changes(make_project, clean_verdicts, made[-1])

        options = settings(
            max_examples=examples,
            stateful_step_count=len(changes.changes) + spare_steps,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        run_state_machine_as_test(machine, settings=options)
        return set().union(*made)

    return run


@pytest.mark.slow
@pytest.mark.parametrize("changes", [CommandChanges, UndeclaredChanges])
def test_incremental_verdicts_equal_a_clean_runs(explore, changes):
    assert explore(changes) == set(CHANGES)


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", ["content", "names", "link"])
def test_a_cache_that_ignores_a_kind_of_dependency_is_caught(explore, monkeypatch, kind):
    usual = check.DependencyCheck.change
    monkeypatch.setattr(
        check.DependencyCheck, "change", lambda own, each: "" if each.kind == kind else usual(own, each)
    )
    with pytest.raises(AssertionError, match="the cache is wrong"):
        explore(UndeclaredChanges)


def explore_pytest(explore):
    """Explore changes to a pytest case, with fewer examples because each run starts pytest."""
    return explore(PytestChanges, examples=max(1, EXAMPLES // 3), spare_steps=0)


@pytest.mark.exhaustive
def test_incremental_pytest_results_equal_a_clean_runs(explore):
    assert explore_pytest(explore) == set(PYTEST_CHANGES)


@pytest.mark.slow
def test_a_pytest_cache_that_ignores_what_files_saw_is_caught(explore, monkeypatch):
    monkeypatch.setattr(check.DependencyCheck, "change", lambda *_: "")
    with pytest.raises(AssertionError, match="the cache is wrong"):
        explore_pytest(explore)


def without_ctime(look):
    def faulty(path):
        mode, stamp = look(path)
        return mode, stamp[1:]

    return faulty


def without_executable_bit(state):
    return lambda *arguments: (found := state(*arguments))._replace(digest=found.digest.rstrip("x"))


def without_variables(of):
    return lambda *arguments: (of(*arguments)[0], {})


def without_outputs(reason):
    return lambda case, key, record, *rest: reason(case, key, record and record._replace(outputs={}), *rest)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("owner", "name", "spoil"),
    [
        (file_digests, "_look", without_ctime),
        (file_digests.FileDigests, "state", without_executable_bit),
        (environment.Environments, "for_case", without_variables),
        (up_to_date, "reason_to_run", without_outputs),
        (keys.Keys, "changed_input", lambda _: lambda *_: None),
    ],
    ids=["trusts mtime", "ignores the executable bit", "ignores variables", "trusts outputs", "misses races"],
)
def test_a_planted_fault_in_the_cache_is_caught(explore, monkeypatch, owner, name, spoil):
    monkeypatch.setattr(owner, name, spoil(getattr(owner, name)))
    with pytest.raises(AssertionError, match="the cache is wrong"):
        explore()
