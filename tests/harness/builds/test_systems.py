"""A new build system needs only a `BuildSystem` subclass and a line in the registry."""

import re
import textwrap

import pytest

from harness.builds.systems import registry, system
from tests.kernels.programs import needs_programs

CONFIGURE = """\
#!/bin/sh
touch config.status
cat "${0%/*}/rules.mk" >Makefile
"""
RULES = """\
VPATH = ../../lib
all: a.out b.out
%.out: %.txt
\tcat $< >$@; echo made $@
clean:
\trm -f *.out
"""


@pytest.fixture
def autotools(project, monkeypatch):
    """A project that is built by the example in the interface's docstring."""
    needs_programs("make")
    names = {"BuildSystem": system.BuildSystem}
    exec(textwrap.dedent(re.search(r"(?ms)^    class Autotools.*?(?=^\S)", system.__doc__)[0]), names)
    monkeypatch.setitem(registry.BUILD_SYSTEMS, "autotools", names["Autotools"]())
    project.write("lib/configure", CONFIGURE, executable=True)
    project.write("lib/rules.mk", RULES)
    project.write("lib/a.txt", "good")
    project.write("lib/b.txt", "good")
    return project


def define(project, keys=""):
    project.cases(
        "\n".join(f"{n}: {{needs: [x], cache: true, run: grep good build/x/{n}.out}}" for n in "ab"),
        f"builds:\n  x: {{autotools: {{source: lib}}, {keys}}}",
    )


def test_the_example_rebuilds_only_what_an_edit_affects(autotools):
    define(autotools)
    report = autotools.run()
    assert report.verdicts == {"a": "passed", "b": "passed"}, report.output
    assert autotools.run().ran == set()
    autotools.edit_in_secret("lib/a.txt", "good", "evil")
    assert autotools.run().verdicts == {"a": "failed", "b": "passed"}
    log = (autotools.root / "build/harness/logs/build/x.log").read_text()
    assert re.findall(r"(?m)^made (.*)", log) == ["a.out"]


def test_the_example_works_without_the_observer(autotools):
    define(autotools, "observe: false")
    assert autotools.run().verdicts == {"a": "passed", "b": "passed"}
    autotools.edit_in_secret("lib/a.txt", "good", "evil")
    assert autotools.run().verdicts == {"a": "failed", "b": "passed"}
