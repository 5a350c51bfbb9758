"""Declare every key of a manifest once, as JSON Schema, for both the loader and editors.

Kinds and build systems add their own keys (`case_schema`, `build_schema`). `editor_schema` derives the schema
that `harness schema` prints.

A mapping that lists `properties` takes no other keys unless it says so. The loader also reads three keywords
of its own:

- `x-deferred`: leave the value as a node, to be converted when it is used.
- `x-shell`: the string is a shell script, so quote what `${{ }}` puts into it.
- `x-trim`: drop the blanks at the ends of a block's lines.
"""

from collections.abc import Mapping
from typing import Any

from harness.model import Schema

# The paths that the test script takes as flags. Each is a param, read from the environment variable of the
# same name in capitals, unless the project declares that name itself.
SCRIPT_PARAMS = ("ascend_install_path", "ascend_3rd_lib_path")

# The only value that a manifest's `version` may have.
VERSION = 1
# The names that `${{ }}` provides itself. No param, value or matrix key may take one.
BUILT_IN_NAMES = ("name", "suffix", "root", "arch", "coverage_flags", "builds")
# A param is set with --NAME=VALUE, so it cannot be named after an option.
OPTION_NAMES = (
    "cov",
    "force",
    "failed",
    "repeat",
    "tag",
    "variant",
    "no-skips",
    "build-only",
    "update",
    "shard",
    "cache",
    "cache-size",
    "cluster",
    "help",
)

TEXT: Schema = {"type": "string", "minLength": 1}
TEXTS: Schema = {"type": "array", "items": TEXT}
# A value that stays a node until it is used, when its type and the names in scope are known.
DEFERRED: Schema = {"x-deferred": True}

_PATTERNS: Schema = {"anyOf": [TEXT, {**TEXTS, "minItems": 1}]}
# An entry of `resources`, and one of `groups`.
RESOURCE: Schema = {"type": "integer", "minimum": 1}
GROUP: Schema = {**TEXTS, "minItems": 1}
KNOWN_FAULTS: Schema = {"type": "object", "additionalProperties": TEXT}

# A string with a reference in it, which may turn out to have any type.
_REFERENCE: Schema = {"type": "string", "pattern": r"\$\{\{"}
# Numbers that YAML 1.1 reads as strings, such as `1e-5` and `inf`.
_NUMBER_AS_TEXT: Schema = {"type": "string", "pattern": r"^[-+]?([\d.]+[eE][-+]?\d+|inf|nan)$"}
_CASE: Schema = {"$ref": "#/$defs/case"}
_SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties")
_SUBSCHEMA_KEYWORDS = ("items", "additionalProperties", "anyOf", "oneOf", "prefixItems")


def _object(properties: dict[str, Schema], description: str = "") -> Schema:
    """Return the schema of a mapping with these keys."""
    return {"type": "object", "properties": properties, "description": description}


def _mapping_of(entry: Schema, description: str) -> Schema:
    """Return the schema of a mapping from any names to values of one schema."""
    return {"type": "object", "additionalProperties": entry, "description": description}


def _described(schema: Schema, description: str) -> Schema:
    return {**schema, "description": description}


ENV: Schema = {
    **_mapping_of(
        {"anyOf": [{"type": ["string", "null"]}, {**_object({"prepend": TEXTS}), "required": ["prepend"]}]},
        "Environment variables to set. null unsets one, and {prepend: [...]} extends a path list.",
    ),
    "propertyNames": {"pattern": "^[^=]+$"},
}
WHEN: Schema = {
    **_object({"exists": {"anyOf": [TEXT, TEXTS]}}, "Skips unless these paths exist."),
    "required": ["exists"],
}

MATRIX_GLOB: Schema = {
    **_object({"glob": _PATTERNS, "exclude": _PATTERNS}, "A value for each file that matches."),
    "required": ["glob"],
}

# The keys of both builds and cases.
TASK_KEYS: dict[str, Schema] = {
    "needs": _described(TEXTS, "Builds, BUILD:TARGET and case ids that must succeed first."),
    "inputs": _described(TEXTS, "Files, directories and globs that it depends on, beside those observed."),
    "outputs": _described(TEXTS, "The files, directories and globs that it makes."),
    "tools": _described(TEXTS, "Programs that it starts."),
    "ignore": _described(TEXTS, "Path globs, `network` and `devices` that do not affect its result."),
    "cache": {"type": "boolean", "description": "False always runs it. True caches it without `inputs`."},
    "observe": {"type": "boolean", "description": "False runs it unobserved. Then only `inputs` count."},
    "cwd": _described(TEXT, "Its working directory."),
    "env": ENV,
    "pass_env": _described(TEXTS, "The caller's environment variables that it may see."),
    "when": WHEN,
    "timeout": {"type": "number", "exclusiveMinimum": 0, "description": "In seconds."},
}
# The keys of a case of any kind.
CASE_KEYS: dict[str, Schema] = TASK_KEYS | {
    "kind": _described(TEXT, "The kind of case."),
    "matrix": _described(DEFERRED, "Lists of values, or globs. There is a case for each combination."),
    "sequence": _described(TEXT, "A matrix key. Each value's case waits for the one before."),
    "variants": _described(DEFERRED, "A list of variants, or a mapping from variant to further keys."),
    "tags": _described(TEXTS, "Labels for --tag."),
    "retries": {"type": "integer", "minimum": 0, "description": "Further tries after a failure."},
    "uses": _described(TEXTS, "Resources that it holds while it runs."),
    "skip": _described(TEXT, "Why it is not run."),
    "xfail": _described(TEXT, "Why a check is expected to fail."),
}

# An entry of `params`, and one of `variants`.
PARAM = _object({"default": {"type": "string"}, "env": TEXT, "path": {"type": "boolean"}})
VARIANT = _object(
    {
        "suffix": {"type": "string", "pattern": "^[A-Za-z0-9_.+-]*$"},
        "when": DEFERRED,
        "with": DEFERRED,
        "suite": TEXT,
    }
)

# The keys that every build system takes.
_BUILD_SYSTEM_KEYS: dict[str, Schema] = {
    "source": _described(TEXT, "The top build script's directory. The project's root by default."),
    "build": _described(TEXT, "The build directory. build/NAME by default."),
    "targets": {**TEXTS, "minItems": 1, "description": "What a need of the whole build makes."},
}
_PERCENT_OF_LINES = {"type": "number", "minimum": 0, "maximum": 100, "description": "In percent of lines."}
COVERAGE = _object(
    {
        "include": _described(TEXTS, "Files, directories and globs to report on. All by default."),
        "exclude": _described(TEXTS, "Directories and patterns to leave out. A * also matches a slash."),
        "fail_under": _PERCENT_OF_LINES,
        "gate": _described(TEXTS, "Selectors. fail_under applies only to a run with all their cases."),
        "diff": _object({"fail_under": _PERCENT_OF_LINES}, "For the changed lines, under --cov-diff."),
    },
    "What --cov reports on.",
)

# The top-level keys that declare things for all manifests: a manifest's header.
SHARED_KEYS: dict[str, Schema] = {
    "params": _mapping_of(
        PARAM, "Set with --NAME=VALUE, else by an environment variable, else by the default."
    ),
    "values": _mapping_of(DEFERRED, "Named data for ${{ }}."),
    "env": ENV,
    "variants": _mapping_of(VARIANT, "Ways to run a case again with other keys."),
    "resources": _mapping_of(RESOURCE, "How many cases may use each at once."),
    "builds": _mapping_of(
        DEFERRED, "Commands, and builds that a build system configures, whose outputs cases need."
    ),
    "groups": _mapping_of(GROUP, "Named lists of selectors."),
    "known_faults": _mapping_of(
        KNOWN_FAULTS, "For each value of --target: the cases that are expected to fail there, and why."
    ),
    "coverage": COVERAGE,
}
# All top-level keys.
FILE_KEYS: dict[str, Schema] = SHARED_KEYS | {
    "version": {"type": "integer", "minimum": 1},
    "suite": _described(TEXT, "The suite that this file's cases belong to."),
    "kind": CASE_KEYS["kind"],
    "defaults": _described(DEFERRED, "Keys for all of this file's cases."),
    "cases": _mapping_of(DEFERRED, "The cases, by name."),
}


def case_schema(kind: Schema) -> Schema:
    """Return the schema of a case: the kind's own keys, and those that every case takes."""
    own = kind.get("properties", {})
    return {
        **kind,
        "type": "object",
        "properties": {**own, **CASE_KEYS, **{key: own[key] for key in overridden_keys(kind)}},
    }


def overridden_keys(schema: Schema) -> list[str]:
    """Return the common keys that a kind declares for a purpose of its own.

    A kind may do so only for `ignore`, `cache` and `observe`. The key then goes to its settings.
    """
    own = schema.get("properties", {})
    return [key for key in ("ignore", "cache", "observe") if own.get(key, CASE_KEYS[key]) != CASE_KEYS[key]]


def build_schema(command: Schema, systems: Mapping[str, Schema]) -> Schema:
    """Return the schema of a build, given those of the `command` kind and of each build system."""
    configured = {
        name: _object({**_BUILD_SYSTEM_KEYS, **own["properties"]}, own["description"])
        for name, own in systems.items()
    }
    matrix = _described(DEFERRED, "Lists of values, or globs. There is a build for each combination.")
    return _object({"run": command["properties"]["run"], **configured, "matrix": matrix, **TASK_KEYS})


_MATRIX: Schema = {
    "type": "object",
    "additionalProperties": {"anyOf": [{"type": "array"}, MATRIX_GLOB]},
}


def editor_schema(kinds: Mapping[str, Schema], build_systems: Mapping[str, Schema]) -> Schema:
    """Return the JSON Schema of a whole manifest, for completion and checking in an editor.

    `kinds` and `build_systems` give the schema of each one's own keys. The result is looser than the loader:
    a case may have any kind's keys, none is required, and a reference may stand for any value.
    """
    kind = {**CASE_KEYS["kind"], "enum": sorted(kinds)}
    common = CASE_KEYS | {
        "kind": kind,
        "matrix": _described_like(CASE_KEYS["matrix"], _MATRIX),
        "variants": _described_like(CASE_KEYS["variants"], {"anyOf": [TEXTS, _nullable_mapping_of(_CASE)]}),
    }
    # Several kinds may declare one key, each in its own way.
    declarations: dict[str, list[Schema]] = {}
    for own in kinds.values():
        for key, declaration in own.get("properties", {}).items():
            declarations.setdefault(key, []).append(declaration)
    keys = {key: own[0] if len(own) == 1 else {"anyOf": own} for key, own in declarations.items()}
    variant = {
        **VARIANT,
        "properties": {**VARIANT["properties"], "when": WHEN, "with": _CASE},
    }
    build = build_schema(kinds["command"], build_systems)
    build = {
        **build,
        "properties": {
            **build["properties"],
            "matrix": _described_like(build["properties"]["matrix"], _MATRIX),
        },
    }
    top = FILE_KEYS | {
        "version": {"type": "integer", "enum": [VERSION]},
        "kind": kind,
        "params": _described_like(FILE_KEYS["params"], _nullable_mapping_of(_nullable(PARAM))),
        "variants": _described_like(FILE_KEYS["variants"], _nullable_mapping_of(_nullable(variant))),
        "builds": _described_like(FILE_KEYS["builds"], _nullable_mapping_of(build)),
        "defaults": _described_like(FILE_KEYS["defaults"], _CASE),
        "cases": _described_like(FILE_KEYS["cases"], _nullable_mapping_of(_CASE)),
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A harness manifest",
        **_loosen({"type": ["object", "null"], "properties": top}),
        "$defs": {"case": _loosen(_nullable({"type": "object", "properties": keys | common}))},
    }


def _nullable_mapping_of(entry: Schema) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": entry}


def _nullable(mapping: Schema) -> Schema:
    return {**mapping, "type": ["object", "null"]}


def _described_like(declared: Schema, shape: Schema) -> Schema:
    """Return `shape` with the description of `declared`, whose deferred value it spells out."""
    return {"description": declared["description"], **shape}


def _loosen(strict: Schema) -> Schema:
    """Adapt a schema to a manifest as an editor sees it.

    An editor's YAML parser does not read `ON` or `1.10` as a string, and defaults have not been merged, so a
    required key may be absent.
    """
    loose = {key: value for key, value in strict.items() if key != "required" and not key.startswith("x-")}
    loose |= {
        key: {name: _or_reference(own) for name, own in strict[key].items()}
        for key in _SCHEMA_MAP_KEYWORDS
        if key in strict
    }
    loose |= {key: _or_reference(strict[key]) for key in _SUBSCHEMA_KEYWORDS if key in strict}
    if "properties" in strict:
        loose.setdefault("additionalProperties", False)
    types = strict.get("type", [])
    types = [types] if isinstance(types, str) else list(types)
    if "string" in types and "enum" not in strict:
        loose["type"] = list(dict.fromkeys([*types, "number", "boolean"]))
    return loose


def _or_reference(child: Any) -> Any:
    """Loosen a subschema, and let a `${{ }}` reference stand for its value."""
    if isinstance(child, list):
        return list(map(_loosen, child))
    if not isinstance(child, Mapping):
        return child
    about = {"description": child["description"]} if child.get("description") else {}
    number = [_NUMBER_AS_TEXT] if "number" in str(child.get("type")) else []
    return {**about, "anyOf": [_loosen(child), _REFERENCE, *number]}
