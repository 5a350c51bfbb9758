"""Defines `Numerics`, the setting that says what counts as a correct result.

The base is `strict`, which follows the number rules op by op, or `relaxed`, which accepts any evaluation of
the same mathematics that is about as accurate. An *allowance* accepts one further deviation, such as flushing
subnormals. docs/kernels/numerics.md describes each.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from kernels.ir.errors import GraphError, suggestion, suggestion_or_list
from kernels.ir.ops import CONVOLUTIONS, OPS

BASES = ("strict", "relaxed")
# The ops that `ulps` may name: the functions, and what else rounds.
INEXACT_OPS = (
    *(name for name, op in OPS.items() if op.ulps),
    *("div", "reciprocal", "sqrt", "sum", "mean", "matmul", *CONVOLUTIONS, "softmax", "layer_norm"),
)
_MAX_ULPS = 1 << 20


@dataclass(frozen=True)
class Numerics:
    """A base and its allowances. The fields are the keys of `numerics` in a manifest."""

    base: str = "strict"
    flush_subnormals: bool = False
    either_zero: bool = False
    finite_only: bool = False
    ignore_nan: bool = False
    any_tie: bool = False
    undefined_casts: bool = False
    undefined_shifts: bool = False
    undefined_overflow: bool = False
    division_by_zero: bool = False
    ulps: Mapping[str, int] = field(default_factory=dict)

    @property
    def is_relaxed(self) -> bool:
        return self.base == "relaxed"

    @staticmethod
    def read(given: Any) -> Numerics:
        """Parse a base's name or a mapping, as a user writes them. Raises `GraphError` if it is invalid."""
        keys = {"base": given} if isinstance(given, str) else given
        if not isinstance(keys, Mapping):
            raise GraphError(f"numerics is 'strict', 'relaxed' or a mapping of allowances, not {given!r}")
        for key, value in keys.items():
            if key not in ("base", "ulps", *SWITCHES):
                hint = suggestion_or_list(key, ("base", *SWITCHES, "ulps"), "keys")
                raise GraphError(f"unknown key '{key}' in numerics.{hint}")
            if key in SWITCHES and not isinstance(value, bool):
                raise GraphError(f"{key} in numerics is true or false, not {value!r}")
        if (base := keys.get("base", "strict")) not in BASES:
            raise GraphError(f"unknown numerics {base!r}.{suggestion_or_list(base, BASES, 'choices')}")
        _check_ulps(keys.get("ulps", {}))
        return Numerics(**keys)

    def __str__(self) -> str:
        """Return the YAML that a user would write for these numerics."""
        entries = [f"{name}: true" for name in SWITCHES if getattr(self, name)]
        if self.ulps:
            entries.append(f"ulps: {{{', '.join(f'{op}: {count}' for op, count in self.ulps.items())}}}")
        return f"{{{', '.join([f'base: {self.base}', *entries])}}}" if entries else self.base


# The allowances that are either on or off.
SWITCHES = tuple(each.name for each in fields(Numerics) if each.default is False)
STRICT = Numerics()


def _check_ulps(ulps: Any) -> None:
    if not isinstance(ulps, Mapping):
        raise GraphError(f"ulps in numerics maps ops to numbers, as in {{gelu: 64}}, but is {ulps!r}")
    for op, count in ulps.items():
        if op not in INEXACT_OPS:
            hint = (
                suggestion(str(op), INEXACT_OPS) or " It takes the functions, divisions, sums and products."
            )
            raise GraphError(f"ulps in numerics cannot name '{op}'.{hint}")
        if isinstance(count, bool) or not isinstance(count, int) or not 1 <= count <= _MAX_ULPS:
            raise GraphError(f"the ulps of {op} must be a whole number from 1 to {_MAX_ULPS}, not {count!r}")
