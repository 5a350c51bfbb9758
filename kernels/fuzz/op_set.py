"""The ops and dtypes that random graphs may be made of."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from kernels.ir.dtypes import DTYPES, DType
from kernels.ir.errors import KernelsError, suggestion_or_list
from kernels.ir.ops import OPS


@dataclass(frozen=True)
class OpSet:
    """The dtypes that each op may be applied to, and all the dtypes in use, in their tables' order."""

    ops: Mapping[str, Sequence[DType]]
    dtypes: Sequence[DType]

    def has(self, op: str, dtype: DType) -> bool:
        return dtype in self.ops.get(op, ())

    def among(self, dtypes: Sequence[DType]) -> Sequence[DType]:
        """Return those of `dtypes` that are in the set, or all of them if none is.

        A gather needs integer indices, for example, even if only floats were asked for.
        """
        return [dtype for dtype in dtypes if dtype in self.dtypes] or dtypes

    def without(self, refused: Collection[tuple[str, str]]) -> "OpSet":
        """Return the set without these pairs of an op's name and a dtype's."""
        ops = {op: [d for d in own if (op, d.name) not in refused] for op, own in self.ops.items()}
        # An op with no operands says nothing about dtypes.
        used = {dtype for op, own in ops.items() if OPS[op].operands for dtype in own}
        dtypes = [dtype for dtype in self.dtypes if dtype in used] or self.dtypes
        return OpSet({op: kept for op, own in ops.items() if (kept := _common(own, dtypes))}, dtypes)


def select_ops(ops: Sequence[str] = (), dtypes: Sequence[str] = ()) -> OpSet:
    """Return the ops and dtypes that the fuzzer may use. An empty list selects all."""
    ops = [op for name in ops for op in (("top_values", "top_indices") if name == "top_k" else [name])]
    for names, known, what in ((ops, OPS, "op"), (dtypes, DTYPES, "dtype")):
        for name in (name for name in names if name not in known):
            raise KernelsError(
                f"--{what}s: unknown {what} '{name}'.{suggestion_or_list(name, known, f'{what}s')}"
            )
    chosen = [dtype for name, dtype in DTYPES.items() if name in (dtypes or DTYPES)]
    takes = {name: [dtype for dtype in chosen if op.accepts(dtype)] for name, op in OPS.items()}
    for name in (name for name in ops if not takes[name]):
        fitting = ", ".join(dtype.name for dtype in DTYPES.values() if OPS[name].accepts(dtype))
        raise KernelsError(f"--ops: {name} takes none of the --dtypes. Leave it out, or add one of {fitting}")
    return OpSet({name: own for name, own in takes.items() if own and name in (ops or OPS)}, chosen)


def _common(first: Sequence[DType], second: Sequence[DType]) -> list[DType]:
    return [dtype for dtype in first if dtype in second]


EVERYTHING = select_ops()
