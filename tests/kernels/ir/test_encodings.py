"""Graphs and chip files read the same in any encoding and line ending, or an error says what to do."""

import pytest

from kernels.device.chip_files import load_device
from kernels.ir.errors import GraphError, KernelsError
from kernels.ir.parser import parse
from tests.savings import SAVINGS, YAML_SAVINGS

GRAPH = "  x: f32[n]  # café\n\n  y = x + \\\n    1\n  return y\n"
CHIP = "extends: v35  # café\ncores: 16\nbf16_ops:\n  - add\n"
BLANKS = {"blanks": lambda text: text.replace("\n", " \t\n").encode()}


@pytest.mark.parametrize("saving", SAVINGS | BLANKS)
def test_each_encoding_gives_the_same_graph(saving):
    text = (SAVINGS | BLANKS)[saving](GRAPH).decode("utf-16" if "16" in saving else "utf-8")
    graph = parse(text)
    assert graph == parse("x: f32[n]\ny = x + 1\nreturn y")
    assert [instruction.line for instruction in graph] == [3]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (GRAPH.replace("+ ", "+\xa0"), "a no-break space must be a plain one"),
        (GRAPH.replace("+", "\udce9"), "save it as UTF-8"),
        (GRAPH.replace("+", "\0"), "save it as UTF-8"),
    ],
    ids=["no-break space", "undecoded byte", "nul"],
)
def test_a_stray_character_in_a_graph_is_located(text, advice):
    with pytest.raises(GraphError, match=f"line 3: .*{advice}"):
        parse(text)


@pytest.mark.parametrize("saving", YAML_SAVINGS | BLANKS)
def test_each_encoding_gives_the_same_chip(tmp_path, saving):
    (tmp_path / "mine.yaml").write_bytes(CHIP.encode())
    (tmp_path / "mine.YML").write_bytes((YAML_SAVINGS | BLANKS)[saving](CHIP))
    assert load_device("mine.YML", tmp_path) == load_device("mine.yaml", tmp_path)
    assert load_device("mine.YML", tmp_path).cores == 16


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"\n{CHIP}".encode("cp1252"), "mine.yaml:2: .*Save it as UTF-8"),
        (CHIP.replace("  -", "\t-").encode(), "mine.yaml:4: .*Use spaces, not tabs"),
        (CHIP.replace(" 16", "\xa016").encode(), "mine.yaml:[23]: .*Replace the no-break space"),
        (f"{CHIP}---\ncores: 2".encode(), "mine.yaml:6: a second YAML document"),
        (f"{CHIP}\x1a".encode(), "mine.yaml:5: .*control characters"),
        (b"[" * 60_000, "mine.yaml:1: "),
        (b'name: "\\U99999999"', "mine.yaml:1: "),
    ],
)
def test_a_chip_file_that_cannot_be_read_is_located(tmp_path, content, message):
    (tmp_path / "mine.yaml").write_bytes(content)
    with pytest.raises(KernelsError, match=message):
        load_device("mine.yaml", tmp_path)
