"""Whatever a manifest holds, it loads or gets located errors. FUZZ_ROUNDS=N runs N times as many."""

import copy
import json
import random
import re

import pytest
import yaml

from harness.errors import HarnessError
from harness.kinds.registry import KindRegistry
from harness.manifest import expansion
from harness.manifest.expansion import check_case_count
from harness.manifest.loader import Loader
from harness.manifest.nodes import MAX_CASES, Problems
from harness.manifest.schema import CASE_KEYS, FILE_KEYS
from tests.savings import ROUNDS, mutated

MANIFEST = """\
version: 1
params:
  kit: {default: /opt/kit, env: NOT_SET_ANYWHERE, path: true}
values:
  formats: &formats [csv, json]
  shape: {n: 2, words: [a, "${{ name }}"]}
env:
  LIBS: {prepend: ["${{ kit }}/lib"]}
variants:
  base: {suffix: "", with: {target: base}}
  wide: {suffix: _w, when: {exists: suites}, with: {matrix: {n: [1, 2]}}}
resources: {board: 1}
builds:
  tool: {run: "cc ${{ coverage_flags }}", inputs: [suites/*.yaml], outputs: [build/tool]}
  native:
    cmake: {source: ., build: build/native, defines: {TEST: ON}, targets: [math]}
groups:
  all: [s, "build:tool"]
coverage: {include: [src], fail_under: 90, gate: [all]}
suite: s
kind: command
defaults: &defaults {timeout: 60}
cases:
  convert:
    <<: *defaults
    needs: [tool]
    uses: [board]
    matrix: {format: "${{ formats }}", other: *formats}
    sequence: format
    run: |
      build/tool --format ${{ format }} "${{ shape.words }}"
    expect: {exit: 0, stdout: {matches: [a+], golden: out.txt}}
  math: {kind: gtest, binary: "${{ builds.native.dir }}/math", needs: ["native:math"]}
  tests: {kind: ctest, dir: build/native, labels: [fast], variants: {wide: {retries: 1}}}
  unit: {kind: pytest, paths: [suites], variants: [base, wide]}
  again: {kind: replay, skip: later, files: [x/*.prototxt]}
  add:
    kind: kernel
    graph: "a: f32[n]\\nreturn a"
    sizes: [{n: "${{ shape.n }}"}]
    tolerance: {rtol: 1e-5}
    data: {a: {uniform: [0, 1]}}
"""
FRAGMENTS = [
    *"[]{}:,-?&*!|>'\"#%@`\\\t\n\r\0\x1a\x85\xa0\u2028\ufeff",
    *("\n  ", ": ", "- ", "---\n", "...\n", "<<: ", "*formats", "*defaults", "&formats ", "!!str ", "!%ff "),
    *("${{", "}}", "${{ shape }}", "|+9\n", '"\\ud800"', '"\\U99999999"', "%YAML 9.9\n", "%TAG ! !\n"),
]
WORDS = [
    *(
        "",
        " ",
        "a",
        "s",
        "all",
        "tool",
        "native",
        "base",
        "wide",
        "n",
        "format",
        "s:add",
        "build:",
        "native:",
    ),
    *(
        "command",
        "kernel",
        "cmake",
        "replay",
        ".",
        "..",
        "/",
        "~",
        "~\0",
        "**",
        "[",
        "a=b",
        "a\nb",
        "a\0b",
        "é",
    ),
    *(
        "a{99999999999999999999}",
        "(" * 300,
        "[[a]",
        "(?au)",
        "x" * 300,
        "a/" * 3000,
        "**/" * 1200,
        "a:" * 200,
    ),
    *(f"${{{{ {name} }}}}" for name in ("formats", "shape", "shape.n", "shape.words", "name", "suffix", "n")),
    *(
        f"${{{{ {name} }}}}"
        for name in ("kit", "builds", "builds.native", "coverage_flags", "", ".", "format")
    ),
    *("`${{ shape.words }}`", "x ${{ shape }}", "${{ a"),
]
OTHERS = [None, True, 0, -1, 1.5, 10**350, float("inf"), float("nan"), [], {}, [[]], [None]]
KEYS = [
    *CASE_KEYS,
    *FILE_KEYS,
    "run",
    "with",
    "exists",
    "prepend",
    "cmake",
    "build",
    "default",
    "suffix",
    "<<",
]


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def restructured(document, rng):
    """The text of the document, with a few values or keys replaced, wrapped, moved or dropped."""
    document = copy.deepcopy(document)
    for _ in range(rng.randint(1, 3)):
        (parent, key), (source, other) = rng.choices(list(slots(document)), k=2)
        new = copy.deepcopy(rng.choice([*rng.choices(WORDS, k=3), rng.choice(OTHERS), source[other]]))
        new_key = rng.choice(rng.choice([KEYS, KEYS, WORDS]))
        new = rng.choice([new, new, new, [new], [new, new], {new_key: new}])
        action = rng.random()
        if action < 0.1:
            del parent[key]
        elif action < 0.35 and isinstance(parent, dict):
            parent[new_key] = parent.pop(key) if action < 0.2 else new
        else:
            parent[key] = new
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(document, Dumper=dumper, sort_keys=False).replace("'<<'", "<<").encode()


@pytest.fixture
def outcome(project, monkeypatch):
    """Loads a manifest, while checking that the early count of its cases is never too high."""
    root, counted = str(project.root), []
    kinds = KindRegistry(root)

    monkeypatch.setattr(
        expansion, "check_case_count", lambda *given: counted.append(given) or check_case_count(*given)
    )
    monkeypatch.setattr("harness.storage.save", lambda *_: None)

    def load(content, covered=False):
        (project.root / "suites/s.yaml").write_bytes(content)
        try:
            tasks = Loader(root, "", kinds, lambda _: None, covered).load({}, root).tasks.values()
        except HarnessError as error:
            for line in str(error).splitlines():
                assert re.match(r"suites/s\.yaml:[1-9]\d*: ", line), content
            return "rejected"
        except Exception as error:
            error.add_note(repr(content))
            raise
        parsed, shared, _, _ = counted.pop()
        check_case_count(parsed, shared, MAX_CASES - sum(not task.is_build for task in tasks), Problems())
        assert all(json.loads(task.places) for task in tasks)
        return "loaded"

    return load


@pytest.mark.slow
@pytest.mark.parametrize("seed", ROUNDS)
def test_typos_in_the_text_load_or_get_located_errors(outcome, seed):
    rng = random.Random(seed)
    assert outcome(MANIFEST.encode()) == "loaded"
    assert {outcome(mutated(MANIFEST.encode(), rng, FRAGMENTS)) for _ in range(400)} == {"loaded", "rejected"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", ROUNDS)
def test_wrong_structures_load_or_get_located_errors(outcome, seed):
    rng, document = random.Random(seed), yaml.safe_load(MANIFEST)
    outcomes = {outcome(restructured(document, rng), covered=turn % 3 == 0) for turn in range(200)}
    assert outcomes == {"loaded", "rejected"}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("timeout: " + "9" * 350, "'timeout' must be a number, not '999"),
        ("timeout: .nan", "'timeout' must be a number, not '.nan'"),
        ("expect: {stdout: {matches: 'a{99999999999999999999}'}}", "not a valid regular expression"),
        ("expect: {stdout: {matches: '" + "(" * 2000 + "'}}", "regular expression (it is nested too deeply)"),
        ('env: {"a\\0b": c}', "the key 'a\\x00b' holds a NUL character"),
        ('"a\\nb": c', "unknown key 'a\\nb'"),
        ("when: '${{ builds }}'", "missing key 'exists'"),
        ("sequence: ''", "'sequence' must not be empty"),
        ("skip: !%ed%a0%80 x", "needs quotes"),
    ],
    ids=lambda value: value[:30],
)
def test_an_odd_value_gets_one_line(project, keys, expected):
    project.cases(f"a: {{run: x, {keys}}}")
    with pytest.raises(HarnessError, match=r"\Asuites/s.yaml:\d: .*\Z") as raised:
        project.load()
    assert expected in str(raised.value)
