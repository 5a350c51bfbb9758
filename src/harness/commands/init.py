"""`harness init`: writes a project's first manifests, dodo.py and doit.cfg.

`ProjectScanner` looks for CMake, Meson, Make, lit and pytest by the names and the text of files, and drafts a
manifest for each that it finds. Nothing is run, and no file is overwritten.
"""

import os
import textwrap
from collections.abc import Iterator
from pathlib import Path

from harness.commands.exits import SUCCESS
from harness.commands.recognition import ProjectScanner
from harness.kinds.registry import Kinds
from harness.layout import SUITES

_DODO = '"""The tasks come from suites/. Ordinary `task_*` functions may go here too."""\n'
_DOIT_COMMANDS = ("run", "list", "info", "clean", "forget", "ignore")
_DOIT_SETTINGS = "[COMMAND]\n" + "".join(f"{name} = harness.doit:{name.title()}\n" for name in _DOIT_COMMANDS)

_NO_TESTS = "found no tests. It looks for those of CMake, Meson, `make check`, `make test`, lit and pytest."


def init(root: str) -> int:
    """Write those of a project's first files that `root` lacks, and say what was done."""
    folder = Path(root)
    has_manifests = any(path.suffix.lower() in (".yaml", ".yml") for path in (folder / SUITES).rglob("*"))
    if has_manifests:
        print(f"kept {SUITES}/, which has manifests")
    files = {} if has_manifests else _first_manifests(folder)
    files["dodo.py"] = _DODO
    if "harness.doit" not in _read_if_present(folder / "pyproject.toml") + _read_if_present(
        folder / "doit.cfg"
    ):
        files["doit.cfg"] = _DOIT_SETTINGS
    for name, text in files.items():
        if os.path.lexists(folder / name):
            print(
                f"kept {name}"
                + (f". For `doit` to run the suites, add:\n{text}" if name == "doit.cfg" else "")
            )
        else:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
            print(f"wrote {name}")
    print(
        "Next: `harness run`. It writes to build/, and with --cov to cov/: keep both out of version control."
    )
    return SUCCESS


def _first_manifests(folder: Path) -> dict[str, str]:
    """Return the text of each manifest to write, by path.

    Only a directory with no build system gets samples, since in a real project they would pass for its tests.
    """
    scanner = ProjectScanner(folder)
    drafts = scanner.drafts()
    for note in scanner.notes:
        print(note)
    if any(draft.has_tests for draft in drafts):
        return {
            f"{SUITES}/{draft.name}.yaml": draft.text() for draft in drafts if draft.cases or draft.builds
        }
    print(_NO_TESTS)
    if drafts:
        print(f"Add a case for each of your tests to a manifest in {SUITES}/.")
        return {f"{SUITES}/{draft.name}.yaml": draft.text() for draft in drafts if draft.cases}
    print("The manifests are samples, to be replaced with your own cases.")
    return dict(_sample_manifests(folder))


def _sample_manifests(folder: Path) -> Iterator[tuple[str, str]]:
    for name, kind in Kinds(str(folder)).loadable().items():
        if sample := getattr(kind, "sample", ""):
            yield (
                f"{SUITES}/{name}.yaml",
                f"suite: st:{name}\nkind: {name}\ncases:\n{textwrap.indent(sample, '  ')}",
            )


def _read_if_present(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""
