"""Store expanded manifests between runs."""

import hashlib
import os
import pickle
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from harness import storage
from harness.deps.digests import digest_data
from harness.layout import STATE

_NONCE_BYTES = 16


class ExpansionCache:
    """The files that keep expanded manifests between runs, without revealing the params in them.

    A param may be a secret, and its value may be anywhere in an expansion, in any spelling. An entry is
    useful only to a run that has the same values. So if any value came from the command line or the
    environment, the entry is encrypted with those values, and stored as a nonce and the encrypted pickle.

    `version` is the digest of the harness's code, and `params` are those of the command line.
    """

    def __init__(self, root: str, version: str, params: Mapping[str, str]) -> None:
        self._directory, self._version, self._params = f"{root}/{STATE}/manifests", version, params
        self._variables = storage.load(f"{self._directory}/variables", version) or []

    def set_variables(self, names: Collection[str]) -> None:
        """Record which environment variables the params are read from. Call this before `save`."""
        if sorted(names) != self._variables:
            self._variables = sorted(names)
            with suppress(OSError):
                storage.save(f"{self._directory}/variables", self._version, self._variables)

    def load(self, name: str) -> Any:
        """Return what was saved under this name with the same code and param values, or else None."""
        values = self._param_values()
        stored = storage.load(f"{self._directory}/{name}", f"{self._version} {digest_data(values)}")
        return pickle.loads(_xor_cipher(stored[1], stored[0], values)) if stored and values else stored

    def save(self, name: str, entry: object) -> None:
        """Store an entry. A failure to write is ignored, since the cache only saves time."""
        if values := self._param_values():
            nonce = os.urandom(_NONCE_BYTES)
            entry = nonce, _xor_cipher(pickle.dumps(entry, pickle.HIGHEST_PROTOCOL), nonce, values)
        with suppress(OSError):
            storage.save(f"{self._directory}/{name}", f"{self._version} {digest_data(values)}", entry)

    def _param_values(self) -> list[str]:
        """Return the values that params take from the environment and the command line."""
        from_environment = (os.environ.get(name) for name in self._variables)
        from_command_line = (self._params[name] for name in sorted(self._params))
        return [value for value in (*from_environment, *from_command_line) if value]


def _xor_cipher(content: bytes, nonce: bytes, values: list[str]) -> bytes:
    """Encrypt or decrypt, by XOR with SHAKE-256's output for the nonce and the values."""
    stream = hashlib.shake_256(nonce + os.fsencode("\0".join(values))).digest(len(content))
    return (int.from_bytes(content) ^ int.from_bytes(stream)).to_bytes(len(content))
