"""A small project with every kind of the harness's own, both types of build, and C and Python to cover."""

import shutil

from tests.harness.native import CMAKE_HEAD, GTEST_MAIN

MANIFEST = """
suite: s
kind: command
coverage: {include: [src, lib], fail_under: 50}
builds:
  data: {run: cp word.txt build/word, cache: true, outputs: [build/word]}
  tool:
    run: cc -g ${{ coverage_flags }} -o build/tool ${{ root }}/src/tool.c
    cache: true
    outputs: [build/tool]
  native:
    cmake: {generator: Ninja}
cases:
  copied: {run: grep good build/word, needs: [data], cache: true}
  tool:
    matrix: {word: [a, b, c, d]}
    run: build/tool ${{ word }}
    needs: [tool]
    inputs: []
  unit: {kind: gtest, binary: "${{ builds.native.dir }}/unit"}
  listed: {kind: ctest, dir: "${{ builds.native.dir }}"}
  python:
    kind: pytest
    matrix: {file: [one, two]}
    paths: ["tests/test_${{ file }}.py"]
    env: {PYTHONPATH: lib, PYTEST_DISABLE_PLUGIN_AUTOLOAD: "1"}
  staged: {kind: toy}
"""
FILES = {
    "suites/s.yaml": MANIFEST,
    "word.txt": "good\n",
    "source.txt": "good\n",
    "compiler/rules.py": "def translate(text):\n    return text\n",
    "CMakeLists.txt": CMAKE_HEAD
    + "add_library(shared SHARED src/shared.c)\n"
    + "add_executable(unit main.c src/unit.c)\ntarget_link_libraries(unit shared)\n"
    + "add_test(NAME unit COMMAND unit)\n",
    "main.c": GTEST_MAIN,
    "src/word.h": '#define WORD "good"\n',
    "src/shared.c": """\
        static const char *own(void) { return "good"; }
        const char *word(void) { return own(); }
        """,
    "src/unit.c": """\
        #include "word.h"
        const char *word(void), *volatile place = __FILE__;
        int check(void) { return word()[0] == 'g' && WORD[0] == 'g'; }
        """,
    "src/tool.c": """\
        static int is_late(char letter) {
          if (letter > 'b')
            return 1;
          return 0;
        }
        int main(int count, char **words) {
          is_late(words[1][0]);
          return "good"[0] != 'g';
        }
        """,
    "src/unused.c": "int unused(void) {\n  return 1;\n}\n",
    "lib/words.py": "def word(number):\n    if number == 1:\n        return 'good'\n    return 'fine'\n",
    "tests/test_one.py": "from words import word\ndef test_it(): assert word(1)[0] == 'g'\n",
    "tests/test_two.py": "from words import word\ndef test_it(): assert word(2) == 'fine'\n",
}
CASES = {
    "copied",
    *(f"tool-{word}" for word in "abcd"),
    "unit",
    "listed",
    "python-one",
    "python-two",
    "staged",
}


def fill(project):
    for name, text in FILES.items():
        project.write(name, text)
    return project


def copied(project, other):
    """As a fresh clone of it would be."""
    ignore = shutil.ignore_patterns("build", "cov", "__pycache__")
    shutil.copytree(project.root, other.root, symlinks=True, ignore=ignore, dirs_exist_ok=True)
    return other


def lcov(project):
    return (project.root / "cov/coverage.info").read_text().replace(str(project.root), "")
