"""The restricted environment that builds and cases see."""

import os
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property

from harness.masking import DISTINCTIVE_LENGTH, Masks, secrets_among
from harness.model import Case

# Cases see these, but they differ between machines and checkouts without changing a verdict.
_UNKEYED_VARIABLES = ("PATH", "HOME", "USER")


def is_locale(name: str) -> bool:
    return name in ("LANG", "LANGUAGE") or name.startswith("LC_")


class Environments:
    def __init__(self, outer: Mapping[str, str]) -> None:
        self.outer = dict(outer)
        self._masks = cache(Masks)
        self.locale = {name: value for name, value in outer.items() if is_locale(name)}
        # Of the params, once the project is loaded: each value by name, and those read from variables.
        self.params: Mapping[str, str] = {}
        self.read_by_params: Collection[str] = ()
        self.base = {name: outer[name] for name in _UNKEYED_VARIABLES if name in outer} | self.locale

    def masks_of(self, environment: Mapping[str, str]) -> Masks:
        """Return what to mask in the output of a task that has these variables.

        It may print another of the caller's secrets too, from a file.
        """
        return self._masks(self._all_secrets | secrets_among(environment))

    def secrets_of(self, environment: Mapping[str, str]) -> Masks:
        """Return the secrets that such a task is given, if they are distinctive enough to look for."""
        found = self._secret_params | secrets_among(environment)
        return self._masks(frozenset(each for each in found if len(each) >= DISTINCTIVE_LENGTH))

    def private_values(self, case: Case, pass_env: Sequence[str]) -> frozenset[str]:
        """Return the values that the case may get from the caller's variables, or from secret params."""
        names = (*case.pass_env, *pass_env, *case.prepend, *self.read_by_params)
        values = {self.outer.get(name, "") for name in names} | self._secret_params
        return frozenset(each for each in values if len(each) >= DISTINCTIVE_LENGTH)

    def concealed(self, message: str) -> str:
        """Mask secrets, and write `$NAME` for what a param got from a variable. A path stays."""
        message = self.masks_of({}).masked(message)
        for name in self.read_by_params:
            if len(value := self.outer.get(name, "")) >= DISTINCTIVE_LENGTH and not value.startswith("/"):
                message = message.replace(value, f"${name}")
        return message

    @cached_property
    def _secret_params(self) -> frozenset[str]:
        read = {name: self.outer.get(name) for name in self.read_by_params}
        return frozenset(secrets_among(self.params) | secrets_among(read))

    @cached_property
    def _all_secrets(self) -> frozenset[str]:
        return self._secret_params | secrets_among(self.outer, DISTINCTIVE_LENGTH)

    def of(self, case: Case, pass_env: Sequence[str]) -> tuple[Mapping[str, str], dict[str, str | None]]:
        """The case's variables, and the part of them that its key covers, where None stands for unset."""
        keyed: dict[str, str | None] = dict(self.locale)
        if not (case.pass_env or pass_env or case.env or case.prepend):
            return self.base, keyed
        keyed |= {name: self.outer.get(name) for name in (*case.pass_env, *pass_env)}
        keyed |= case.env
        merged = self.base | keyed
        for name, directories in case.prepend.items():
            rest = case.env.get(name, self.outer.get(name))
            merged[name] = os.pathsep.join([*directories, rest] if rest else directories)
            is_fully_keyed = name in keyed or name not in _UNKEYED_VARIABLES
            keyed[name] = merged[name] if is_fully_keyed else os.pathsep.join(directories)
        return {name: value for name, value in merged.items() if value is not None}, keyed
