"""Finds misspelt keys in a case file."""

from collections.abc import Iterator, Sequence

from kernels.record.blocks import Block
from kernels.record.words import VALUE_KEYS

_PARAM = "_param"
_LIMITS = ("evaluation_threshold", "evaluation_threshold_imag")
_NUMBERS = ("lower_bound", "upper_bound", "mu", "sigma")
# The keys that a replay reads at the top level, and in an `input` or `output` block.
_TOP = ("op_name", "input", "output", "test_param", "graph_param", "evaluation_criterion", *_LIMITS)
_TENSOR = (
    *("id", "shape", "dtype", "position", "scale", "offset", "path", "random_data", "thresholds"),
    *sorted(VALUE_KEYS),
)
# The keys that a replay reads in each kind of block. An operator's parameters are checked in `replay/`.
_READ = {
    "input": _TENSOR,
    "output": _TENSOR,
    "shape": ("dims", "dim_stride"),
    "random_data": ("seed", "distribution", *_NUMBERS, *(f"{key}_double" for key in _NUMBERS)),
    "thresholds": _LIMITS,
    "test_param": ("error_func", "error_threshold", "error_threshold_imag"),
}
# Keys that are too far from the right one to be typos, but that a user might guess.
_GUESSES = {("shape", "stride"): "dim_stride", ("shape", "strides"): "dim_stride"}
# A longer key is matched within two edits. For a short one, that would match unrelated keys.
_LONGEST_WITH_ONE_SLIP = 6


def check_spelling(top: Block) -> None:
    """Raise `RecordError` for the first key in the file that is nearly one that a replay reads."""
    names = [str(value) for value, _ in top.fields.get("op_name", ()) if isinstance(value, str)]
    own = [f"{stem}{_PARAM}" for name in names[:1] for stem in (name, name.replace("_", ""))]
    if misses := list(_misses(top, [*_TOP, *own])):
        block, key, meant = min(misses, key=lambda miss: miss[0].fields[miss[1]][0].line)
        raise block.error(f"unknown key '{key}' in {block.name}. Did you mean '{meant}'?", key)


def _misses(block: Block, read: Sequence[str]) -> Iterator[tuple[Block, str, str]]:
    """Yield the block, the key and the intended key for each likely typo in and below `block`."""
    for key, fields in block.fields.items():
        if key not in read:
            if fields and (meant := _meant(key, read) or _GUESSES.get((block.name, key))):
                yield block, key, meant
        elif key in _READ:
            for child in (value for value, _ in fields if isinstance(value, Block)):
                yield from _misses(child, _READ[key])


def _meant(key: str, read: Sequence[str]) -> str:
    """Return the known key that `key` is probably a typo of, or "". Case is ignored."""
    if key.endswith(_PARAM):
        # Any NAME_param block is read as the operator's, so a typo matters only in these two.
        known = [each for each in ("test_param", "graph_param") if each in read]
        return next((each for each in known if _is_within(key.lower(), each, 1)), "")
    for slips in (0, 1, 2):
        for each in read:
            if (slips < 2 or len(each) > _LONGEST_WITH_ONE_SLIP) and _is_within(key.lower(), each, slips):
                return each
    return ""


def _is_within(a: str, b: str, slips: int) -> bool:
    """Return whether at most `edits` edits turn `a` into `b`.

    An edit inserts, deletes or changes a character, or swaps two adjacent ones.
    """
    if a == b or not slips or abs(len(a) - len(b)) > slips:
        return a == b
    same = next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    mended = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), (a[1:2] + a[:1] + a[2:], b)]
    return any(_is_within(x, y, slips - 1) for x, y in mended)
