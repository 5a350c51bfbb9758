"""examples/cmake_project, used as its README says."""

import shutil
from pathlib import Path

import pytest

from tests.kernels.programs import needs_programs

EXAMPLE = Path(__file__).parents[2] / "examples/cmake_project"


@pytest.mark.exhaustive
def test_the_example_reruns_just_what_each_edit_can_affect(native, monkeypatch):
    needs_programs("c++")
    if not Path("/usr/include/gtest").exists():
        needs_programs("libgtest-dev")
    shutil.copytree(EXAMPLE, native.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build", "cov"))
    monkeypatch.setenv("CMAKE_GENERATOR", "Ninja")
    report = native.harness("-u", "-s", "-j2")
    assert (report.status, len(report.ran)) == (0, 49)
    generators = {name for name in report.ran if "-codegen" in name}

    # The shared library changes, but of what it writes only the chains with a square do.
    native.edit_in_secret("src/emit.cpp", '"t * t"', '"t * u"')
    report = native.run()
    squares = {f"{op}_square-e2e" for op in ("add", "sub", "mul", "max", "min")}
    assert report.ran == {"ctest-emit", *generators, *squares}
    assert {name for name, status in report.verdicts.items() if status != "passed"} == squares

    native.edit_in_secret("include/fuse/emit.hpp", "Four elements", "FOUR elements")
    with (native.root / "suites/pairs.yaml").open("a") as manifest:
        manifest.write("  add_relu_neg:\n")
    report = native.run()
    assert report.ran == {"add_relu_neg-codegen", "add_relu_neg-e2e", *squares}
    assert report.verdicts["add_relu_neg-e2e"] == "passed"

    shutil.rmtree(native.root / "src/v35")
    assert native.run("add_abs").verdicts["add_abs-e2e_v2"] == "skipped"
