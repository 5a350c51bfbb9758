"""Turns the entries of `builds` into tasks, one for each combination of an entry's matrix."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from harness.layout import relative
from harness.manifest import schema
from harness.manifest.builds import instrumented_folder
from harness.manifest.families import names_for, with_members
from harness.manifest.globs import Globs
from harness.manifest.matrix import Combination, combinations_of, read_matrix, report_unmatched, size_of
from harness.manifest.nodes import Node, Problems
from harness.manifest.references import Scope, literal
from harness.manifest.shapes import Shape
from harness.manifest.tasks import check_name, make_case
from harness.manifest.typed import Converter
from harness.model import BUILD_PREFIX, Case, Schema

_CONFIGURED_TIMEOUT = 3600.0
_MAX_BUILDS = 10_000


class _Declared(NamedTuple):
    name: str
    # Without its matrix.
    node: Node
    chosen: Combination


class BuildDeclarations:
    """`names` are those that references may use. This adds `builds` to them."""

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
        self.globs = Globs(root)
        self.families: dict[str, dict[str, Mapping[str, str]]] = {}
        self._referable: dict[str, Node] = {}
        self._declared = [each for name, node in entries.items() for each in self._multiplied(name, node)]
        self._folders = {each.name: self._folder(each) for each in self._declared}
        for name, folder in self._folders.items():
            if folder:
                own = {"dir": literal(os.path.join(root, self._in_use(folder)))}
                self._referable[name] = Node(own, expanded=True)
        names["builds"] = Node(self._referable, expanded=True)

    def tasks(self, command: Schema, env: Mapping[str, object]) -> tuple[Case, ...]:
        """`command` is the command kind's schema, and `env` what the manifests set for every task."""
        shape = Shape(schema.build_schema(command, self._systems))
        return tuple(self._task(each, shape, env) for each in self._declared)

    def _multiplied(self, name: str, node: Node) -> Iterator[_Declared]:
        check_name(name, node.key_place, self._problems)
        converter = Converter(self._scope.within({"name": literal(name)}), self._problems, f"build '{name}'")
        whole = converter.peek(node).value
        keys = whole if isinstance(whole, dict) else {}
        matrix = read_matrix(keys.get("matrix"), converter, self.globs)
        if size_of(matrix) > _MAX_BUILDS:
            self._problems.stop(node.key_place, f"the matrix is over the limit of {_MAX_BUILDS:,} builds")
        if "when" not in keys:
            report_unmatched(matrix, converter)
        if matrix:
            self._referable[name] = Node({"matrix": keys["matrix"]}, node.file, node.line)
        if "matrix" in keys:
            node = node._replace(value={key: own for key, own in keys.items() if key != "matrix"})
        for chosen in combinations_of(matrix, converter):
            if matrix:
                self.families.setdefault(name, {})[name + chosen.suffix] = chosen.labels
            yield _Declared(name + chosen.suffix, node, chosen)

    def _own_scope(self, build: _Declared) -> Scope:
        builds = names_for(self.families, self._names, build.chosen.labels)
        return self._scope.within({**build.chosen.values, **builds, "name": literal(build.name)})

    def _folder(self, build: _Declared) -> str:
        """Return the plain folder of a build that has one. `_task` reports any mistake in it."""
        converter = Converter(self._own_scope(build), Problems())
        keys = converter.mapping(converter.peek(build.node), "")
        for system in filter(keys.__contains__, self._systems):
            written = converter.mapping(converter.peek(keys[system]), "").get("build")
            folder = written and converter.convert(written, schema.TEXT, "")
            return relative(self._root, folder or f"build/{build.name}")
        return ""

    def _in_use(self, folder: str) -> str:
        return instrumented_folder(folder) if self._coverage_flags else folder

    def _task(self, build: _Declared, shape: Shape, env: Mapping[str, object]) -> Case:
        name, node, chosen = build
        converter = Converter(self._own_scope(build), self._problems, f"build '{name}'")
        before = self._problems.count
        keys = converter.convert(node._replace(line=node.key_line), shape, "a build", {})
        ways = [key for key in ("run", *self._systems) if key in keys]
        if len(ways) != 1 and self._problems.count == before:
            what = f"'{ways[0]}' and '{ways[1]}' exclude each other" if ways else "missing key 'run'"
            known = ", ".join(f"`{key}`" for key in ("run", *self._systems))
            converter.report(node.key_place, what, f" A build has one of {known}.")
        kind = next((key for key in self._systems if key in keys), "command")
        if kind in self._systems:
            own, folder = keys.pop(kind), self._folders[name]
            source = relative(self._root, own.get("source", "."))
            keys |= own | {"source": source, "build": self._in_use(folder), "plain": folder}
            keys.setdefault("timeout", _CONFIGURED_TIMEOUT)
        return make_case(
            with_members(keys, self.families, chosen.labels),
            env,
            self._root,
            id=BUILD_PREFIX + name,
            kind=kind if kind == "command" else BUILD_PREFIX + kind,
            name=name,
            coverage_flags=self._coverage_flags,
            places=converter.places(),
        )
