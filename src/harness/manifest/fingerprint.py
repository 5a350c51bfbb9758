"""Digests what manifests share, in time that does not grow with what aliases repeat."""

from collections.abc import Mapping

from harness.deps.digests import digest_bytes
from harness.manifest.families import Families
from harness.manifest.nodes import Node
from harness.manifest.shared import Variant


def fingerprint(
    names: Mapping[str, Node | None],
    env: Mapping[str, object],
    variants: Mapping[str, Variant],
    families: Families,
) -> str:
    """Places count too, since cases record them."""
    # Each distinct value is a row, and is known by its number.
    numbers: dict[int, int] = {}
    texts: dict[str, int] = {}
    rows: list[object] = []

    def brief(node: Node | None) -> object:
        if node is None:
            return None
        value, file, line, style, key_line, expanded = node
        if isinstance(value, str):
            number = -texts.setdefault(value, len(texts) + 1)
        elif (number := numbers.get(id(value), -1)) < 0:
            keys = list(value) if isinstance(value, dict) else None
            rows.append((keys, list(map(brief, value.values() if isinstance(value, dict) else value))))
            number = numbers[id(value)] = len(rows)
        return f"{number} {texts.setdefault(file, len(texts) + 1)} {line} {style} {key_line} {expanded:d}"

    named = {name: brief(node) for name, node in names.items()}
    varied = {
        name: (own.suffix, brief(own.when), brief(own.keys), own.suite) for name, own in variants.items()
    }
    return digest_bytes(repr((named, env, varied, families, rows, list(texts))).encode())
