"""The ops' C, from the files in `ops/`. A kernel gets the text of only the functions that it calls.

A function there is a template. `T` is the C type, `BITS` its width, `LOWEST` and `HIGHEST` its range,
`SIGNED` the integer type of that width, and `LIBM(f)` the maths library's function for it. It may call
another by its bare name, for the same type, or with a dtype's suffix. A function that mentions neither
type is copied as it stands.
"""

import functools
import re
from pathlib import Path

from kernels.codegen.literals import c_number, c_type
from kernels.ir.dtypes import DTYPES, F32, DType

# Searched in order, so an earlier file overrides a later one.
_FILES = {
    "float": ("float", "special", "any", "conversions"),
    "polynomials": ("polynomials", "float", "special", "any", "conversions"),
    "signed": ("signed", "integer", "any"),
    "unsigned": ("unsigned", "integer", "any"),
    "bool": ("bool", "unsigned", "integer", "any"),
}
_COMMENT = re.compile(r"/\*.*?\*/\s*|//[^\n]*\s*", re.DOTALL)
_DEFINITION = re.compile(r"^\w+ (\w+)\(.*?(?=^\w+ \w+\(|\Z)", re.DOTALL | re.MULTILINE)
_TOKEN = re.compile(r"LIBM\((?P<libm>\w+)\)|\b(?P<call>\w+)(?=\()|\b(?P<word>T|SIGNED|BITS|LOWEST|HIGHEST)\b")


@functools.cache
def templates(kind: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in reversed(_FILES[kind]):
        text = _COMMENT.sub("", (Path(__file__).parent / "ops" / f"{name}.c").read_text())
        found |= {match[1]: match[0].strip() for match in _DEFINITION.finditer(text)}
    return found


class OpLibrary:
    """The functions that one kernel has asked for, each after those that it calls.

    With `polynomials`, the common f32 functions are code that vectorises, and not the maths library's.
    """

    def __init__(self, polynomials: bool = False) -> None:
        self._polynomials = polynomials
        self._texts: dict[str, str] = {}

    @property
    def texts(self) -> list[str]:
        return list(self._texts.values())

    def call(self, function: str, dtype: DType, *arguments: str) -> str:
        return f"{self.instance(function, dtype)}({', '.join(arguments)})"

    def _templates(self, dtype: DType) -> dict[str, str]:
        return templates("polynomials" if self._polynomials and dtype is F32 else dtype.kind)

    def instance(self, function: str, dtype: DType) -> str:
        template = self._templates(dtype)[function]
        name = f"{function}_{dtype}" if re.search(r"\b(T|SIGNED)\b", template) else function

        def fill(token: re.Match[str]) -> str:
            if token["libm"]:
                return f"__builtin_{token['libm']}{'f' if dtype is F32 else ''}"
            if token["word"]:
                return _placeholder(token["word"], dtype)
            return name if token["call"] == function else self._callee(token["call"], dtype)

        if name not in self._texts:
            self._texts[name] = "static inline " + _TOKEN.sub(fill, template)
        return name

    def _callee(self, word: str, dtype: DType) -> str:
        if word in self._templates(dtype):
            return self.instance(word, dtype)
        function, _, suffix = word.rpartition("_")
        return self.instance(function, DTYPES[suffix]) if function and suffix in DTYPES else word


def _placeholder(word: str, dtype: DType) -> str:
    if word == "T":
        return c_type(dtype)
    if word == "SIGNED":
        return f"int{dtype.bits}_t"
    if word == "BITS":
        return str(dtype.bits)
    return c_number(dtype.lowest if word == "LOWEST" else dtype.highest, dtype)
