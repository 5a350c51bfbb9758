"""Collect what the manifests declare for the whole project, and resolve it into a `Shared`.

That is their params, values, environment variables, variants, resources, builds, groups and coverage
settings. Any manifest may declare these, and each name may be declared only once. Params and values are
collected first and then the builds' directories, because references in everything else may use them.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from harness.deps.digests import digest_bytes
from harness.errors import HarnessError, suggestion
from harness.layout import relative
from harness.manifest import schema
from harness.manifest.converter import Converter
from harness.manifest.matrix import (
    Combination,
    Matrix,
    bind_matrix_builds,
    expand_matrix_needs,
    iter_combinations,
    matrix_size,
    read_matrix,
    report_unmatched,
)
from harness.manifest.nodes import Node, Problems
from harness.manifest.project import instrumented_directory, unmet_condition
from harness.manifest.references import Scope, literal
from harness.manifest.schema import SCRIPT_PARAMS
from harness.manifest.shared import GlobMatcher, Group, KindCatalog, MatrixBuilds, Shared, Variant
from harness.manifest.targets import TARGET_PARAM
from harness.manifest.tasks import check_name, check_suite, make_case
from harness.manifest.validation import Shape
from harness.model import BUILD_PREFIX, Case, CoverageSettings, Schema

_VALID_NAME = re.compile(r"[A-Za-z_][\w-]*")
# Without a fixed seed, two instrumented builds of one source would differ.
_COVERAGE_FLAGS = ("--coverage", "-frandom-seed=0")

# The default timeout of a configured build, in seconds.
_CONFIGURED_TIMEOUT = 3600.0
_MAX_BUILDS = 10_000


class Declarations:
    """The entries of all the manifests' headers, merged section by section. `covered` is True under --cov."""

    def __init__(
        self, root: str, headers: Iterable[Mapping[str, Node]], covered: bool, problems: Problems
    ) -> None:
        self._coverage_flags = _COVERAGE_FLAGS if covered else ()
        self._root = root
        self._problems = problems
        # The environment variables that params were read from, with their values.
        self._variables: dict[str, str | None] = {}
        self._names: dict[str, Node | None] = {
            "root": literal(root),
            "arch": literal(os.uname().machine),
            "coverage_flags": Node(list(map(literal, self._coverage_flags)), expanded=True),
        }
        # The scope does not copy `_names`, so it sees the names that are added later.
        self._scope = Scope(self._names)
        self._sections: dict[str, dict[str, Node]] = {section: {} for section in schema.SHARED_KEYS}
        for header in headers:
            for section, node in header.items():
                self._collect(section, node)

    def _converter(self, context: str = "") -> Converter:
        return Converter(self._scope.child({}), self._problems, context)

    def _collect(self, section: str, node: Node) -> None:
        """Add one manifest's entries to a section, reporting those that are already declared."""
        known = self._sections[section]
        for name, child in self._converter().mapping(node, f"'{section}'").items():
            if name in known:
                first = known[name].key_place
                self._problems.add(
                    child.key_place, f"duplicate key '{name}'", f" It is also at {first}.", section
                )
            else:
                known[name] = child

    def resolve(self, given: Mapping[str, str], started_in: str, catalog: KindCatalog) -> Shared:
        """Convert and check all the declarations, and return them as a `Shared`.

        `given` holds the params of the command line. One that no manifest declares raises `HarnessError`.
        `started_in` is the user's working directory.
        """
        params = self._sections["params"]
        for name in SCRIPT_PARAMS:
            if name not in params and name not in self._sections["values"]:
                params[name] = Node({"env": Node(name.upper()), "path": Node("true")})
        for name in given:
            if name not in (*params, TARGET_PARAM) and self._problems.knows_all_names:
                options = [f"--{each}" for each in (*params, *schema.OPTION_NAMES)]
                advice = suggestion(f"--{name}", options, "No manifest declares such a param.")
                raise HarnessError(f"unknown option --{name}.{advice}")
        if given.get(TARGET_PARAM) == "" and TARGET_PARAM not in params:
            raise HarnessError("--target is empty. Name a target, or leave the option out.")
        for name, node in self._sections["values"].items():
            self._declare(name, node, node)
        for name, node in params.items():
            if name in schema.OPTION_NAMES:
                self._problems.add(
                    node.key_place, f"the param '{name}' is named after an option", " Rename it."
                )
            self._declare(name, node, self._param(name, node, given.get(name), started_in))

        builds = BuildDeclarations(
            self._root,
            self._sections["builds"],
            self._names,
            self._scope,
            catalog.build_systems(),
            self._coverage_flags,
            self._problems,
        )

        # Convert each entry by itself, since the entries may come from different files.
        env: dict[str, object] = {}
        for name, node in self._sections["env"].items():
            env |= self._converter("env").convert(node._replace(value={name: node}), schema.ENV, "'env'", {})
        variants = {name: self._variant(name, node) for name, node in self._sections["variants"].items()}
        resources = {
            name: self._converter("resources").convert(node, schema.RESOURCE, f"'{name}'", 1)
            for name, node in self._sections["resources"].items()
        }
        groups = {
            name: Group(
                tuple(self._converter("groups").convert(node, schema.GROUP, f"'{name}'", ())), node.key_place
            )
            for name, node in self._sections["groups"].items()
        }
        known_faults = {
            name: self._converter("known_faults").convert(node, schema.KNOWN_FAULTS, f"'{name}'", {})
            for name, node in self._sections["known_faults"].items()
        }
        gate = self._sections["coverage"].get("gate")
        return Shared(
            variables=self._variables,
            params={name: str(value.value) for name in params if (value := self._names.get(name))},
            names=self._names,
            env=env,
            variants=variants,
            resources=resources,
            builds=builds.tasks(catalog.schema("command"), env),
            matrix_builds=builds.matrix_builds,
            matches=builds.globs.matches,
            groups=groups,
            target="" if TARGET_PARAM in params else given.get(TARGET_PARAM, ""),
            known_faults=known_faults,
            coverage=self._coverage(),
            gate_place=gate.place if gate else "",
            coverage_flags=self._coverage_flags,
            fingerprint=_fingerprint(self._names, env, variants, builds.matrix_builds),
        )

    def _coverage(self) -> CoverageSettings:
        keys: dict[str, Any] = {}
        for name, node in self._sections["coverage"].items():
            keys |= self._converter().convert(
                node._replace(value={name: node}), schema.COVERAGE, "'coverage'", {}
            )
        include, exclude = (
            tuple(relative(self._root, each) for each in keys.get(key, ())) for key in ("include", "exclude")
        )
        gate, diff = tuple(keys.get("gate", ())), keys.get("diff", {})
        return CoverageSettings(include, exclude, keys.get("fail_under"), gate, diff.get("fail_under"))

    def _declare(self, name: str, at: Node, value: Node | None) -> None:
        """Make a param or a value available to references, or report why its name cannot be used."""
        if name in schema.BUILT_IN_NAMES:
            self._problems.add(at.key_place, f"'{name}' is a built-in name", " Choose another.")
        elif name in self._names:
            first = self._sections["values"][name].key_place
            self._problems.add(at.key_place, f"duplicate key '{name}'", f" It is also a value, at {first}.")
        elif not _VALID_NAME.fullmatch(name):
            self._problems.add(at.key_place, f"invalid name '{name}'", " Use letters, digits, _ and -.")
        else:
            self._names[name] = value

    def _param(self, name: str, node: Node, given: str | None, started_in: str) -> Node | None:
        """Return a param's value from the command line, else its environment variable, else its default.

        Return None if it has none. With `path`, a default is made absolute from the root, and any other value
        from `started_in`.
        """
        converter = self._converter(f"param '{name}'")
        keys = {} if node.is_null else converter.convert(node, schema.PARAM, "a param", {})
        if "env" in keys:
            self._variables[keys["env"]] = os.environ.get(keys["env"])
            if given is None:
                given = self._variables[keys["env"]] or None
        value = keys.get("default") if given is None else given
        if value and keys.get("path"):
            start = self._root if given is None else started_in
            value = os.path.normpath(os.path.join(start, os.path.expanduser(value)))
        return None if value is None else literal(value)

    def _variant(self, name: str, node: Node) -> Variant:
        converter = self._converter(f"variant '{name}'")
        check_name(name, node.key_place, self._problems)
        keys = {} if node.is_null else converter.convert(node, schema.VARIANT, "a variant", {})
        overlay = keys["with"] if converter.mapping(keys.get("with"), "'with'") else None
        if "suite" in keys:
            check_suite(keys["suite"], node.key_place, self._problems)
        return Variant(keys.get("suffix", f"-{name}"), keys.get("when"), overlay, keys.get("suite", ""))


class _DeclaredBuild(NamedTuple):
    """One build: an entry of `builds`, with one combination of its matrix."""

    name: str
    # The entry's keys, without `matrix`.
    node: Node
    combination: Combination
    matrix: Matrix


class BuildDeclarations:
    """The entries of `builds`, expanded to one build for each combination of an entry's matrix.

    It works in two steps, because any declaration may refer to a build. The constructor finds the builds'
    names and directories, and adds `builds` to `names`, the global names that references may use. `tasks`
    then converts their other keys. `systems` holds the schema of each build system's own keys.
    """

    def __init__(
        self,
        root: str,
        entries: Mapping[str, Node],
        names: dict[str, Node | None],
        scope: Scope,
        systems: Mapping[str, Schema],
        coverage_flags: tuple[str, ...],
        problems: Problems,
    ) -> None:
        self._root, self._names, self._scope = root, names, scope
        self._coverage_flags, self._problems = coverage_flags, problems
        self._systems = systems
        self.globs = GlobMatcher(root)
        self.matrix_builds: dict[str, dict[str, Mapping[str, str]]] = {}
        # What `${{ builds.NAME }}` gives: a configured build's `dir`, or a matrix build's `matrix`.
        self._references: dict[str, Node] = {}
        self._declared = [each for name, node in entries.items() for each in self._expand_matrix(name, node)]
        self._directories = {each.name: self._plain_directory(each) for each in self._declared}
        for name, directory in self._directories.items():
            if directory:
                own = {"dir": literal(os.path.join(root, self._active_directory(directory)))}
                self._references[name] = Node(own, expanded=True)
        names["builds"] = Node(self._references, expanded=True)

    def tasks(self, command: Schema, env: Mapping[str, object]) -> tuple[Case, ...]:
        """Return the builds as tasks, given the `command` kind's schema and the top-level `env`."""
        shape = Shape(schema.build_schema(command, self._systems))
        return tuple(self._make_task(each, shape, env) for each in self._declared)

    def _expand_matrix(self, name: str, node: Node) -> Iterator[_DeclaredBuild]:
        """Yield the builds of one entry. If it has a matrix, record its members in `matrix_builds`."""
        check_name(name, node.key_place, self._problems)
        converter = Converter(self._scope.child({"name": literal(name)}), self._problems, f"build '{name}'")
        whole = converter.peek(node).value
        keys = whole if isinstance(whole, dict) else {}
        matrix = read_matrix(keys.get("matrix"), converter, self.globs)
        if matrix_size(matrix) > _MAX_BUILDS:
            self._problems.abort(node.key_place, f"the matrix is over the limit of {_MAX_BUILDS:,} builds")
        if matrix:
            self._references[name] = Node({"matrix": keys["matrix"]}, node.file, node.line)
        if "matrix" in keys:
            node = node._replace(value={key: own for key, own in keys.items() if key != "matrix"})
        for combination in iter_combinations(matrix, converter):
            if matrix:
                self.matrix_builds.setdefault(name, {})[name + combination.suffix] = combination.labels
            yield _DeclaredBuild(name + combination.suffix, node, combination, matrix)

    def _build_scope(self, build: _DeclaredBuild) -> Scope:
        builds = bind_matrix_builds(self.matrix_builds, self._names, build.combination.labels)
        return self._scope.child({**build.combination.values, **builds, "name": literal(build.name)})

    def _plain_directory(self, build: _DeclaredBuild) -> str:
        """Return a configured build's directory without --cov, or "" for a command build.

        Errors are discarded here, because `_make_task` reports them.
        """
        converter = Converter(self._build_scope(build), Problems())
        keys = converter.mapping(converter.peek(build.node), "")
        for system in filter(keys.__contains__, self._systems):
            written = converter.mapping(converter.peek(keys[system]), "").get("build")
            directory = written and converter.convert(written, schema.TEXT, "")
            return relative(self._root, directory or f"build/{build.name}")
        return ""

    def _active_directory(self, directory: str) -> str:
        """Return the directory that this run builds in: the instrumented one under --cov."""
        return instrumented_directory(directory) if self._coverage_flags else directory

    def _make_task(self, build: _DeclaredBuild, shape: Shape, env: Mapping[str, object]) -> Case:
        name, node, combination, matrix = build
        converter = Converter(self._build_scope(build), self._problems, f"build '{name}'")
        errors_before = self._problems.count
        keys = converter.convert(node._replace(line=node.key_line), shape, "a build", {})
        methods = [key for key in ("run", *self._systems) if key in keys]
        if len(methods) != 1 and self._problems.count == errors_before:
            message = (
                f"'{methods[0]}' and '{methods[1]}' exclude each other" if methods else "missing key 'run'"
            )
            known = ", ".join(f"`{key}`" for key in ("run", *self._systems))
            converter.report(node.key_place, message, f" A build has one of {known}.")
        kind = next((key for key in self._systems if key in keys), "command")
        if kind in self._systems:
            own, directory = keys.pop(kind), self._directories[name]
            source = relative(self._root, own.get("source", "."))
            # The build system's keys become the task's settings. `plain` is its directory without --cov.
            keys |= own | {"source": source, "build": self._active_directory(directory), "plain": directory}
            keys.setdefault("timeout", _CONFIGURED_TIMEOUT)
        task = make_case(
            expand_matrix_needs(keys, self.matrix_builds, combination.labels),
            env,
            self._root,
            id=BUILD_PREFIX + name,
            kind=kind if kind == "command" else BUILD_PREFIX + kind,
            name=name,
            coverage_flags=self._coverage_flags,
            places=converter.places(),
        )
        # A glob may match nothing if its build is skipped.
        if not unmet_condition(self._root, task):
            report_unmatched(
                matrix,
                Converter(self._scope, self._problems, f"build '{name.removesuffix(combination.suffix)}'"),
            )
        return task


def _fingerprint(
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
