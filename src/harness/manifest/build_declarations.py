"""Turn the entries of `builds` into tasks."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from harness.layout import relative
from harness.manifest import schema
from harness.manifest.builds import instrumented_folder
from harness.manifest.families import bind_matrix_builds, expand_matrix_needs
from harness.manifest.globs import GlobMatcher
from harness.manifest.matrix import Combination, iter_combinations, matrix_size, read_matrix, report_unmatched
from harness.manifest.nodes import Node, Problems
from harness.manifest.references import Scope, literal
from harness.manifest.shapes import Shape
from harness.manifest.tasks import check_name, make_case
from harness.manifest.typed import Converter
from harness.model import BUILD_PREFIX, Case, Schema

# The default timeout of a configured build, in seconds.
_CONFIGURED_TIMEOUT = 3600.0
_MAX_BUILDS = 10_000


class _DeclaredBuild(NamedTuple):
    """One build: an entry of `builds`, with one combination of its matrix."""

    name: str
    # The entry's keys, without `matrix`.
    node: Node
    combination: Combination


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
        if "when" not in keys:
            report_unmatched(matrix, converter)
        if matrix:
            self._references[name] = Node({"matrix": keys["matrix"]}, node.file, node.line)
        if "matrix" in keys:
            node = node._replace(value={key: own for key, own in keys.items() if key != "matrix"})
        for combination in iter_combinations(matrix, converter):
            if matrix:
                self.matrix_builds.setdefault(name, {})[name + combination.suffix] = combination.labels
            yield _DeclaredBuild(name + combination.suffix, node, combination)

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
        return instrumented_folder(directory) if self._coverage_flags else directory

    def _make_task(self, build: _DeclaredBuild, shape: Shape, env: Mapping[str, object]) -> Case:
        name, node, combination = build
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
        return make_case(
            expand_matrix_needs(keys, self.matrix_builds, combination.labels),
            env,
            self._root,
            id=BUILD_PREFIX + name,
            kind=kind if kind == "command" else BUILD_PREFIX + kind,
            name=name,
            coverage_flags=self._coverage_flags,
            places=converter.places(),
        )
