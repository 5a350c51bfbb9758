"""Instantiates the C templates in `ops/`, so that a kernel holds only the functions that it calls.

A file there is a list of C functions, each starting in column 0 with a one-word return type. Comments are
stripped, so editing one changes no kernel. These placeholders are replaced for each dtype:

    T                 the C type
    SIGNED            the signed integer type of the same width
    BITS              that width
    LOWEST, HIGHEST   the dtype's range
    LIBM(f)           the maths library's function `f` for the type

An instance gets its dtype as a suffix, as in `add_f32`. A function that mentions neither `T` nor `SIGNED`
keeps its name. A template may call another by its bare name, for the same dtype, or with a suffix, for
another.
"""

import functools
import re
from pathlib import Path

from kernels.codegen.literals import c_number, c_type
from kernels.ir.dtypes import DTYPES, F32, F64, DType

# The files to search for each kind of dtype. An earlier file overrides a later one.
_FILES = {
    "float": ("float", "special", "any", "rows", "conversions"),
    "polynomials_f32": ("polynomials_f32", "formulas", "float", "special", "any", "rows", "conversions"),
    "polynomials_f64": ("polynomials_f64", "formulas", "float", "special", "any", "rows", "conversions"),
    "signed": ("signed", "integer", "any", "rows"),
    "unsigned": ("unsigned", "integer", "any", "rows"),
    "bool": ("bool", "unsigned", "integer", "any"),
}
_COMMENT = re.compile(r"/\*.*?\*/\s*|//[^\n]*\s*", re.DOTALL)
# A definition runs up to the next line that starts like one.
_DEFINITION = re.compile(r"^\w+ (\w+)\(.*?(?=^\w+ \w+\(|\Z)", re.DOTALL | re.MULTILINE)
_TOKEN = re.compile(r"LIBM\((?P<libm>\w+)\)|\b(?P<call>\w+)(?=\()|\b(?P<word>T|SIGNED|BITS|LOWEST|HIGHEST)\b")


@functools.cache
def templates(kind: str) -> dict[str, str]:
    """Return the text of each template by name, for a kind of dtype or for the polynomials of one."""
    found: dict[str, str] = {}
    for name in reversed(_FILES[kind]):
        text = _COMMENT.sub("", (Path(__file__).parent / "ops" / f"{name}.c").read_text())
        found |= {match[1]: match[0].strip() for match in _DEFINITION.finditer(text)}
    return found


class OpLibrary:
    """The C functions that one kernel has asked for.

    With `polynomials`, functions such as `exp` are code that vectorises, and not calls to the maths library.
    """

    def __init__(self, polynomials: bool = False) -> None:
        self._polynomials = polynomials
        self._texts: dict[str, str] = {}

    @property
    def texts(self) -> list[str]:
        """The functions' definitions, each after those that it calls."""
        return list(self._texts.values())

    def call(self, function: str, dtype: DType, *arguments: str) -> str:
        """Return a C call of a function for a dtype, instantiating the function if need be."""
        return f"{self.instance(function, dtype)}({', '.join(arguments)})"

    def _templates(self, dtype: DType) -> dict[str, str]:
        return templates(f"polynomials_{dtype}" if self._polynomials and dtype in (F32, F64) else dtype.kind)

    def instance(self, function: str, dtype: DType) -> str:
        """Instantiate a function and all that it calls for a dtype, and return its name in C."""
        if (template := self._templates(dtype).get(function)) is None:
            files = ", ".join(f"{name}.c" for name in _FILES[dtype.kind])
            raise NotImplementedError(f"there is no C for {function} on {dtype}. Add it to one of {files}")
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
        """Return the C name for a call in a template. A word that names no template stays as it is."""
        if word in self._templates(dtype):
            return self.instance(word, dtype)
        function, _, suffix = word.rpartition("_")
        return self.instance(function, DTYPES[suffix]) if function and suffix in DTYPES else word


def _placeholder(word: str, dtype: DType) -> str:
    if word == "T":
        return c_type(dtype.wide)
    if word == "SIGNED":
        return f"int{dtype.bits}_t"
    if word == "BITS":
        return str(dtype.bits)
    return c_number(dtype.lowest if word == "LOWEST" else dtype.highest, dtype)
