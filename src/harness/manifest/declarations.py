"""Collect what the manifests declare for the whole project, and resolve it into a `Shared`.

That is their params, values, environment variables, variants, resources, builds, groups and coverage
settings. Any manifest may declare these, and each name may be declared only once. Params and values are
collected first and then the builds' directories, because references in everything else may use them.
"""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from harness.errors import HarnessError, suggestion
from harness.layout import relative
from harness.manifest import schema
from harness.manifest.build_declarations import BuildDeclarations
from harness.manifest.catalog import KindCatalog
from harness.manifest.fingerprint import fingerprint
from harness.manifest.nodes import Node, Problems
from harness.manifest.old_params import OLD_PARAMS
from harness.manifest.references import Scope, literal
from harness.manifest.shared import Group, Shared, Variant
from harness.manifest.tasks import check_name, check_suite
from harness.manifest.typed import Converter
from harness.model import CoverageSettings

_VALID_NAME = re.compile(r"[A-Za-z_][\w-]*")
# Without a fixed seed, two instrumented builds of one source would differ.
_COVERAGE_FLAGS = ("--coverage", "-frandom-seed=0")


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
        for name in OLD_PARAMS:
            if name not in params and name not in self._sections["values"]:
                params[name] = Node({"env": Node(name.upper()), "path": Node("true")})
        for name in given:
            if name not in params and self._problems.knows_all_names:
                options = [f"--{each}" for each in (*params, *schema.OPTION_NAMES)]
                advice = suggestion(f"--{name}", options, "No manifest declares such a param.")
                raise HarnessError(f"unknown option --{name}.{advice}")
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
            coverage=self._coverage(),
            gate_place=gate.place if gate else "",
            coverage_flags=self._coverage_flags,
            fingerprint=fingerprint(self._names, env, variants, builds.matrix_builds),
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
        return CoverageSettings(include, exclude, keys.get("fail_under"), tuple(keys.get("gate", ())))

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
