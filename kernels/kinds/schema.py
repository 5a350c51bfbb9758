"""The JSON Schema of a `kernel` case's keys.

Every run imports it, so it repeats the names of forms, counters and allowances, and does not import them.
Tests check that the lists agree.
"""

from typing import Any

from harness import TEXT_SCHEMA

FORMS = (
    *("nddma", "loop_mode", "vector_function", "matrix", "gather", "padding", "shuffle", "ub_scalar"),
    *("inline_broadcast", "double_buffer", "row_loop", "packed_rows", "in_place"),
    *("concat_in_ub", "concat_stores"),
    *("whole_rows", "carried_reduction", "split_reduction", "measured_tiling"),
)
COUNTERS = ("cycles", "gm_read_bytes", "gm_write_bytes", "ub_peak_bytes", "cores_used", "instructions")

Schema = dict[str, Any]


def _keys(description: str, **properties: Any) -> Schema:
    return {
        "description": description,
        "type": "object",
        "additionalProperties": False,
        "properties": properties,
    }


def _by_name(description: str, each: Schema) -> Schema:
    return {"description": description, "type": "object", "additionalProperties": each}


def _list(items: Schema, least: int = 0, most: int | None = None) -> Schema:
    return {"type": "array", "items": items, "minItems": least} | ({} if most is None else {"maxItems": most})


def _for_each_kernel(description: str, words: list[str], **pin: Any) -> Schema:
    """Return the schema of a word or a pin for all the kernels, or of a list with one for each."""
    one = [{"type": "string", "enum": words}, _keys("A pin.", **pin)]
    return {"description": description, "anyOf": [*one, _list({"anyOf": one}, 1)]}


_TEXT = {"type": "string", "minLength": 1}
_COUNT = {"type": "integer", "minimum": 0}
_POSITIVE = {"type": "integer", "minimum": 1, "maximum": 1 << 31}
_NUMBER = {"type": ["boolean", "number"]}
_LIMIT = {"type": "number", "minimum": 0}
_FORMS = _list({"type": "string", "enum": list(FORMS)})

_ENTRY = {"type": ["boolean", "number", "string"]}
_SWITCH = {"type": "boolean"}
ALLOWANCES = (
    *("flush_subnormals", "either_zero", "finite_only", "ignore_nan", "any_tie"),
    *("undefined_casts", "undefined_shifts", "undefined_overflow", "division_by_zero"),
)
_BASE = {"type": "string", "enum": ["strict", "relaxed"]}
_NUMERICS = {
    "description": "What counts as a right result.",
    "anyOf": [
        _BASE,
        _keys(
            "A base, and allowances on top of it.",
            base=_BASE,
            ulps=_by_name("A bound for each op.", _POSITIVE),
            **dict.fromkeys(ALLOWANCES, _SWITCH),
        ),
    ],
}

_DATA = _by_name(
    "A recipe for each input. The others get default data.",
    _keys(
        "One recipe.",
        uniform=_list(_ENTRY, 2, 2),
        normal=_list(_ENTRY, 2, 2),
        choice=_list(_ENTRY, 1),
        values=_list(_ENTRY, 1),
        unique=_SWITCH,
        sorted=_SWITCH,
        file=_TEXT,
    ),
)
_AXES = _list(_TEXT)
_SCHEDULE = _for_each_kernel(
    "How the axes become loops, tiles and cores.",
    ["auto"],
    merge=_list(_list(_TEXT, 2)),
    tile=_AXES,
    ub=_AXES,
    cores=_AXES,
    loops=_AXES,
    share=_TEXT,
    packed={"type": "boolean"},
)
_TILING = _for_each_kernel(
    "`measure`, or the parts of the tiling to fix.",
    ["auto", "measure"],
    form=_TEXT,
    tile=_by_name("A length for each tiled axis.", _POSITIVE),
    cores=_POSITIVE,
    buffers=_POSITIVE,
    shares=_POSITIVE,
)
_BOUND = {"anyOf": [_COUNT, _keys("A range.", min=_COUNT, max=_COUNT)]}
_GROUP = _keys("A kernel.", members=_list(_TEXT, 1), inputs=_list(_TEXT), outputs=_list(_TEXT)) | {
    "required": ["members"]
}
_EXPECT = _keys(
    "What to check, besides the outputs.",
    kernels=_COUNT,
    groups=_list({"anyOf": [_list(_TEXT, 1), _GROUP]}),
    values=_by_name("A flat list for each output.", _list(_NUMBER)),
    uses=_FORMS,
    avoids=_FORMS,
    source=TEXT_SCHEMA,
    stats=_keys("A count or a range for each counter.", **dict.fromkeys(COUNTERS, _BOUND)),
    error=_TEXT,
)
_TARGET = {
    "description": "`base`, `v35`, `host`, a chip file or another compiler; or a `chip` with other figures.",
    "anyOf": [
        _TEXT,
        {
            "type": "object",
            "required": ["chip"],
            "properties": {"chip": _TEXT, "packed_rows": {"type": "boolean"}, "bf16_ops": _list(_TEXT)},
            "additionalProperties": {"type": "integer"},
        },
    ],
}
_TEXTS = {"anyOf": [_TEXT, _list(_TEXT, 1)]}
_IMPLEMENTATION = _keys(
    "A kernel of your own, to test in place of a target. Give one of `c`, `library`, `python` and `run`.",
    c={"description": "A C or C++ file, or several with the kernel in the first.", **_TEXTS},
    library={"description": "A shared library.", **_TEXT},
    function={"description": "The kernel's name in `c` or `library`.", **_TEXT},
    args={
        "description": "Its arguments. By default the inputs, the outputs, then the sizes.",
        **_list({"type": ["integer", "string"]}),
    },
    flags={"description": "Further options for the compiler.", "anyOf": [{"type": "string"}, _list(_TEXT)]},
    python={"description": "FILE.py:FUNCTION, or MODULE:FUNCTION.", **_TEXT},
    arrays={
        "description": "Whose arrays the function takes.",
        "type": "string",
        "enum": ["numpy", "torch", "jax"],
    },
    device={"description": "Where to put those arrays, such as `cuda`.", **_TEXT},
    align={
        "description": "The alignment in bytes that the kernel needs of each tensor.",
        "type": "integer",
        "minimum": 1,
        "maximum": 4096,
    },
    run={
        "description": "A command that reads $KERNELS_IN and writes $KERNELS_OUT.",
        "anyOf": [{**_TEXT, "x-shell": True}, _list({"type": "string"}, 1)],
    },
)
_RUN = _by_name("A value for each size.", _COUNT) | {
    "properties": {"tiling": _TILING, "data": _DATA, "expect": _EXPECT}
}
_TOLERANCES = ("rtol", "atol", "ulp", "diff1", "diff2", "diff3", "diff3_2", "diff4")

KERNEL_SCHEMA: Schema = {
    "if": {"required": ["model"]},
    "then": {"not": {"required": ["graph", "model"]}},
    "else": {"required": ["graph"]},
    "properties": {
        "graph": {"description": "The graph's text.", "x-trim": True, **_TEXT},
        "model": {
            "description": "An ONNX file or a Paddle model (`.json` or `.pdmodel`), in place of `graph`.",
            **_TEXT,
        },
        "target": _TARGET,
        "implementation": _IMPLEMENTATION,
        "sizes": {
            "description": "The runs, or `auto` for a set around the usual tile widths.",
            **_list(_RUN, 1),
            "type": ["array", "string"],
            "if": {"type": "string"},
            "then": {"enum": ["auto"]},
        },
        "data": _DATA,
        "strides": _by_name(
            "Element strides for an input or an output.", _list({"type": ["integer", "string"]})
        ),
        "fusion": {
            "description": "The fusion policy.",
            "type": "string",
            "enum": ["auto", "classic", "none"],
        },
        "schedule": _SCHEDULE,
        "tiling": _TILING,
        "seed": {"description": "Another number gives other random data.", **_COUNT},
        "numerics": _NUMERICS,
        "tolerance": {
            "description": "In place of the default bound.",
            "anyOf": [
                {"type": "string", "enum": ["exact"]},
                _keys("Limits.", **dict.fromkeys(_TOLERANCES, _LIMIT)),
            ],
        },
        "expect": _EXPECT,
        "portable": {
            "description": "Leave out what holds on one target alone: uses, avoids, stats, source, measure.",
            "type": "boolean",
        },
    },
}
