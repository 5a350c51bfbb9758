"""`kernels.target`, and the chip files that it reads."""

import dataclasses
import re
from pathlib import Path

import pytest

import kernels
from kernels.device.hardware import Chip
from tests.paths import ROOT

MINE = "version: 1\nextends: v35\ncores: 010\nbf16_ops: [add]\npacked_rows: false\n"


def chip_from(tmp_path, content, name="mine.yaml"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return kernels.target(tmp_path / name)


def test_every_exported_name_loads():
    assert dir(kernels) == sorted(kernels.__all__)
    assert all(getattr(kernels, name) for name in kernels.__all__)


@pytest.mark.parametrize(
    ("name", "figures"),
    [("base", (48, 192 << 10, 2, 0, 4, 1)), ("v35", (64, 248 << 10, 4, 5, 14, 30))],
)
def test_the_built_in_chips(name, figures):
    chip = kernels.target(name)
    assert (
        chip.cores,
        chip.ub_bytes,
        chip.copy_axes,
        chip.nddma_axes,
        chip.in_queues,
        chip.vector_ops,
    ) == figures


def test_a_changed_figure_is_for_that_target_alone():
    assert kernels.target("base", cores=3).cores == 3
    assert kernels.target("base").cores == 48


@pytest.mark.parametrize(
    "content",
    [MINE, "\ufeff" + MINE.replace("\n", "\r\n"), MINE.encode("utf-16"), f"---\n# Mine.\n{MINE}...\n"],
)
def test_a_file_may_extend_a_chip_however_it_was_saved(tmp_path, content):
    changes = {"name": "mine", "cores": 10, "bf16_ops": ("add",), "packed_rows": False}
    assert chip_from(tmp_path, content) == dataclasses.replace(kernels.target("v35"), **changes)


def test_a_copy_of_a_built_in_file_stands_alone(tmp_path):
    text = (Path(kernels.__file__).parent / "device/chips/base.yaml").read_text()
    assert chip_from(tmp_path, text, "base.YML") == kernels.target("base")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("extends: base\ncore: 4", "mine.yaml:2: unknown figure 'core'. Did you mean 'cores'?"),
        ("extends: base\nub_bytes: 8k", "mine.yaml:2: 'ub_bytes' must be a whole number from 1 to"),
        ("extends: base\nalignment: 24", "mine.yaml:2: 'alignment' must be a power of two"),
        ("extends: base\nbf16_ops: [ad]", "mine.yaml:2: 'bf16_ops' must be a list of ops"),
        ("extends: base\ncores: {a: 1}", "mine.yaml:2: 'cores' must be a whole number"),
        ("extends: base\nsimulated: false", "mine.yaml:2: unknown figure 'simulated'"),
        ("extends: base\nname:", "mine.yaml:2: 'name' must be some text"),
        ("cores: 1\ncores: 2", "mine.yaml:2: 'cores' is given twice"),
        ("extends: host", "mine.yaml:1: 'extends' must be one of base, v35"),
        ("version: 2", "mine.yaml:1: this release reads version 1 of chip files, not 2"),
        ("cores: 4", "these figures are missing: ub_bytes, alignment"),
        ("", "mine.yaml:1: a chip file holds figures by name"),
        ("cores: [1\nub_bytes: 2", "mine.yaml:2: "),
        (b"cores: \xff", "mine.yaml:1: it is not YAML text"),
        ("#" * 70_000, "may hold at most 65536 bytes"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_is_refused_at_its_line(tmp_path, content, message):
    with pytest.raises(kernels.KernelsError, match=re.escape(message)):
        chip_from(tmp_path, content)


def test_a_missing_file_is_named():
    with pytest.raises(kernels.KernelsError, match=r"cannot read the chip file nowhere\.yaml"):
        kernels.target("nowhere.yaml")


def test_the_manual_explains_every_figure():
    manual = (ROOT / "docs/compiler/chips.md").read_text()
    assert [field.name for field in dataclasses.fields(Chip) if f"`{field.name}`" not in manual] == []
