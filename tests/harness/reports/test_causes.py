"""The cause of a failure, as found in what real tools print."""

import pytest

from harness.events import Result
from harness.model import Case, InnerTest, Status
from harness.reports.causes import find_causes, shorten_output

BANNER = "Running main() from ./googletest/src/gtest_main.cc\n[ RUN      ] A.B\n"
OUTPUTS = {
    "GoogleTest under ctest": (
        BANNER + "ROOT/src/a b.c:5: Failure\nValue of: x\n  Actual: 4\n[  FAILED  ] A.B (0 ms)\n(Failed)",
        ("Value of: x Actual: 4", 5),
    ),
    "GoogleTest's XML": ("ROOT/src/a b.c:6\nExpected: (1) > (2)", ("Expected: (1) > (2)", 6)),
    "a compiler in a build directory": (
        "src/a b.c:1:2: warning: failed to inline\n../../src/a b.c:7:3: error: no x",
        ("error: no x", 7),
    ),
    "assert": ("t: src/a b.c:8: main: Assertion `n' failed.", ("main: Assertion `n' failed.", 8)),
    "Unity": (
        "ROOT/src/a b.c:3:fails_well:PASS\nROOT/src/a b.c:9:sums:FAIL: Expected 1 Was 2",
        ("sums:FAIL: Expected 1 Was 2", 9),
    ),
    "FileCheck under lit": ("FAIL.\n# | ROOT/src/a b.c:10:4: error: CHECK: no", ("error: CHECK: no", 10)),
    "Python": (
        'Traceback (most recent call last):\n  File "ROOT/src/a b.c", line 11, in f\n    g()\n'
        '  File "/usr/lib/x.py", line 2, in g\nKeyError: 3',
        ("KeyError: 3", 11),
    ),
    "no place": ("starting\nerror: no input\nleaving\n(Failed)", ("error: no input (Failed)", 0)),
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_cause_is_the_first_failure_that_names_its_place(tmp_path, name):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a b.c").touch()
    output, (summary, line) = OUTPUTS[name]
    tests = (InnerTest("t", "failed", 0, output.replace("ROOT", str(tmp_path))),)
    (cause,) = find_causes(str(tmp_path), Result(Case("s:a", "ctest", {}), Status.FAILED, tests=tests))
    assert (cause.summary, cause.file, cause.line) == (summary, "src/a b.c" if line else "", line)
    assert "Running main" not in cause.text


@pytest.mark.parametrize("is_brief", [False, True])
def test_a_long_output_is_shortened_around_its_cause(is_brief):
    noise = "chatter\n" * 9000
    short = shorten_output(f"{noise}a.c:1: error: here\n{noise}", is_brief=is_brief)
    assert "a.c:1: error: here" in short
    assert len(short) < 25_000
