"""`harness init`: writes a project's first manifests, dodo.py and doit.cfg.

`ProjectScanner` looks for CMake, Meson, Make, lit and pytest by the names and the text of files, and drafts a
manifest for each that it finds. Nothing is run, and no file is overwritten.
"""

import json
import os
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.commands.exit_status import SUCCESS
from harness.kinds.registry import KindRegistry
from harness.layout import SUITES

_DODO = '"""The tasks come from suites/. Ordinary `task_*` functions may go here too."""\n'
_DOIT_COMMANDS = ("run", "list", "info", "clean", "forget", "ignore")
_DOIT_SETTINGS = "[COMMAND]\n" + "".join(f"{name} = harness.doit:{name.title()}\n" for name in _DOIT_COMMANDS)

_NO_TESTS = "found no tests. It looks for those of CMake, Meson, `make check`, `make test`, lit and pytest."

_SKIPPED_DIRECTORIES = ("build", "cov", "dist", "node_modules", "site-packages", "venv", SUITES)
# A build file in one of these is not the project's own.
_THIRD_PARTY_DIRECTORY = re.compile(
    r"(?i)docs?|examples?|extern(al)?|samples?|subprojects|third.?party|vendor"
)
# Each file that may configure pytest, with the text that it must hold to do so.
_PYTEST_SETTINGS = {
    **dict.fromkeys(("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "conftest.py"), ""),
    "pyproject.toml": "[tool.pytest",
    "tox.ini": "[pytest]",
    "setup.cfg": "[tool:pytest]",
}
_PYTEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_PYTEST_TEST = re.compile(r"^\s*((async )?def test|class Test|class .*TestCase)", re.MULTILINE)
_CMAKE_TESTS = re.compile(
    r"(?i)\b(add_test|\w+_discover_tests|gtest_add_tests|enable_testing)\s*\(|\(\s*CTest\s*\)"
)
# These two match the build options that are off by default.
_CMAKE_OPTION = re.compile(r'(?i)\boption\s*\(\s*(\w+)\s+"[^"]*"\s*(?:OFF\s*)?\)')
_MESON_OPTION = re.compile(r"\boption\s*\(\s*'([\w-]+)'[^()]*?\bvalue\s*:\s*(false|'disabled')")
_TEST_OPTION = re.compile(r"(?i)(^|[_-])test(s|ing)?($|[_-])")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_MAKE_RULE = re.compile(r"^([^\s:=][^:=\n]*)::?(?![:=])", re.MULTILINE)
_MAKE_TARGETS = ("check", "test", "tests")
_COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".f90", ".S")
# The words by which a Makefile starts the runner of each other kind.
_RUNNER_COMMANDS = {
    "ctest": r"\b(cmake|ctest)\b",
    "meson": r"\bmeson\b",
    "lit": r"\blit\b",
    "pytest": r"\bpytest\b",
}
_TIMEOUT = "timeout: 3600"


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
    for name, kind in KindRegistry(str(folder)).loadable().items():
        if sample := getattr(kind, "sample", ""):
            yield (
                f"{SUITES}/{name}.yaml",
                f"suite: st:{name}\nkind: {name}\ncases:\n{textwrap.indent(sample, '  ')}",
            )


def _read_if_present(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""


@dataclass
class ManifestDraft:
    """A manifest to write. Each of its builds and cases is a list of YAML lines, by name."""

    name: str
    suite: str
    kind: str
    cases: dict[str, list[str]]
    builds: dict[str, list[str]] = field(default_factory=dict)
    has_tests: bool = True

    def text(self) -> str:
        """Return the manifest as YAML."""

        def section(key: str, entries: dict[str, list[str]]) -> list[str]:
            lines = (
                line
                for name, own in entries.items()
                for line in (f"  {name}:", *(f"    {each}" for each in own))
            )
            return [f"{key}:", *lines] if entries else []

        cases = (
            [f"suite: {self.suite}", f"kind: {self.kind}", *section("cases", self.cases)]
            if self.cases
            else []
        )
        return "\n\n".join("\n".join(part) for part in (section("builds", self.builds), cases) if part) + "\n"


class ProjectScanner:
    """Finds the build systems and test runners of a project. `notes` say what it found but left out."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._files = list(_files_below(root))
        self.notes: list[str] = []
        self._lit_suites = self._find_lit_suites()
        # The source directory of each configured build, by its name.
        self._sources: dict[str, str] = {}
        self._builds: list[str] = []

    def drafts(self) -> list[ManifestDraft]:
        """Return a manifest for each build system and test runner that was found.

        A build with no tests keeps its case only if no tests were found at all. A run then fails and says so,
        where it would otherwise be green.
        """
        has_pytest = self._has_pytest()
        drafts = [*self._cmake(), *self._meson()]
        kinds = {draft.kind for draft in drafts}
        if self._lit_suites:
            kinds.add("lit")
        if has_pytest:
            kinds.add("pytest")
        drafts += self._make(kinds)
        if self._lit_suites:
            drafts.append(ManifestDraft("lit", "st:lit", "lit", {"lit": self._lit_case()}))
        if has_pytest:
            drafts.append(
                ManifestDraft("python", "ut:python", "pytest", {"pytest": [*self._needs(), _TIMEOUT]})
            )
        if any(draft.has_tests for draft in drafts):
            for draft in drafts:
                if not draft.has_tests:
                    draft.cases = {}
        return drafts

    def _cmake(self) -> Iterator[ManifestDraft]:
        for name, source in self._top_build_files("CMakeLists.txt", "native"):
            texts = self._texts(source, r"CMakeLists\.txt|.*\.cmake")
            options = {each: "ON" for text in texts for each in _CMAKE_OPTION.findall(text)}
            has_tests = any(map(_CMAKE_TESTS.search, texts))
            yield self._configured(
                name, source, "cmake", "ctest", _test_options_comment("defines", options), has_tests
            )

    def _meson(self) -> Iterator[ManifestDraft]:
        for name, source in self._top_build_files("meson.build", "meson"):
            found = (
                each
                for text in self._texts(source, r"meson_options\.txt|meson\.options")
                for each in _MESON_OPTION.findall(text)
            )
            options = {option: "true" if value == "false" else "enabled" for option, value in found}
            has_tests = any(re.search(r"\btest\s*\(", text) for text in self._texts(source, r"meson\.build"))
            yield self._configured(
                name, source, "meson", "meson", _test_options_comment("options", options), has_tests
            )

    def _configured(
        self, name: str, source: str, system: str, kind: str, hint: list[str], has_tests: bool
    ) -> ManifestDraft:
        """Draft a CMake or Meson build, with one case that runs its tests."""
        self._sources[name] = source
        self._builds.append(name)
        build = [f"{system}:", f"  source: {_quoted(source)}", f"  build: build/{name}", *hint]
        case = [f"needs: [{name}]", f"dir: ${{{{ builds.{name}.dir }}}}", _TIMEOUT]
        return ManifestDraft(name, f"ut:{name}", kind, {kind: case}, {name: build}, has_tests)

    def _top_build_files(self, file_name: str, name: str) -> Iterator[tuple[str, str]]:
        """Yield a build's name and directory for the root's build file, or else for each one level below."""
        if file_name in self._files:
            yield name, "."
            return
        for path in self._files:
            directory, own = os.path.split(path)
            is_top = (
                own == file_name and "/" not in directory and not _THIRD_PARTY_DIRECTORY.fullmatch(directory)
            )
            if is_top and re.search(r"(?i)\bproject\s*\(", self._text(path)):
                yield f"{name}-{re.sub(r'[^A-Za-z0-9_]', '_', directory)}", directory

    def _make(self, other_tools: set[str]) -> Iterator[ManifestDraft]:
        """Draft a case for the Makefile's test target, unless that seems to start one of `other_tools`.

        The default goal becomes a build if it compiles something, and no other build system does.
        """
        name = next((each for each in _MAKEFILES if each in self._files), None)
        if name is None:
            return
        text = re.sub(r"(?m)^#.*", "", self._text(name).replace("\\\n", " "))
        targets = [target for rule in _MAKE_RULE.findall(text) for target in rule.split()]
        goal = next((each for each in targets if each[0] != "." and "%" not in each), "")
        is_compiled = any(
            path.endswith(_COMPILED_SUFFIXES) and not self._is_lit_input(path) for path in self._files
        )
        builds = {}
        if is_compiled and not self._builds and goal not in _MAKE_TARGETS:
            self._builds.append("make")
            builds["make"] = ["run: make", "cache: true", _TIMEOUT]

        cases = {}
        target = next((each for each in _MAKE_TARGETS if each in targets), "")
        started = " and ".join(
            tool for tool in sorted(other_tools) if re.search(_RUNNER_COMMANDS[tool], text)
        )
        if target and started:
            self.notes.append(f"left out `make {target}`, since the {name} seems to run {started}")
        elif target:
            needs = self._needs() if builds else []
            cases[target] = [*needs, f"run: make {target}", "incremental: true", "cache: true", _TIMEOUT]
        yield ManifestDraft("make", "ut:make", "command", cases, builds, has_tests=bool(cases))

    def _find_lit_suites(self) -> list[str]:
        """Return the outermost directories with a lit config. lit finds the suites inside them by itself."""
        found = {
            os.path.dirname(path)
            for path in self._files
            if os.path.basename(path) in ("lit.cfg", "lit.cfg.py")
        }
        return sorted(each or "." for each in found if not any(map(found.__contains__, _parents(each))))

    def _is_lit_input(self, path: str) -> bool:
        return any(path.startswith(f"{suite}/") for suite in self._lit_suites)

    def _lit_case(self) -> list[str]:
        """Return the lit case's lines. A suite whose site config is generated runs from its build."""
        paths = []
        for suite in self._lit_suites:
            builds = (
                name for name, source in self._sources.items() if source in (".", suite, *_parents(suite))
            )
            is_configured = any((self._root / suite).glob("lit.site.cfg*.in"))
            if is_configured and (name := next(builds, "")):
                suite = os.path.normpath(
                    f"${{{{ builds.{name}.dir }}}}/{os.path.relpath(suite, self._sources[name])}"
                )
            paths.append(_quoted(suite))
        return [*self._needs(), f"paths: [{', '.join(paths)}]", _TIMEOUT]

    def _has_pytest(self) -> bool:
        """Return whether the project has pytest's settings, or a file that holds pytest tests.

        A file's name is not enough: a script that is only named like a test may well be another runner's.
        """
        if any(name in self._files and mark in self._text(name) for name, mark in _PYTEST_SETTINGS.items()):
            return True
        named = (path for path in self._files if _PYTEST_FILE.fullmatch(os.path.basename(path)))
        return any(_PYTEST_TEST.search(self._text(path)) for path in named if not self._is_lit_input(path))

    def _needs(self) -> list[str]:
        return [f"needs: [{', '.join(self._builds)}]"] if self._builds else []

    def _texts(self, directory: str, pattern: str) -> list[str]:
        """Return the text of each file below a directory whose name matches a regular expression."""
        inside = (path for path in self._files if directory in (".", *_parents(path)))
        return [self._text(path) for path in inside if re.fullmatch(pattern, os.path.basename(path))]

    def _text(self, path: str) -> str:
        return (self._root / path).read_text("utf-8-sig", errors="replace")


def _test_options_comment(key: str, options: dict[str, str]) -> list[str]:
    """Return a YAML comment that, once uncommented, turns on the build options that are about tests."""
    entries = [f"{name}: {value}" for name, value in options.items() if _TEST_OPTION.search(name)]
    return [f"  # {key}: {{{', '.join(entries)}}}"] if entries else []


def _quoted(text: str) -> str:
    """Return a path as a YAML scalar, quoted only if it has to be."""
    return (
        text
        if re.fullmatch(r"[A-Za-z._][\w./-]*", text) and text.lower() != "null"
        else json.dumps(text, ensure_ascii=False)
    )


def _parents(path: str) -> Iterator[str]:
    while path:
        yield (path := os.path.dirname(path))


def _files_below(root: Path) -> Iterator[str]:
    """Yield the files below the root, outside hidden and build directories and virtual environments."""
    for parent, directories, names in os.walk(root):
        if parent != str(root) and not {"pyvenv.cfg", "CMakeCache.txt", "build.ninja"}.isdisjoint(names):
            directories.clear()
            continue
        directories[:] = sorted(
            name for name in directories if not name.startswith(".") and name not in _SKIPPED_DIRECTORIES
        )
        paths = (os.path.join(parent, name) for name in sorted(names))
        yield from (os.path.relpath(path, root) for path in paths if os.path.isfile(path))
