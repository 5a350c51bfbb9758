"""Counts what a run of the fuzzer has checked, for its closing summary."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from kernels.ir.binding import concrete_shape
from kernels.ir.ops import OPS
from kernels.ir.parser import parse

_MAX_NAMED = 12
# The words under which each ending of a run that is no fault is counted, by its `Attempt.fault`.
NO_FAULT = {
    "": "passed",
    "inconclusive": "passed but for outputs that could not fail",
    "unsupported": "unsupported",
}


@dataclass
class FuzzSummary:
    """The graphs by their status, the ops that were exercised, and the plug-ins on which any was."""

    counts: Counter[str] = field(default_factory=Counter)
    exercised: set[str] = field(default_factory=set)
    plugins: set[str] = field(default_factory=set)
    # The names of the cases that failed, by the form that they were shrunk to.
    faults: dict[str, list[str]] = field(default_factory=dict)

    def note_fault(self, name: str, smallest: Mapping[str, Any], fault: str) -> bool:
        """Count a case that failed and was shrunk, and return whether it is the first of its form.

        Two have one form if they fail in the same way on the same target, with the same ops and dtypes.
        """
        target = smallest.get("target", "base")
        ops = (
            f"{each.op}({', '.join(dict.fromkeys(str(operand.dtype) for operand in each.operands))})"
            for each in parse(smallest["graph"])
        )
        chip = target if isinstance(target, str) else target["chip"]
        form = f"{fault} on {chip}: {' '.join(sorted(set(ops)))}"
        self.faults.setdefault(form, []).append(name)
        return len(self.faults[form]) == 1

    def note_pass(self, settings: Mapping[str, Any], may_reject: bool) -> None:
        """Count the ops of a case that passed. One whose result is empty could not have been wrong."""
        (sizes,) = settings.get("sizes", [{}])
        ops = {
            each.op for each in parse(settings["graph"]) if 0 not in concrete_shape(each.result.shape, sizes)
        }
        self.exercised |= ops
        if ops and may_reject:
            self.plugins.add(settings["target"])

    def unjudged(self, targets: Mapping[str, bool]) -> list[str]:
        """Return the targets on which no op was checked. `targets` says of each whether it may refuse graphs.

        One that may needs a pass of its own.
        """
        return [t for t in targets if not self.exercised or (targets[t] and t not in self.plugins)]

    def lines(self) -> Iterator[str]:
        """Yield the lines of the summary."""
        total = self.counts.total()
        yield f"{total} graphs: {', '.join(f'{n} {status}' for status, n in self.counts.most_common())}"
        line = f"{len(self.exercised)} of the {len(OPS)} ops were exercised"
        if 0 < len(self.exercised) <= _MAX_NAMED:
            line += f": {', '.join(sorted(self.exercised))}"
        elif 0 < len(OPS) - len(self.exercised) <= _MAX_NAMED:
            line += f": all but {', '.join(sorted(OPS.keys() - self.exercised))}"
        yield line
        if 2 * self.counts["unsupported"] > total:
            yield "Most graphs were unsupported. Name what the target takes, as in --ops add,mul --dtypes f32"
        for form, names in sorted(self.faults.items(), key=lambda group: -len(group[1])):
            yield f"{len(names):5} x {form}  (see {names[0]})"
