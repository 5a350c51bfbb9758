"""The restricted environment that builds and cases see."""

import os
from collections.abc import Mapping, Sequence

from harness.model import Case

# Cases see these, but they differ between machines and checkouts without changing a verdict.
_UNCOUNTED = ("PATH", "HOME", "USER")


def is_locale(name: str) -> bool:
    return name in ("LANG", "LANGUAGE") or name.startswith("LC_")


class Environments:
    def __init__(self, outer: Mapping[str, str]) -> None:
        self.outer = dict(outer)
        self.locale = {name: value for name, value in outer.items() if is_locale(name)}
        self.base = {name: outer[name] for name in _UNCOUNTED if name in outer} | self.locale

    def of(self, case: Case, pass_env: Sequence[str]) -> tuple[Mapping[str, str], dict[str, str | None]]:
        """The case's variables, and the part of them that its key covers, where None stands for unset."""
        counted: dict[str, str | None] = dict(self.locale)
        if not (case.pass_env or pass_env or case.env or case.prepend):
            return self.base, counted
        counted |= {name: self.outer.get(name) for name in (*case.pass_env, *pass_env)}
        counted |= case.env
        merged = self.base | counted
        for name, folders in case.prepend.items():
            rest = case.env.get(name, self.outer.get(name))
            merged[name] = os.pathsep.join([*folders, rest] if rest else folders)
            counts_whole = name in counted or name not in _UNCOUNTED
            counted[name] = merged[name] if counts_whole else os.pathsep.join(folders)
        return {name: value for name, value in merged.items() if value is not None}, counted
