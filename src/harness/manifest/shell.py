"""Track the quoting in a shell script, to insert values safely and to trim trailing blanks.

An inserted value must stay one word, whatever it contains, and how to quote it depends on what surrounds it.
`ScriptBuilder` is not a full parser: it follows quotes, substitutions and comments. After syntax that it
cannot follow, such as a here-document, it accepts only values that need no quoting.
"""

import re
from collections.abc import Sequence

from harness.manifest.nodes import MAX_DEPTH

# A word that needs no quoting anywhere.
_SAFE_WORD = re.compile(r"[\w.,:/+=@%-]+", re.ASCII)
# The tokens that can change how the text after them is quoted.
_SYNTAX = r"""\\.|\$\(\(|\$[({']|<<|\bcase\b|[\\$<'"`()#}\n]"""
# One token of syntax, in group 1, or a run of other characters.
_TOKEN = re.compile(rf"""({_SYNTAX})|(?:[^\\$<'"`()#}}\nc]++|(?!\bcase\b)c)++""", re.DOTALL)
_CLOSERS = {"'": "'", '"': '"', "`": "`", "$(": ")", "(": ")", "${": "}", "#": "\n", "$((": ")"}
# No single way of quoting is right inside these.
_UNQUOTABLE = {"`": "inside backquotes", "${": "inside ${ }", "$((": "inside $(( ))"}

# No system can pass a longer argument to the shell, so a longer script is not worth trimming.
_MAX_SCRIPT_LENGTH = 1 << 20


class QuotingError(Exception):
    """An error for a value that cannot be quoted safely. The message says where in the script it stands."""


class ScriptBuilder:
    """A shell script under construction, which tracks the open quotes as text is added."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        # The opening tokens of the constructs that are not yet closed, innermost last.
        self._open: list[str] = []
        # The last token or character, since `#` starts a comment only at the start of a word.
        self._previous = "\n"
        # Once the quoting can no longer be tracked, this says after what, for the error message.
        self._untracked = ""

    @property
    def text(self) -> str:
        return "".join(self._parts)

    @property
    def is_unquoted(self) -> bool:
        """Whether a blank at this point is certain to do no more than separate words."""
        return not self._untracked and all(each in ("(", "$(", "#") for each in self._open)

    @property
    def is_in_comment(self) -> bool:
        return self._open[-1:] == ["#"]

    def add_text(self, text: str) -> None:
        """Append shell code as it is."""
        self._parts.append(text)
        for found in _TOKEN.finditer(text):
            if syntax := found[1]:
                self._track(syntax)
            self._previous = syntax or text[found.end() - 1]

    def add_words(self, words: Sequence[str]) -> None:
        """Append values, quoted so that the shell reads each as one literal word.

        Inside quotes they are joined by spaces, and in a comment they are dropped. Raise `QuotingError` where
        no quoting would be safe.
        """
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
            # Close the open quote, add the value in quotes of its own, and open the quote again.
            self._parts.append(inside + _quote(" ".join(words)) + inside)
        else:
            self._parts.append(" ".join(map(_quote, words)))
        if words:
            self._previous = "word"

    def _track(self, token: str) -> None:
        """Open or close a construct for one token of syntax."""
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
            # It takes two `)` to close.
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
            # `$'` has escapes of its own, and the `)` of a `case` pattern would seem to close `$(`.
            self._untracked = f"after {token}"


def _quote(word: str) -> str:
    # Unlike shlex.quote, always quote: a bare `a=b`, `if` or `2` can mean something to the shell.
    return "'" + word.replace("'", "'\\''") + "'"


class ContinuationError(Exception):
    """An error for a blank after a backslash that was meant to continue a line.

    `line` counts from 1 within the script.
    """

    def __init__(self, line: int) -> None:
        self.line = line


def trim_lines(text: str) -> str:
    """Return the text without the spaces and tabs at the ends of its lines."""
    return "\n".join(line.rstrip(" \t") for line in text.split("\n"))


def trim_script(text: str) -> str:
    """Return a script without the trailing blanks that the shell ignores, so that they rerun nothing.

    Blanks in quotes stay, as do escaped ones and all from the start of a here-document on. Raise
    `ContinuationError` if a line ends in a lone backslash and a blank.
    """
    if len(text) > _MAX_SCRIPT_LENGTH or trim_lines(text) == text:
        return text
    script, lines = ScriptBuilder(), []
    for number, line in enumerate(text.split("\n"), 1):
        stripped = line.rstrip(" \t")
        backslashes = len(stripped) - len(stripped.rstrip("\\"))
        if backslashes % 2 and stripped == line:
            # A continued line: the backslash and the newline must arrive as one token.
            script.add_text(line + "\n")
        else:
            script.add_text(line)
            escapes_a_blank = backslashes % 2 and not script.is_in_comment
            if script.is_unquoted and escapes_a_blank and stripped[-2:-1] in ("", " ", "\t"):
                raise ContinuationError(number)
            line = stripped if script.is_unquoted and not escapes_a_blank else line
            script.add_text("\n")
        lines.append(line)
    return "\n".join(lines)
