"""Prints kernel cases as YAML: one that is ready to paste under `cases:`, or a whole manifest."""

from collections.abc import Iterable, Mapping
from typing import Any

import yaml


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Writes no aliases, and writes text of several lines as a block where YAML allows one."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def manifest_text(manifest: Mapping[str, Any]) -> str:
    """Return a manifest's YAML, with its keys in their order."""
    return yaml.dump(manifest, Dumper=_Dumper, sort_keys=False, default_flow_style=None)


def case_text(name: str, settings: Mapping[str, Any]) -> str:
    """Return a case's YAML. The graph is a block, and every other key takes one line."""
    lines = [f"  {inline_text(name)}:"]
    for key, value in settings.items():
        if key == "graph":
            lines += ["    graph: |", *(f"      {line}" for line in value.rstrip("\n").split("\n"))]
        else:
            lines.append(f"    {key}: {inline_text(value)}")
    return "\n".join(lines) + "\n"


def comment_text(lines: Iterable[str]) -> str:
    """Return lines as YAML comments, indented like a case."""
    return "".join(f"  # {line if line.isprintable() else ascii(line)[1:-1]}\n" for line in lines)


def inline_text(value: Any) -> str:
    """Return a value as YAML on one line."""
    # Inside a list, a scalar is not taken for a whole document.
    text = yaml.dump([value], Dumper=_Dumper, default_flow_style=True, sort_keys=False, width=1 << 30)
    return text.strip()[1:-1]
