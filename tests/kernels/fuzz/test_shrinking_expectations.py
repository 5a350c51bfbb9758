"""`kernels shrink` leaves alone what an expectation is about."""

import pytest
import yaml

import kernels
from kernels.cli.main import main
from kernels.codegen import library
from kernels.fuzz.shrinker import shrink_case

CASE = {
    "graph": "x: f32[n]\ny = x * 2 + 1\nreturn y\n",
    "target": "v35",
    "fusion": "none",
    "sizes": [{"n": 3}],
    "data": {"x": {"values": [1, 2, 3]}},
    "tiling": {"cores": 1},
}


@pytest.fixture
def shrink(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "suites").mkdir()

    def run(case, kind="kernel", word="st:a"):
        manifest = {"suite": "st:a", "kind": kind, "cases": {"one": case}}
        (tmp_path / "suites/a.yaml").write_text(yaml.safe_dump(manifest))
        return main(["shrink", word]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("expect", "kept"),
    [
        ({"values": {"y": [3, 5, 7]}}, "graph target sizes data"),
        ({"kernels": 1}, "graph target fusion"),
        ({"groups": [["y"]]}, "graph target fusion"),
        ({"source": {"contains": ["exp"]}}, "graph target fusion"),
        ({"uses": ["nddma"]}, "graph target fusion sizes tiling"),
        ({"avoids": ["in_place"]}, "graph target fusion sizes tiling"),
        ({"stats": {"cycles": 1}}, "graph target fusion sizes tiling data"),
        ({"error": "too large"}, "graph target fusion sizes tiling data"),
    ],
)
def test_an_expectation_that_stays_keeps_its_subject_and_no_more(expect, kept):
    smallest = shrink_case(CASE | {"expect": expect}, lambda keys: "expect" in keys)
    subject = {key: CASE[key] for key in kept.split()}
    assert smallest == {"sizes": [{"n": 1}], **subject, "expect": expect}


def test_values_keep_the_place_of_a_run_with_random_data():
    runs = [{"n": 2}, {"n": 1, "expect": {"values": {"y": [3]}}}, {"n": 5}]
    smallest = shrink_case({"graph": CASE["graph"], "sizes": runs}, lambda keys: "expect" in repr(keys))
    assert smallest["sizes"] == runs[:2]


def test_values_that_the_reference_disagrees_with_are_not_a_compilers_fault(shrink):
    status, out, err = shrink(CASE | {"expect": {"values": {"y": [3, 5, 8]}}})
    assert (status, out) == (2, "")
    assert "the reference itself disagrees with expect.values" in err
    assert "y[2]: got 7.0, expected 8.0" in err


@pytest.mark.slow
def test_a_real_fault_is_shrunk_without_the_disputed_values(shrink, monkeypatch):
    monkeypatch.setitem(library.templates("float"), "mul", "T mul(T a, T b) { return a; }")
    runs = [{"n": 3, "expect": {"values": {"y": [3, 5, 8]}}}]
    status, out, err = shrink({"graph": CASE["graph"], "data": CASE["data"], "sizes": runs})
    (keys,) = yaml.safe_load(out).values()
    assert (status, "expect" in repr(keys), "disagrees" in err) == (0, False, True)
    assert [instruction.op for instruction in kernels.parse(keys["graph"])] == ["mul"]


@pytest.mark.parametrize(("word", "flags"), [("a.prototxt", ""), ("st:a", " --target v35")])
def test_a_recording_must_be_made_a_kernel_case_first(shrink, tmp_path, word, flags):
    (tmp_path / "a.prototxt").write_text('op_name: "abs"')
    status, _, err = shrink({"files": ["*.prototxt"], "target": "v35"}, "replay", word)
    assert status == 2
    assert f"kernels replay a.prototxt{flags} --to-yaml" in err
