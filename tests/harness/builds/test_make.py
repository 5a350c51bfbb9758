"""Command builds that run Make, which goes by time stamps."""

import pytest

from tests.kernels.programs import needs_programs

MAKEFILE = "tool: a.o b.o\n\tcat a.o b.o >tool\n%.o: %.c\n\techo $(FLAGS) | cat $< - >$@; echo $@ >>made\n"
BUILD = """
builds:
  tool: {run: 'make FLAGS="${{ coverage_flags }}"', inputs: ['*.c'], outputs: [tool]}
"""


@pytest.fixture
def made(project):
    """A function that runs the build, and returns the objects that Make made."""
    needs_programs("make")
    project.write("Makefile", MAKEFILE)
    project.write("a.c", "good")
    project.write("b.c", "b")
    project.cases("it: {needs: [tool], inputs: [], run: grep good tool}", BUILD)

    def run(*options):
        notes = project.write("made", "")
        project.run(*options)
        return notes.read_text().split()

    run()
    return run


def test_an_edit_that_keeps_the_mtime_is_built(project, made):
    project.edit_in_secret("a.c", "good", "evil")
    assert project.run().verdicts == {"it": "failed"}


def test_after_a_plain_edit_make_does_only_what_it_must(project, made):
    project.write("a.c", "good too")
    assert made() == ["a.o"]


def test_objects_are_made_again_with_and_without_coverage(project, made):
    for options in [("--cov",), (), ("--cov",)]:
        assert made(*options) == ["a.o", "b.o"]
        assert ("--coverage" in (project.root / "tool").read_text()) == bool(options)
