"""`harness init`: writes the first files of a project, from what it finds in the folder."""

import json
import os
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from harness.commands.exits import SUCCESS
from harness.kinds.registry import Kinds
from harness.layout import SUITES

_DODO = '"""The tasks come from suites/. Ordinary `task_*` functions may go here too."""\n'
_DOIT_COMMANDS = ("run", "list", "info", "clean", "forget")
_DOIT_SETTINGS = "[COMMAND]\n" + "".join(f"{name} = harness.doit:{name.title()}\n" for name in _DOIT_COMMANDS)

_CMAKE = """\
builds:
  native:
    cmake:
      source: .
      build: build/native
{hint}
suite: ut:native
kind: ctest
cases:
  ctest:
    needs: [native]
    dir: ${{{{ builds.native.dir }}}}
    timeout: 3600
"""
_PYTEST = """\
suite: ut:python
kind: pytest
cases:
  pytest:
    timeout: 3600
"""
_PYTEST_INPUTS = """\
    # Some tests may start programs, and the harness cannot see what those read. A change to any of these
    # reruns every file, so list less if you know better. Without this key, just those files always run.
    inputs: {}
"""
_STARTS_A_PROGRAM = re.compile(
    r"\b(subprocess|multiprocessing|ProcessPool\w+|ctypes|cffi|pexpect|pytester|"
    r"import platform|os\.(system|popen|fork))\b"
)
_PYTEST_SETTINGS = {
    **dict.fromkeys(("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "conftest.py"), ""),
    "pyproject.toml": "[tool.pytest",
    "tox.ini": "[pytest]",
    "setup.cfg": "[tool:pytest]",
}
_PYTHON_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg")
_NOT_SOURCES = ("build", "cov", "dist", "node_modules", "site-packages", "venv", SUITES)


def init(root: str) -> int:
    folder = Path(root)
    has_manifests = any(path.suffix.lower() in (".yaml", ".yml") for path in (folder / SUITES).rglob("*"))
    if has_manifests:
        print(f"kept {SUITES}/, which has manifests")
    files = {} if has_manifests else dict(_manifests(folder)) or dict(_samples(folder))
    files["dodo.py"] = _DODO
    if "harness.doit" not in _text(folder / "pyproject.toml") + _text(folder / "doit.cfg"):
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


def _manifests(folder: Path) -> Iterator[tuple[str, str]]:
    is_cmake = (folder / "CMakeLists.txt").is_file()
    if is_cmake:
        options = [name for name in _options(folder) if re.search(r"(?i)(^|_)test(s|ing)?($|_)", name)]
        hint = f"      # defines: {{{', '.join(f'{name}: ON' for name in options)}}}\n" if options else ""
        yield f"{SUITES}/native.yaml", _CMAKE.format(hint=hint)
    is_set_up = any(
        (folder / name).is_file() and mark in _text(folder / name) for name, mark in _PYTEST_SETTINGS.items()
    )
    # A CMake project's Python tests may well be scripts that CTest runs.
    is_python = not is_cmake or any((folder / name).is_file() for name in _PYTHON_PROJECT)
    if is_set_up or (
        is_python and any(re.fullmatch(r"test_.*\.py|.*_test\.py", path.name) for path in _files(folder))
    ):
        yield f"{SUITES}/python.yaml", _PYTEST + _inputs(folder)


def _inputs(folder: Path) -> str:
    modules = [path for path in _files(folder) if path.suffix == ".py" and path.name != "dodo.py"]
    if not any(_STARTS_A_PROGRAM.search(_text(path)) for path in modules):
        return ""
    return _PYTEST_INPUTS.format(json.dumps(sorted({path.relative_to(folder).parts[0] for path in modules})))


def _samples(folder: Path) -> Iterator[tuple[str, str]]:
    for name, kind in Kinds(str(folder)).loadable().items():
        if sample := getattr(kind, "sample", ""):
            yield (
                f"{SUITES}/{name}.yaml",
                f"suite: st:{name}\nkind: {name}\ncases:\n{textwrap.indent(sample, '  ')}",
            )


def _options(folder: Path) -> list[str]:
    """The CMake options that are off by default."""
    texts = (_text(path) for path in _files(folder) if path.name == "CMakeLists.txt")
    return list(
        dict.fromkeys(
            name
            for text in texts
            for name in re.findall(r'(?i)\boption\s*\(\s*(\w+)\s+"[^"]*"\s*(?:OFF\s*)?\)', text)
        )
    )


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        others = (name for name in folders if not name.startswith(".") and name not in _NOT_SOURCES)
        folders[:] = sorted(name for name in others if not Path(parent, name, "pyvenv.cfg").exists())
        yield from (Path(parent, name) for name in names)


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""
