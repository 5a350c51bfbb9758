"""Derive the JSON Schema of a whole manifest, for editors."""

from collections.abc import Mapping
from typing import Any

from harness.manifest import schema
from harness.model import Schema

# A string with a reference in it, which may turn out to have any type.
_REFERENCE: Schema = {"type": "string", "pattern": r"\$\{\{"}
# Numbers that YAML 1.1 reads as strings, such as `1e-5` and `inf`.
_NUMBER_AS_TEXT: Schema = {"type": "string", "pattern": r"^[-+]?([\d.]+[eE][-+]?\d+|inf|nan)$"}
_CASE: Schema = {"$ref": "#/$defs/case"}
_MATRIX: Schema = {
    "type": "object",
    "additionalProperties": {"anyOf": [{"type": "array"}, schema.MATRIX_GLOB]},
}
_SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties")
_SUBSCHEMA_KEYWORDS = ("items", "additionalProperties", "anyOf", "oneOf", "prefixItems")


def editor_schema(kinds: Mapping[str, Schema], build_systems: Mapping[str, Schema]) -> Schema:
    """Return the JSON Schema of a whole manifest, for completion and checking in an editor.

    `kinds` and `build_systems` give the schema of each one's own keys. The result is looser than the loader:
    a case may have any kind's keys, none is required, and a reference may stand for any value.
    """
    kind = {**schema.CASE_KEYS["kind"], "enum": sorted(kinds)}
    common = schema.CASE_KEYS | {
        "kind": kind,
        "matrix": _described_like(schema.CASE_KEYS["matrix"], _MATRIX),
        "variants": _described_like(
            schema.CASE_KEYS["variants"], {"anyOf": [schema.TEXTS, _nullable_mapping_of(_CASE)]}
        ),
    }
    # Several kinds may declare one key, each in its own way.
    declarations: dict[str, list[Schema]] = {}
    for own in kinds.values():
        for key, declaration in own.get("properties", {}).items():
            declarations.setdefault(key, []).append(declaration)
    keys = {key: own[0] if len(own) == 1 else {"anyOf": own} for key, own in declarations.items()}
    variant = {
        **schema.VARIANT,
        "properties": {**schema.VARIANT["properties"], "when": schema.WHEN, "with": _CASE},
    }
    build = schema.build_schema(kinds["command"], build_systems)
    build = {
        **build,
        "properties": {
            **build["properties"],
            "matrix": _described_like(build["properties"]["matrix"], _MATRIX),
        },
    }
    top = schema.FILE_KEYS | {
        "version": {"type": "integer", "enum": [schema.VERSION]},
        "kind": kind,
        "params": _described_like(schema.FILE_KEYS["params"], _nullable_mapping_of(_nullable(schema.PARAM))),
        "variants": _described_like(schema.FILE_KEYS["variants"], _nullable_mapping_of(_nullable(variant))),
        "builds": _described_like(schema.FILE_KEYS["builds"], _nullable_mapping_of(build)),
        "defaults": _described_like(schema.FILE_KEYS["defaults"], _CASE),
        "cases": _described_like(schema.FILE_KEYS["cases"], _nullable_mapping_of(_CASE)),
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
