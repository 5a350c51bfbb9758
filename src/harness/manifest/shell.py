"""Puts values into a shell script so that each stays one word, whatever it holds."""

import re
from collections.abc import Sequence

from harness.manifest.nodes import MAX_DEPTH

_SAFE_WORD = re.compile(r"[\w.,:/+=@%-]+", re.ASCII)
_SYNTAX = r"""\\.|\$\(\(|\$[({']|<<|\bcase\b|[\\$<'"`()#}\n]"""
_TOKEN = re.compile(rf"""({_SYNTAX})|(?:[^\\$<'"`()#}}\nc]++|(?!\bcase\b)c)++""", re.DOTALL)
_CLOSERS = {"'": "'", '"': '"', "`": "`", "$(": ")", "(": ")", "${": "}", "#": "\n", "$((": ")"}
# No one way of quoting is right in these.
_UNQUOTABLE = {"`": "inside backquotes", "${": "inside ${ }", "$((": "inside $(( ))"}


class QuotingError(Exception):
    """The message says where in the script the value stood."""


class ScriptBuilder:
    """A script under construction, which follows the shell's quoting as text is added."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._open: list[str] = []
        self._previous = "\n"
        self._untracked = ""

    @property
    def text(self) -> str:
        return "".join(self._parts)

    @property
    def is_unquoted(self) -> bool:
        """Whether a blank at this point surely does no more than part words."""
        return not self._untracked and all(each in ("(", "$(", "#") for each in self._open)

    @property
    def is_in_comment(self) -> bool:
        return self._open[-1:] == ["#"]

    def add_text(self, text: str) -> None:
        self._parts.append(text)
        for found in _TOKEN.finditer(text):
            if syntax := found[1]:
                self._track(syntax)
            self._previous = syntax or text[found.end() - 1]

    def add_words(self, words: Sequence[str]) -> None:
        inside = self._open[-1] if self._open else ""
        if inside == "#" and not self._untracked:
            return
        if inside != "'" and self._previous in ("\\", "$"):
            raise QuotingError(f"straight after {self._previous}")
        unsafe_context = self._untracked or next(
            (_UNQUOTABLE[each] for each in self._open if each in _UNQUOTABLE), ""
        )
        if unsafe_context:
            if not all(map(_SAFE_WORD.fullmatch, words)):
                raise QuotingError(unsafe_context)
            self._parts.append(" ".join(words))
        elif inside in ("'", '"'):
            self._parts.append(inside + _quote(" ".join(words)) + inside)
        else:
            self._parts.append(" ".join(map(_quote, words)))
        if words:
            self._previous = "word"

    def _track(self, token: str) -> None:
        inside = self._open[-1] if self._open else ""
        if len(self._open) > MAX_DEPTH:
            self._untracked = f"after {MAX_DEPTH} levels of nesting"
        elif inside in ("'", "#"):
            # A backslash escapes nothing here, so the closer may be the end of a longer token.
            if token.endswith(_CLOSERS[inside]):
                self._open.pop()
        elif inside and token == _CLOSERS[inside]:
            self._open.pop()
        elif inside == "`":
            return
        elif token == "$((":
            self._open += [token, "("]
        elif token in ("`", "$(", "${"):
            self._open.append(token)
        elif inside == '"':
            return
        elif token in ("'", '"', "(") or (token == "#" and self._previous in set(" \t\n;&|(")):
            self._open.append(token)
        elif token == "<<" and "$((" not in self._open:
            self._untracked = "in or after a here-document"
        elif token == "$'" or (token == "case" and "$(" in self._open):
            self._untracked = f"after {token}"


def _quote(word: str) -> str:
    # Unlike shlex.quote, always: a bare `a=b`, `if` or `2` can mean something to the shell.
    return "'" + word.replace("'", "'\\''") + "'"
