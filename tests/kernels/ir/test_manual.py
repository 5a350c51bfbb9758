"""docs/kernels/graphs.md lists the same ops and accuracy bounds as the op table."""

import re

from kernels.ir.ops import OPS
from tests.paths import ROOT

MANUAL = (ROOT / "docs/kernels/graphs.md").read_text(encoding="utf-8")


def test_every_op_is_listed():
    section = MANUAL.split("## Ops")[1].split("## Number rules")[0]
    assert set(OPS) <= set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", section))))


def test_each_ulp_bound_matches_the_op_table():
    rows = re.findall(r"^\| (\d+) \| `(.*)` \|$", MANUAL, re.MULTILINE)
    listed = {name: int(ulps) for ulps, names in rows for name in names.split()}
    assert listed == {op.name: op.ulps for op in OPS.values() if op.ulps}
