"""Code counts without its comments, and nothing else is left out."""

import ast
import random
from pathlib import Path

import pytest

import harness
from harness.deps.code_digests import without_comments

PIECES = (
    *(
        "x",
        " = ",
        "1",
        " + ",
        "(",
        ")",
        "f",
        "r",
        "if x:",
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        "\r",
        "    ",
        "  ",
        "\f",
    ),
    *("#", "# a", "  # b", '"', "'", '"""', "'''", "\\", "\\\n", '"#"', "{x}", ";"),
)


def tree(source):
    try:
        return ast.dump(ast.parse(source))
    except SyntaxError:
        return None


@pytest.mark.filterwarnings("ignore")
def test_texts_that_count_as_the_same_have_the_same_syntax_tree():
    rng, trees, merged = random.Random(0), {}, 0
    for _ in range(40_000):
        source = "".join([*rng.choices(PIECES, k=rng.randint(1, 8)), rng.choice(["\n", ""])]).encode()
        found = tree(source)
        first, expected = trees.setdefault(without_comments(source), (source, found))
        assert found == expected, (first, source)
        merged += first != source and found is not None
    assert merged > 1000


def test_real_code_keeps_its_tree_and_ignores_a_new_comment():
    for path in sorted(Path(harness.__file__).parent.glob("deps/*.py")):
        source = path.read_bytes()
        assert tree(without_comments(source)) == tree(source)
        assert without_comments(b"\n\n# It's new.\n" + source + b"\n# So is this.\n") == without_comments(
            source
        )


@pytest.mark.parametrize(
    "template",
    ['x = """\n# {}\n"""\n', "x = '# {}'\n", 'x = f"{{d["# {}"]}}"\n', "# coding: {}\n", 'x = "\\"# {}"\n'],
)
def test_what_only_looks_like_a_comment_counts(template):
    assert without_comments(template.format("utf8").encode()) != without_comments(
        template.format("l1").encode()
    )
