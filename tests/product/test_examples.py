"""Runs the manual's examples as they are printed, with the files and values that they take for granted."""

import json
import re
import shutil
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

import kernels
from tests.harness.conftest import Project
from tests.harness.native import CMAKE_HEAD, GTEST_MAIN, LIT_CONFIG
from tests.kernels.onnx_models import model_of
from tests.kernels.programs import needs_programs

ROOT = Path(__file__).parents[2]
SOFTMAX = "x: f32[n, m]\ny = softmax(x)\nreturn y\n"


def find_examples():
    """By page, language and number: `cases yaml 1`."""
    counts = Counter()
    for page in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))):
        for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
            counts[name := f"{page.stem} {language}"] += 1
            yield f"{name} {counts[name]}", text


EXAMPLES = dict(find_examples())
NOT_RUN_HERE = {
    "README sh 1": "is what CI runs",
    "README sh 2": "installs from the network",
    "CONTRIBUTING sh 1": "is what CI runs",
    "checking sh 1": "is part of st:all",
    "fuzzing sh 1": "takes minutes; test_fuzzing.py runs less of it",
    "fuzzing sh 2": "needs a faulty compiler; test_fuzzing.py plants one",
    "onnx sh 1": "installs from the network",
    "onnx sh 2": "is what `.ci/run --full` runs",
    "scaling sh 3": "names other machines; test_cluster.py starts them here",
}
claimed = set()


def example(name):
    """A fixture would do, but every example must be claimed by the time that tests are collected."""
    claimed.add(name)
    return EXAMPLES[name]


def runs(*names):
    return pytest.mark.parametrize("text", list(map(example, names)), ids=names)


def uses(**names):
    return pytest.mark.parametrize(list(names), [pytest.param(*map(example, names.values()), id="")])


def install(shell, entry_points, files):
    """Puts a package on the path of the commands that follow `export PYTHONPATH=$PWD`."""
    groups = tomllib.loads(entry_points)["project"]["entry-points"]
    lines = [f"[{group}]\n{name} = {value}\n" for group in groups for name, value in groups[group].items()]
    shell.write("mine-1.dist-info/entry_points.txt", "".join(lines))
    shell.write("mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    for name, text in {"__init__.py": "", **files}.items():
        shell.write(f"my_package/{name}", text)


def test_every_example_is_run_or_excused():
    assert sorted(EXAMPLES) == sorted([*claimed, *NOT_RUN_HERE])


@runs("README python 1", "python python 1", "python python 2", "host python 1", "checking python 1")
def test_a_program_that_stands_alone(text):
    exec(text, {})


@runs("graphs python 1", "graphs python 2")
def test_a_graph(text):
    assert text.strip().endswith("return " + ", ".join(each.name for each in kernels.parse(text).outputs))


@pytest.mark.slow
@uses(readme="README yaml 2", cases="cases yaml 1", commands="cases sh 1")
def test_a_kernel_case_and_the_kernels_command(shell, readme, cases, commands):
    shell.write(
        "suites/project.yaml", "variants:\n  base: {suffix: ''}\n  v35: {suffix: _v2, with: {target: v35}}\n"
    )
    shell.write("suites/readme.yaml", readme)
    shell.write("suites/cases.yaml", cases.replace("scaled_gelu", "add_abs_test_e2e"))
    shell.write("softmax.graph", SOFTMAX)
    assert "4 passed" in shell("harness run")
    shell(commands)
    assert all(
        (shell.folder / name).stat().st_size for name in ("trace.json", "softmax.c", "pictures/after.dot")
    )


@pytest.mark.slow
@uses(chip="chips yaml 1", data="data yaml 1", numerics="numerics yaml 1", pins="device yaml 1")
def test_a_chip_data_and_pins(shell, chip, data, numerics, pins):
    shell.write("chip.yaml", chip)
    shell.write("data/e.npy", "")
    np.save(shell.folder / "data/e.npy", np.ones((3, 9, 8), np.float32))
    graph = "".join(f"{name}: f32[3, 9, 8]\n" for name in "abcde") + "y = a + b + c + d + e\nreturn y"
    keys = f"target: chip.yaml\ngraph: {json.dumps(graph)}\n{data}{numerics}{pins}".replace("\n", "\n    ")
    shell.write("suites/s.yaml", f"suite: s\nkind: kernel\ncases:\n  a:\n    {keys}")
    assert "1 passed" in shell("harness run")


@uses(
    manifest="manifests yaml 1",
    settings="commands toml 1",
    dodo="commands python 1",
    results="reports json 1",
)
def test_a_manifest_under_doit(shell, manifest, settings, dodo, results):
    files = {"suites/s.yaml": manifest, "pyproject.toml": settings, "dodo.py": dodo, "data/in.txt": ""}
    files["src/tool.c"] = '#include "tool.h"\nint main(void) { puts("tool 1.0"); }\n'
    for name, text in {**files, "src/tool.h": "#include <stdio.h>\n"}.items():
        shell.write(name, text)
    assert "3 passed" in shell("doit package")
    assert (shell.folder / "tool.tgz").exists()
    [shown], first = json.loads(results)["cases"], shell.results["cases"][0]
    assert shown | {"reason": first["reason"], "seconds": first["seconds"]} == first


@runs("builds yaml 1")
def test_a_make_build(shell, text):
    needs_programs("make")
    shell.write("suites/s.yaml", text)
    shell.write("Makefile", "build/tool:\n\tcp word $@\n")
    for word in ("one", "two"):
        shell.write("word", word)
        shell("harness run")
        assert (shell.folder / "build/tool").read_text() == word


@pytest.mark.slow
@runs("manifests yaml 2")
def test_matrices(shell, text):
    needs_programs("cmake", "make", "gcc")
    shell.write("suites/s.yaml", text.replace("gcc, clang", "gcc"))
    shell.write("CMakeLists.txt", f"{CMAKE_HEAD}add_executable(add test/add.c)\nadd_test(add add)")
    shell.write("test/add.c", "int main(void) {}")
    shell.write("test/common.c", "not C")
    assert "3 passed" in shell("harness run")


@pytest.mark.slow
@runs("cmake yaml 2")
def test_meson(shell, text):
    needs_programs("ninja")
    shell.write("suites/s.yaml", text)
    shell.write("meson.build", "project('p')\ntest('a', find_program('true'))")
    assert "1 passed" in shell("harness run")


@pytest.mark.slow
@runs("runners yaml 1")
def test_pytest_and_lit(shell, text):
    shell.write("tests/filecheck/lit.cfg", LIT_CONFIG)
    shell.write("tests/filecheck/a.test", "RUN: true")
    shell.write("suites/s.yaml", text)
    shell.write(
        "tests/python/test_a.py",
        "import pytest\ndef test_a(): pass\n@pytest.mark.slow\ndef test_b(): 1 / 0\n",
    )
    assert "2 passed" in shell("harness run")


@pytest.mark.slow
@uses(manifest="coverage yaml 1", shards="scaling sh 1", cache="scaling sh 2")
def test_coverage_shards_and_a_cache(shell, manifest, shards, cache):
    needs_programs("gcov")
    shell.write(
        "suites/s.yaml",
        manifest + "suite: st:all\nkind: command\ncases:\n  a: {needs: [tool], run: build/tool}",
    )
    shell.write("src/tool.c", "int main(void) { return 0; }\n")
    shell.write("python/empty.py", "")
    shell("harness init")
    in_each, merge = shards.splitlines()
    for number in "1234":
        shell(f"{in_each.replace('2/4', f'{number}/4')}\ncp -r build/reports shard-{number}")
    assert "lines 1 of 1 (100.0%)" in shell(merge)
    shell(f'HOME="$PWD"\n{cache}')
    assert (shell.folder / ".cache/harness/harness-cache").is_dir()


@pytest.mark.slow
@uses(project="cmake yaml 1", pairs="cmake yaml 3")
def test_cmake(shell, project, pairs):
    needs_programs("cmake", "make")
    names = [
        "math_test",
        *(f"{name}_{stage}" for name in ("add_abs", "concat") for stage in ("codegen", "e2e")),
    ]
    lists = "".join(f"add_executable({name} main.c)\n" for name in names)
    lists += 'add_test(math math_test)\nset_tests_properties(math PROPERTIES LABELS "ut;math")\n'
    shell.write("CMakeLists.txt", CMAKE_HEAD + lists)
    shell.write("main.c", GTEST_MAIN + "int check(void) { return 1; }\n")
    shell.write("suites/project.yaml", project)
    shell.write("suites/pairs.yaml", pairs)
    assert "6 passed" in shell("harness run")


@pytest.mark.slow
@uses(load="onnx python 1", backend="onnx python 2", manifest="onnx yaml 1")
def test_onnx(shell, monkeypatch, load, backend, manifest):
    monkeypatch.chdir(shell.folder)
    inputs = "int64[n] input_ids, int64[n] attention_mask, int64[n] token_type_ids"
    body = "t = Add(input_ids, token_type_ids) last_hidden_state = Mul(t, attention_mask)"
    model = model_of(inputs, body, outputs=["last_hidden_state"])
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "/embeddings/Add_output_0"
    onnx.save(model, "model.onnx")
    exec(load, names := {"kernels": kernels, **dict.fromkeys(("ids", "mask", "types"), np.array([3]))})
    assert names["hidden"].tolist() == [18]

    model = model_of("float[4] x, int64[2] shape", "y = Reshape(x, shape)")
    exec(
        backend,
        names := {"kernels": kernels, "model": model, "x": np.ones(4, "f"), "shape": np.array([2, 2])},
    )
    assert names["outputs"]["y"].shape == (2, 2)

    shell.write("suites/s.yaml", manifest)
    (shell.folder / "models").mkdir()
    onnx.save(model_of("float[batch, 4] x", "y = Relu(x)"), "models/dense.onnx")
    assert "1 passed" in shell("harness run")


@pytest.mark.slow
@uses(commands="recording sh 1", own="recording python 1", manifest="recording yaml 1")
def test_recording(shell, commands, own, manifest):
    shell.write(
        "app.py", f"import kernels, numpy\nkernels.compile({SOFTMAX!r}).run({{'x': numpy.ones((2, 3), 'f')}})"
    )
    assert "softmax(x" in shell(commands)
    shell.write("suites/s.yaml", manifest)
    assert "1 passed" in shell("harness run")

    arrays = {"x": np.ones(3), "rows": np.array([2, 0]), "y": np.zeros(2)}
    with kernels.record.recording(2, dir=shell.folder):
        exec(own, {"kernels": kernels, "my_op": np.take, **arrays})
    [path] = shell.folder.glob("gen_case/my_op/*.prototxt")
    assert kernels.record.load(path).params == {"axes": [0, 2], "mode": "FAST"}


@uses(entry_point="plugins toml 1", kind="plugins python 1")
def test_a_kind(shell, entry_point, kind):
    install(
        shell,
        entry_point,
        {"kind.py": kind, "engine.py": "def render(path): return path.read_text().upper()"},
    )
    shell.write("page.txt", "hello")
    shell.write(
        "suites/s.yaml",
        "suite: s\nkind: render\ncases:\n  a: {template: page.txt, expect: {contains: HELLO}}",
    )
    assert "1 passed" in shell("export PYTHONPATH=$PWD; harness run")
    shell.write("page.txt", "goodbye")
    assert "does not contain 'HELLO'" in shell("export PYTHONPATH=$PWD; harness run", status=1)


@uses(entry_point="plugins toml 1", kind="plugins python 2")
def test_a_kind_with_inner_tests(shell, entry_point, kind):
    install(shell, entry_point.replace("RenderKind", "ScriptsKind"), {"kind.py": kind})
    shell.write("t/good.sh", "true")
    shell.write("t/bad.sh", "false")
    shell.write("suites/s.yaml", "suite: s\nkind: render\ncases:\n  a: {dir: t}")
    assert "1 of 2 tests failed" in shell("export PYTHONPATH=$PWD; harness run", status=1)
    assert "1 passed" in shell("export PYTHONPATH=$PWD; harness run a::good")


@pytest.mark.slow
@uses(entry_point="targets toml 1", target="targets python 1", commands="targets sh 2")
def test_a_target(shell, entry_point, target, commands):
    translate = (
        "import kernels\nfrom types import SimpleNamespace as Program\n"
        "def translate(graph): return Program(run=lambda inputs: kernels.reference(graph, inputs))\n"
    )
    install(shell, entry_point, {"__init__.py": translate + target})
    case = {"graph": SOFTMAX, "sizes": [{"n": 2, "m": 3}]}
    shell.write("suites/s.yaml", json.dumps({"suite": "st:backend", "kind": "kernel", "cases": {"a": case}}))
    shorter = commands.replace("kernels fuzz", "kernels fuzz --seed 1 --count 3 --ops add --dtypes i32")
    assert "passed" in shell(f"export PYTHONPATH=$PWD\n{shorter}")


@pytest.mark.slow
def test_adding_an_op_a_pass_and_a_chip_touches_only_the_places_that_are_named(shell):
    """A copy of the compiler comes first on the path."""
    shutil.copytree(ROOT / "kernels", shell.folder / "kernels", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "suites/ops", shell.folder / "suites/ops")
    shutil.copy(ROOT / "suites/project.yaml", shell.folder / "suites")
    project = shell.folder / "suites/project.yaml"
    project.write_text(project.read_text().partition("\ncoverage:")[0])
    for patch in CHANGES:
        apply(patch, shell.folder)
    shell("export PYTHONPATH=$PWD; harness run 'cbrt*-f32*' 'cbrt*-bf16' double_negation on_mini")
    assert Counter(shell.verdicts.values()) == {"passed": 6}


@pytest.mark.slow
@uses(readme="README yaml 1", manifest="own yaml 1", commands="own sh 1")
def test_your_own_kernel(shell, readme, manifest, commands):
    needs_programs("gcov")
    shell.write("src/softmax.c", (ROOT / "examples/own_kernels/src/softmax.c").read_text())
    shell.write("mine.py", EXAMPLES["checking python 1"].partition("kernels.verify")[0])
    shell.write("suites/s.yaml", readme)
    shell("harness lint")
    shell.write("suites/s.yaml", manifest.replace("sizes: auto", "sizes: [{n: 2, d: 9}]"))
    assert "2 passed" in shell(commands)


@pytest.mark.exhaustive
@uses(commands="targets sh 1", known="targets yaml 1")
def test_onnxruntime_as_a_target(shell, commands, known):
    case = {"graph": SOFTMAX, "sizes": [{"n": 2, "m": 3}]}
    shell.write("suites/s.yaml", json.dumps({"suite": "s", "kind": "kernel", "cases": {"a": case}}))
    shell.write("suites/known.yaml", known)
    assert "softmax ok" in shell(commands.replace("--count", "--seed 1 --ops add --dtypes i32 --count"))


CHANGES = [example(f"CONTRIBUTING diff {number}") for number in (1, 2, 4)]


@uses(patch="CONTRIBUTING diff 3", test="CONTRIBUTING python 1")
def test_adding_a_kind(shell, monkeypatch, tmp_path_factory, patch, test):
    shutil.copy(ROOT / "pyproject.toml", shell.folder / "pyproject.toml")
    apply(patch, shell.folder)
    entry_points = tomllib.loads((shell.folder / "pyproject.toml").read_text())["project"]["entry-points"]
    value = entry_points["harness.kinds"]["json"].replace("harness.kinds", "my_package")
    source = (shell.folder / "src/harness/kinds/json_file.py").read_text()
    install(shell, f'[project.entry-points."harness.kinds"]\njson = "{value}"', {"json_file.py": source})
    monkeypatch.syspath_prepend(shell.folder)
    exec(test, names := {})
    [function] = (each for name, each in names.items() if name.startswith("test_"))
    function(Project(tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("bytecode")))


def apply(patch, folder):
    """After `+++ FILE`, added lines follow the line of context before them, or else end the file."""
    for name, hunk in re.findall(r"^\+\+\+ (.*)\n((?:(?!\+\+\+).*\n)*)", patch, re.MULTILINE):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = path.read_text() if path.exists() else ""
        for part in hunk.split("@@\n"):
            old, new = (
                "".join(line[1:] for line in part.splitlines(True) if line[0] in own) for own in (" -", " +")
            )
            assert not old or text.count(old) == 1, f"{name} has changed"
            text = text.replace(old, new) if old else text + new
        path.write_text(text)
