"""Digest what manifests share."""

from collections.abc import Mapping

from harness.deps.digests import digest_bytes
from harness.manifest.nodes import Node
from harness.manifest.shared import MatrixBuilds, Variant


def fingerprint(
    names: Mapping[str, Node | None],
    env: Mapping[str, object],
    variants: Mapping[str, Variant],
    matrix_builds: MatrixBuilds,
) -> str:
    """Return a digest of the shared declarations that the expansion of cases reads.

    Places count too, since cases record them. A value that aliases repeat is visited only once.
    """
    # Each distinct list or mapping is a row with a positive number. Strings get negative numbers.
    numbers: dict[int, int] = {}
    texts: dict[str, int] = {}
    rows: list[object] = []

    def encode(node: Node | None) -> object:
        if node is None:
            return None
        value, file, line, style, key_line, expanded = node
        if isinstance(value, str):
            number = -texts.setdefault(value, len(texts) + 1)
        elif (number := numbers.get(id(value), -1)) < 0:
            keys = list(value) if isinstance(value, dict) else None
            rows.append((keys, list(map(encode, value.values() if isinstance(value, dict) else value))))
            number = numbers[id(value)] = len(rows)
        return f"{number} {texts.setdefault(file, len(texts) + 1)} {line} {style} {key_line} {expanded:d}"

    encoded_names = {name: encode(node) for name, node in names.items()}
    encoded_variants = {
        name: (own.suffix, encode(own.when), encode(own.overlay), own.suite) for name, own in variants.items()
    }
    return digest_bytes(
        repr((encoded_names, env, encoded_variants, matrix_builds, rows, list(texts))).encode()
    )
