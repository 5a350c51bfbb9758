"""Which files of a pytest case run again, and why."""

import os
import py_compile
import re
import subprocess
import sys

import pytest

from tests.kernels.programs import needs_programs

GOOD = "def test_good(): pass\n"
MARKER = "marker = pathlib.Path('build/harness/marker')"


@pytest.fixture
def suite(project):
    """A project with the pytest case `unit`, and a file that no change should rerun."""
    project.cases("unit: {paths: [tests]}", kind="pytest")
    project.write("tests/test_bystander.py", GOOD)
    return project


def add_test(project, name, body):
    """Write `tests/test_NAME.py`, with one test that has this body."""
    project.write(f"tests/test_{name}.py", f"import os, sys, pathlib, pytest\ndef test_it():\n    {body}\n")


def files_run(project, *arguments, verdict="passed"):
    """Run the case, check its status, and return the short names of the files whose tests ran."""
    report = project.run(*arguments)
    assert report.verdicts == {"unit": verdict}, report.output
    started = re.findall(r"^tests/\S*test_(\w+)\.py ", project.log("unit"), re.MULTILINE)
    return sorted(started) if report.ran else []


def why(project):
    """Return what `harness why` says of the case."""
    return project.harness("why").output.removeprefix("s:unit: ").strip()


@pytest.mark.slow
def test_only_the_files_that_were_edited_added_or_failed_run(suite):
    add_test(suite, "edited", "assert 1 == 1")
    assert files_run(suite) == ["bystander", "edited"]
    assert why(suite) == "up to date"

    suite.edit_in_secret("tests/test_edited.py", "== 1", "== 2")
    assert why(suite) == "would run: tests/test_edited.py changed"
    assert files_run(suite, verdict="failed") == ["edited"]
    add_test(suite, "added", "pass")
    assert files_run(suite, verdict="failed") == ["added", "edited"]

    (suite.root / "tests/test_edited.py").unlink()
    case = suite.run().cases["unit"]
    assert (case["status"], case["cached"], len(case["tests"])) == ("passed", True, 2)
    assert files_run(suite, "--force") == ["added", "bystander"]


@pytest.mark.slow
def test_a_file_depends_on_what_it_imported_opened_listed_or_missed(suite):
    suite.write("tests/helper.py", "VALUE = 1\n")
    suite.write("data/text", "good")
    suite.write("data/behind_link", "good")
    suite.write("listed/one", "")
    add_test(suite, "imports", "import helper; assert helper.VALUE == 1")
    add_test(suite, "opens", "assert pathlib.Path('data/text').read_text() == 'good'")
    add_test(suite, "lists", "assert os.listdir('listed') == ['one']")
    add_test(suite, "misses", "assert not os.path.exists('data/absent')")
    add_test(suite, "misses_module", "pytest.raises(ImportError, __import__, 'optional')")
    add_test(
        suite,
        "links",
        "link = pathlib.Path(os.environ['TMPDIR'], 'link'); link.symlink_to(os.path.abspath('data')); "
        "assert (link / 'behind_link').read_text() == 'good'",
    )
    # Python would take this for the source's after the edit below.
    py_compile.compile(suite.root / "tests/helper.py")
    assert len(files_run(suite)) == 7
    suite.write("data/unread", "")
    assert why(suite) == "up to date"

    suite.edit_in_secret("tests/helper.py", "1", "2")
    suite.write("listed/two", "")
    assert why(suite) == "would run: listed/two was added, tests/helper.py changed"
    suite.edit_in_secret("data/text", "good", "evil")
    suite.edit_in_secret("data/behind_link", "good", "evil")
    suite.write("data/absent", "")
    suite.write("tests/optional.py", "")
    assert "bystander" not in files_run(suite, verdict="failed")
    assert "6 failed, 1 deselected" in suite.log("unit")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tests/conftest.py", "def pytest_runtest_call(): assert False"),
        ("tests/new/conftest.py", "def pytest_collection_modifyitems(items): items.clear()"),
        ("pytest.ini", "[pytest]\npython_functions = none"),
    ],
)
def test_a_conftest_or_settings_file_added_later_reruns_the_files(suite, name, text):
    assert files_run(suite) == ["bystander"]
    suite.write(name, text)
    assert "was added" in why(suite)
    assert suite.run().verdicts == {"unit": "failed"}


@pytest.mark.slow
def test_a_new_version_of_an_installed_package_reruns_the_files(suite):
    suite.cases("unit: {paths: [tests], env: {PYTHONPATH: {prepend: [lib]}}}", kind="pytest")
    suite.write("lib/thing-1.0.dist-info/METADATA", "Name: thing\nVersion: 1.0\n")
    assert files_run(suite) == ["bystander"]
    suite.write("lib/notes.txt", "")
    suite.write("lib/unused.py", "")
    assert files_run(suite) == []
    suite.write("lib/other-2.0.dist-info/METADATA", "Name: other\nVersion: 2.0\n")
    assert why(suite) == "would run: lib/other-2.0.dist-info was added"
    assert files_run(suite) == ["bystander"]
    suite.write("lib/sitecustomize.py", "")
    assert files_run(suite) == ["bystander"]


@pytest.mark.slow
def test_what_a_subprocess_or_native_code_reads_counts_for_its_file_alone(suite):
    for name in ("started", "native"):
        suite.write(f"data/{name}", "good")
    add_test(suite, "starts", "assert os.system('grep -q good data/started') == 0")
    add_test(suite, "loads", "import ctypes; assert ctypes.CDLL(None).fopen(b'data/native', b'r')")
    suite.run()
    assert why(suite) == "up to date"
    suite.edit_in_secret("data/started", "good", "evil")
    assert files_run(suite, verdict="failed") == ["starts"]
    suite.edit_in_secret("data/started", "evil", "good")
    (suite.root / "data/native").unlink()
    assert files_run(suite, verdict="failed") == ["loads", "starts"]


# For each way to share data that is read only once: the files to write, and a test's body.
SHARED = {
    "an import": (
        {"tests/shared.py": "VALUE = open('data').read()"},
        "import shared; assert shared.VALUE == 'good'",
    ),
    "an import's import": (
        {"tests/shared.py": "from deeper import VALUE", "tests/deeper.py": "VALUE = open('data').read()"},
        "import shared; assert shared.VALUE == 'good'",
    ),
    "importlib": (
        {"tests/shared.py": "VALUE = open('data').read()"},
        "import importlib; assert importlib.import_module('shared').VALUE == 'good'",
    ),
    "a cache": (
        {"tests/shared.py": "import functools\n@functools.cache\ndef load(): return open('data').read()"},
        "import shared; assert shared.load() == 'good'",
    ),
    "a global": (
        {
            "tests/shared.py": "V = None\ndef load():\n    global V\n"
            "    V = V or open('data').read()\n    return V"
        },
        "import shared; assert shared.load() == 'good'",
    ),
    "a session fixture": (
        {
            "tests/conftest.py": "import pytest\n@pytest.fixture(scope='session')\n"
            "def value(): return open('data').read()"
        },
        "assert request.getfixturevalue('value') == 'good'",
    ),
    "a fixture that loads late": (
        {
            "tests/conftest.py": "import functools, pytest\n@pytest.fixture(scope='session')\n"
            "def load(): return functools.cache(lambda: open('data').read())"
        },
        "assert request.getfixturevalue('load')() == 'good'",
    ),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize(("way", "args"), [*((way, "[]") for way in SHARED), ("a cache", "[-p, xdist, -n2]")])
def test_a_file_depends_on_what_another_file_read_first_for_it(suite, way, args):
    files, body = SHARED[way]
    suite.cases(f"unit: {{paths: [tests], args: {args}}}", kind="pytest")
    for name, text in {**files, "data": "good"}.items():
        suite.write(name, text)
    for name in ("first", "second"):
        suite.write(f"tests/test_{name}.py", f"def test_it(request): {body}")
    assert suite.run().verdicts == {"unit": "passed"}
    assert why(suite) == "up to date"
    suite.edit_in_secret("data", "good", "evil")
    assert [test["status"] for test in suite.run().cases["unit"]["tests"]] == ["passed", "failed", "failed"]
    assert "[2 items]" in suite.log("unit") or "1 deselected" in suite.log("unit")


def test_what_a_file_leaves_in_a_module_counts_only_for_the_files_after_it(suite):
    suite.write("tests/shared.py", "KEPT = []")
    suite.write("data", "good")
    for name, body in {"a": "pass", "b": "shared.KEPT.append(open('data').read())", "c": "pass"}.items():
        add_test(suite, name, f"import shared; {body}")
    suite.run()
    suite.edit_in_secret("data", "good", "evil")
    assert files_run(suite) == ["b", "c"]


def test_a_file_depends_on_what_a_library_has_kept_from_an_earlier_file(suite):
    needs_programs("cc")
    source = (
        '#include <stdio.h>\nint first(void) { static int c; return c = c ? c : fgetc(fopen("data", "r")); }'
    )
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", suite.root / "libfirst.so"],
        input=source,
        text=True,
        check=True,
    )
    suite.write("data", "good")
    for name in "ab":
        add_test(suite, name, "import ctypes; assert ctypes.CDLL('./libfirst.so').first() == ord('g')")
    suite.run()
    suite.edit_in_secret("data", "good", "evil")
    assert files_run(suite, verdict="failed") == ["a", "b"]


@pytest.mark.slow
def test_a_conftest_counts_only_for_the_files_below_it_unless_it_has_hooks(suite):
    suite.write("tests/sub/conftest.py", "A = 1")
    suite.write("tests/sub/test_below.py", GOOD)
    suite.run()
    suite.write("tests/sub/conftest.py", "A = 2")
    assert files_run(suite) == ["below"]
    suite.write("tests/sub/conftest.py", "def pytest_runtestloop(): pass")
    assert files_run(suite) == ["below", "bystander"]


def test_a_file_reruns_if_it_changed_what_it_read_but_not_for_what_it_only_wrote(suite):
    suite.write("counter", "")
    add_test(suite, "writes", "made = pathlib.Path('made'); made.write_text('x'); assert made.read_text()")
    add_test(suite, "temporary", "import tempfile; tempfile.TemporaryDirectory().cleanup()")
    add_test(suite, "races", "raced = pathlib.Path('counter'); raced.write_text(raced.read_text())")
    suite.run()
    assert why(suite).startswith("would run: counter changed while it last ran")
    assert files_run(suite) == ["races"]


def test_a_file_that_relies_on_a_neighbours_imports_passes_and_depends_on_that_neighbour(suite):
    suite.write("tests/package/__init__.py", "")
    suite.write("tests/package/part.py", "")
    suite.write("tests/test_thorough.py", f"import package.part\n{GOOD}")
    add_test(suite, "leaning", "import package; package.part")
    assert [test["status"] for test in suite.run().cases["unit"]["tests"]] == ["passed"] * 3
    suite.write("tests/test_thorough.py", GOOD)
    assert set(files_run(suite, verdict="failed")) == {"leaning", "thorough"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("imported", "check"),
    [
        ("import plugin", "not registry.KNOWN"),
        ("import os; os.environ['MODE'] = 'x'", "'MODE' not in os.environ"),
    ],
)
def test_a_file_reruns_when_importing_a_neighbour_starts_to_affect_it(suite, imported, check):
    suite.write("tests/registry.py", "KNOWN = []")
    suite.write("tests/plugin.py", "import registry\ndef hook(): pass\nregistry.KNOWN.append(hook)")
    suite.write("tests/test_user.py", f"import os, registry\ndef test_it(): assert {check}")
    assert files_run(suite) == ["bystander", "user"]
    suite.write("tests/test_neighbour.py", f"{imported}\n{GOOD}")
    assert "user" in files_run(suite, verdict="failed")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "mode"),
    [
        ("VALUE", "prepend"),
        ("TABLE['a']", "importlib"),
        ("Settings.value", "prepend"),
        ("settings.value", "importlib"),
    ],
)
def test_a_file_depends_on_a_neighbour_whose_import_sets_what_it_uses(suite, place, mode):
    suite.cases(
        f"unit: {{paths: [tests], args: [--import-mode={mode}], env: {{PYTHONPATH: lib}}}}", kind="pytest"
    )
    suite.write("lib/shared.py", "VALUE, TABLE = 0, {}\nclass Settings: value = 0\nsettings = Settings()")
    suite.write("tests/test_a_user.py", f"import shared\ndef test_it(): assert shared.{place} == 1")
    suite.write("tests/test_setter.py", f"import shared\nshared.{place} = 1\n{GOOD}")
    assert suite.run().status == 0
    suite.edit_in_secret("tests/test_setter.py", "= 1", "= 2")
    assert files_run(suite, verdict="failed") == ["a_user", "setter"]


def test_a_file_depends_on_the_one_that_wrote_what_it_reads_in_tmpdir(suite):
    path = "pathlib.Path(os.environ['TMPDIR'], 'built')"
    add_test(suite, "a_writer", f"{path}.write_text('good')")
    add_test(suite, "b_reader", f"assert {path}.read_text() == 'good'")
    assert suite.run().status == 0
    suite.edit_in_secret("tests/test_a_writer.py", "good", "evil")
    assert files_run(suite, verdict="failed") == ["a_writer", "b_reader"]


@pytest.mark.slow
def test_a_file_that_an_earlier_one_breaks_does_not_pass_by_running_alone(suite):
    suite.write("tests/shared.py", "STATE = []")
    add_test(suite, "a_harms", "import shared; shared.STATE.append(1)")
    add_test(suite, "b_harmed", "import shared; assert not shared.STATE")
    assert [suite.run().verdicts["unit"] for _ in range(3)] == ["failed"] * 3
    add_test(suite, "a_harms", "pass")
    assert [suite.run().cases["unit"]["cached"] for _ in range(2)] == [False, True]


@pytest.mark.slow
def test_a_package_that_a_test_installs_in_tmpdir_counts_for_that_file_alone(suite):
    install = (
        "d = pathlib.Path(os.environ['TMPDIR'], 'site-packages'); d.mkdir(); (d / 'new.py').write_text('')"
    )
    add_test(suite, "a", f"{install}; sys.path.append(str(d)); import new; sys.path.pop()")
    suite.run()
    add_test(suite, "a", f"{install}; sys.path.append(str(d)); import new; sys.path.pop(); pass")
    assert files_run(suite) == ["a"]


# For each type of leak: the statement that causes it, and an expression that is true without it.
LEAKS = {
    "variable": ("os.environ['LEFT'] = '1'", "'LEFT' not in os.environ"),
    "directory": ("os.chdir('tests')", "os.path.exists('suites')"),
    "global": ("lib.MODE = 'fast'", "lib.MODE == 'safe'"),
    "nested item": ("lib.CONFIG['log']['level'] = 2", "lib.CONFIG['log']['level'] == 1"),
    "attribute": ("lib.Thing.size = 2", "lib.Thing.size == 1"),
    "installed": ("stat.S_ISDOOR = None", "stat.S_ISDOOR"),
    "fixture": ("shared['user'] = 'root'", "shared['user'] == 'guest'"),
    "addition": ("lib.PLUGINS.append('mine')", "not lib.PLUGINS"),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("leak", LEAKS)
def test_what_one_file_leaves_in_the_process_reaches_a_later_one_whichever_is_edited(suite, leak):
    suite.write(
        "tests/lib.py", "MODE, CONFIG, PLUGINS = 'safe', {'log': {'level': 1}}, []\nclass Thing: size = 1"
    )
    suite.write(
        "tests/conftest.py",
        "import pytest\n@pytest.fixture(scope='session')\ndef shared(): return {'user': 'guest'}",
    )

    def edit(name, body):
        suite.write(f"tests/test_{name}.py", f"import lib, os, stat\ndef test_it(shared): {body}")

    change, check = LEAKS[leak]
    edit("a", "pass")
    edit("b", f"assert {check}")
    suite.run()
    edit("a", change)
    assert "b" in files_run(suite, verdict="failed")
    if leak in ("variable", "fixture"):
        edit("b", "pass")
        suite.run()
        edit("a", f"{change}  # It leaves the same.")
        assert files_run(suite) == ["a"]
        edit("b", f"assert {check}")
        assert files_run(suite, verdict="failed") == ["a", "b"]


def test_a_flaky_file_is_not_retried_as_if_it_were_order_dependent(suite):
    add_test(suite, "flaky", f"{MARKER}; marker.exists() or marker.touch().no_such_attribute")
    assert suite.run().verdicts == {"unit": "failed"}


@pytest.mark.slow
def test_a_retry_runs_only_what_failed_and_does_not_cache_it(suite):
    suite.cases("unit: {paths: [tests], retries: 1}", kind="pytest")
    add_test(suite, "flaky", f"{MARKER}; marker.exists() or marker.touch() + 1")
    assert files_run(suite, verdict="flaky") == ["bystander", "flaky", "flaky"]
    assert files_run(suite) == ["flaky"]
    assert files_run(suite, "--repeat", "2") == ["bystander", "bystander", "flaky", "flaky"]


@pytest.mark.exhaustive
def test_a_time_out_names_its_file_and_keeps_the_passes_before_it(suite):
    suite.cases("unit: {paths: [tests], timeout: 6}", kind="pytest")
    add_test(suite, "stuck", "import time; time.sleep(600)")
    report = suite.run()
    assert report.verdicts == {"unit": "timeout"}
    assert "tests/test_stuck.py::test_it was still running" in report.output
    add_test(suite, "stuck", "pass")
    assert files_run(suite) == ["stuck"]


@pytest.mark.slow
def test_a_run_with_nothing_to_do_imports_no_pytest_and_a_lost_record_costs_a_rerun(suite):
    suite.run()
    heavy = {"pytest", "harness.process.pool"}
    script = f"import sys, harness.cli; harness.cli.main(); print({heavy} & set(sys.modules))"
    output = subprocess.check_output([sys.executable, "-c", script, "run"], cwd=suite.root, text=True)
    assert re.fullmatch(r"1 passed \(1 cached\) in .*\nset\(\)\n", output)
    os.truncate(suite.root / "build/harness/pieces/s/unit.pieces", 100)
    assert files_run(suite) == ["bystander"]
