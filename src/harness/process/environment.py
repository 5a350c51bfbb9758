"""Builds the restricted environment that a task sees, and finds the values in it that must stay private.

A task gets PATH, HOME, USER and the locale from the caller's environment, and otherwise only the variables
that its manifest or its kind names. So its key can cover every variable that may change its verdict.

A value is a secret if the name of its variable or param says so, and is then masked in all output. It is
private if it is a secret or comes from the caller's environment, and is then never stored in clear.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property

from harness.masking import DISTINCTIVE_LENGTH, Masks, secret_values
from harness.model import Case

# Tasks see these, but keys leave them out: they differ between machines without changing a verdict.
_UNKEYED_VARIABLES = ("PATH", "HOME", "USER")


def is_locale(name: str) -> bool:
    """Say whether an environment variable selects the locale."""
    return name in ("LANG", "LANGUAGE") or name.startswith("LC_")


class Environments:
    """The source of each task's environment variables and masks. `outer` is the caller's environment."""

    def __init__(self, outer: Mapping[str, str]) -> None:
        self.outer = dict(outer)
        self._masks = cache(Masks)
        self.locale = {name: value for name, value in outer.items() if is_locale(name)}
        # Set once the project is loaded: each param's value, and the variables that params read.
        self.params: Mapping[str, str] = {}
        self.read_by_params: Collection[str] = ()
        # What every task gets.
        self.base = {name: outer[name] for name in _UNKEYED_VARIABLES if name in outer} | self.locale

    def output_masks(self, environment: Mapping[str, str]) -> Masks:
        """Return the secrets to mask in the output of a task that has these environment variables.

        They include those of the caller's that it is not given, since it may print one from a file.
        """
        return self._masks(self._all_secrets | secret_values(environment))

    def given_secrets(self, environment: Mapping[str, str]) -> Masks:
        """Return the secrets that a task with these variables is given, if long enough to search for."""
        found = self._secret_params | secret_values(environment)
        return self._masks(frozenset(each for each in found if len(each) >= DISTINCTIVE_LENGTH))

    def private_values(self, case: Case, pass_env: Sequence[str]) -> frozenset[str]:
        """Return the values that a case may get from the caller's environment, or from secret params.

        `pass_env` are the variables that its kind asks for. Short values are left out: they could occur
        anywhere.
        """
        names = (*case.pass_env, *pass_env, *case.prepend, *self.read_by_params)
        values = {self.outer.get(name, "") for name in names} | self._secret_params
        return frozenset(each for each in values if len(each) >= DISTINCTIVE_LENGTH)

    def mask_message(self, message: str) -> str:
        """Mask the secrets in a message, and write `$NAME` for a value that a param read from a variable.

        An absolute path stays as it is.
        """
        message = self.output_masks({}).masked(message)
        for name in self.read_by_params:
            if len(value := self.outer.get(name, "")) >= DISTINCTIVE_LENGTH and not value.startswith("/"):
                message = message.replace(value, f"${name}")
        return message

    @cached_property
    def _secret_params(self) -> frozenset[str]:
        read = {name: self.outer.get(name) for name in self.read_by_params}
        return frozenset(secret_values(self.params) | secret_values(read))

    @cached_property
    def _all_secrets(self) -> frozenset[str]:
        return self._secret_params | secret_values(self.outer, DISTINCTIVE_LENGTH)

    def for_case(
        self, case: Case, pass_env: Sequence[str]
    ) -> tuple[Mapping[str, str], dict[str, str | None]]:
        """Return a case's environment variables, and the part of them that its key covers.

        `pass_env` are the variables that its kind asks for. In the second mapping, None stands for unset.
        """
        keyed: dict[str, str | None] = dict(self.locale)
        if not (case.pass_env or pass_env or case.env or case.prepend):
            return self.base, keyed
        keyed |= {name: self.outer.get(name) for name in (*case.pass_env, *pass_env)}
        keyed |= case.env
        merged = self.base | keyed
        for name, directories in case.prepend.items():
            rest = case.env.get(name, self.outer.get(name))
            merged[name] = os.pathsep.join([*directories, rest] if rest else directories)
            # For PATH, the key covers only the directories put in front, unless the case names it too.
            is_fully_keyed = name in keyed or name not in _UNKEYED_VARIABLES
            keyed[name] = merged[name] if is_fully_keyed else os.pathsep.join(directories)
        return {name: value for name, value in merged.items() if value is not None}, keyed
