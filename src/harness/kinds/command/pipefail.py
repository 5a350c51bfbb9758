"""Rewrites a shell script so that a pipeline fails if any of its stages does.

`set -o pipefail` would not do: Debian's `sh` lacks it, and it fails `yes | head`, whose writer only dies of
SIGPIPE. So each stage writes its exit status to a spare file descriptor, and an added stage works out the
pipeline's status from those. With descriptors 8 and 9 spare, and simplified, `a | b` becomes:

    { { { report_on_exit; (a); } | { report_on_exit; (b) >&9; }; } 8>&1 | judge; } 9>&1

No line is added, so the line numbers in the shell's messages stay right.
"""

import re
from typing import NamedTuple

# `harness_stage STATUS N` makes stage N write `N status` when it exits. It returns STATUS, that of the
# command before, so that `$?` in a stage keeps its meaning. `harness_judge COUNT` reads those lines. It
# returns the status of the last stage that died of a signal, or else of the last that failed. SIGPIPE (141)
# counts only in the final stage, and a stage that wrote nothing must have died of SIGKILL (137).
_SHELL_FUNCTIONS = (
    'harness_stage() {{ trap "{{ echo $2 \\$? >&{reports}; }} 2>/dev/null" EXIT; return $1; }}; '
    "harness_judge() {{ n=0 at=0 worst=0; while IFS=' ' read -r stage status; do n=$((n + 1)); "
    "case $status in 0) continue;; 141) [ $stage = $1 ] || continue;; esac; "
    "[ $status -le 128 ] || stage=$((stage + $1)); [ $stage -lt $at ] || at=$stage worst=$status; done; "
    "[ $n = $1 ] || return 137; return $worst; }}; "
)
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_REDIRECTION = re.compile(r"\d*(?:<<<|<<-?|[<>]&|<>|>[>|]|[<>](?!\())")
_OPERATOR = re.compile(r"&&|\|\||;;&?|;&|\|&?|[;&()\n]")
_PLAIN = re.compile(r"""[^\s;&|()<>'"`\\$]+|[^\S \t\n]""")
# Bash's `[[ ... ]]` and `(( ... ))`.
_BRACKETS = re.compile(r"\[\[\s.*?\s\]\]|\(\([^()]*(?:\([^()]*\)[^()]*)*\)\)", re.DOTALL)
# The word that ends each compound command.
_CLOSERS = {"{": "}", "if": "fi", "while": "done", "until": "done", "for": "done", "select": "done"}
_BETWEEN_COMMANDS = frozenset({"\n", ";", "&", "&&", "||", "!", "then", "else", "elif", "do"})
_BRANCH_ENDS = frozenset({";;", ";&", ";;&", "esac"})


def emulate_pipefail(script: str) -> str:
    """Return the script with each pipeline rewritten. One with no pipeline is returned unchanged."""
    if "|" not in script or not (pipelines := _Scanner(script).pipelines()):
        return script
    # Choose two descriptors that the script does not redirect.
    taken = set(re.findall(r"(\d)(?=[<>])|[<>]& ?(\d)", script))
    spare = [digit for digit in "9876543" if (digit, "") not in taken and ("", digit) not in taken]
    output, reports = [*spare, "9", "8"][:2]
    closed, insertions = f"{reports}>&- {output}>&-", []
    for stages in pipelines:
        for number, (start, end) in enumerate(stages, 1):
            opening, closing = f"{{ {{ harness_stage $? {number} && :; }} 2>/dev/null; ( ", f" ) {closed}; }}"
            if number == 1:
                opening = f"{{ {{ {opening}"
            if number == len(stages):
                closing = f" ) >&{output} {closed}; }}; }} {reports}>&1"
                closing += f" | {{ harness_judge {number}; }} 2>/dev/null; }} {output}>&1"
            insertions += [(start, opening), (end, closing)]
    parts, position = [_SHELL_FUNCTIONS.format(reports=reports)], 0
    for offset, text in sorted(insertions, key=lambda each: each[0]):
        parts += script[position:offset], text
        position = offset
    return "".join([*parts, script[position:]])


class _Token(NamedTuple):
    """A word or an operator, with its offsets in the script."""

    # Empty at the end of the script.
    text: str
    start: int
    end: int
    is_operator: bool = False


class _Scanner:
    """A parser that follows POSIX's shell grammar just far enough to find the stages of each pipeline.

    It rejects nothing. The shell itself reports what is wrong with a script.
    """

    def __init__(self, script: str) -> None:
        self._script, self._position = script, 0
        self._pipelines: list[list[tuple[int, int]]] = []
        # The delimiter of each here-document that starts on the next line, and whether tabs may precede it.
        self._here_documents: list[tuple[str, bool]] = []
        self._is_in_backquotes = False

    def pipelines(self) -> list[list[tuple[int, int]]]:
        """Return the start and end offsets of the stages of each pipeline, nested ones included."""
        self._commands(frozenset())
        return self._pipelines

    def _commands(self, closers: frozenset[str]) -> _Token:
        """Read commands until one of the closers stands where a command could start, and return it."""
        token = self._next()
        while token.text and token.text not in closers:
            token = self._next() if token.text in _BETWEEN_COMMANDS else self._pipeline(token)
        return token

    def _pipeline(self, token: _Token) -> _Token:
        """Read the pipeline that starts with the token, and return the token after it."""
        stages = []
        while True:
            start = token.start
            end, token = self._command(token)
            stages.append((start, end))
            if token.text != "|":
                break
            token = self._next_after_newlines()
        # After `a | b &`, a `kill $!` must reach `b` itself, so such a pipeline is left as it is.
        if len(stages) > 1 and not (token.text == "&" and re.search(r"\bkill\b", self._script)):
            self._pipelines.append(stages)
        return token

    def _command(self, first: _Token) -> tuple[int, _Token]:
        """Read the command that starts with `first`. Return its end offset, and the token after it."""
        last, is_compound = first, True
        if bracketed := _BRACKETS.match(self._script, first.start):  # In these, `|` is no pipe.
            self._position = bracketed.end()
            last = first._replace(end=self._position)
        elif first.text == "case":
            last = self._case()
        elif first.text == "(":
            last = self._commands(frozenset(")"))
        elif first.text in _CLOSERS:
            if first.text in ("for", "select"):
                self._next()  # Its variable may have any name.
            last = self._commands(frozenset([_CLOSERS[first.text]]))
        elif first.is_operator:  # A syntax error.
            return first.end, self._next()
        else:
            is_compound = False
        while (token := self._next()).text and not token.is_operator:
            if is_compound and not _REDIRECTION.match(token.text):  # As in `fi done`.
                break
            last = token
        if token.text == "(" and not is_compound:  # A function, whose body is the next command, or an array.
            last = self._commands(frozenset(")"))
            token = self._next()
        return last.end, token

    def _case(self) -> _Token:
        """Read the rest of a `case` statement, in whose patterns `|` is no pipe. Return its `esac`."""
        self._next()
        self._next_after_newlines()
        while (token := self._next_after_newlines()).text not in ("esac", ""):
            while token.text not in (")", ""):
                token = self._next()
            if (token := self._commands(_BRANCH_ENDS)).text in ("esac", ""):
                break
        return token

    def _next_after_newlines(self) -> _Token:
        while (token := self._next()).text == "\n":
            pass
        return token

    def _next(self) -> _Token:
        """Return an operator, a word, or a redirection together with its word."""
        self._skip(_BLANKS)
        script, start = self._script, self._position
        if self._is_in_backquotes and script.startswith("`", start):
            self._position += 1
            return _Token("`", start, self._position, True)
        if operator := self._skip(_OPERATOR):
            if operator == "\n":
                self._skip_here_documents()
            return _Token(operator, start, start + len(operator), True)
        if redirection := self._skip(_REDIRECTION):
            self._skip(_BLANKS)
        word_start = self._position
        self._skip_word()
        if redirection.lstrip("0123456789") in ("<<", "<<-"):
            delimiter = re.sub(r"""['"\\]""", "", script[word_start : self._position])
            self._here_documents.append((delimiter, redirection.endswith("-")))
        return _Token(script[start : self._position], start, self._position)

    def _skip(self, pattern: re.Pattern[str]) -> str:
        """Move past the pattern if it matches here, and return the text that it matched."""
        text = found[0] if (found := pattern.match(self._script, self._position)) else ""
        self._position += len(text)
        return text

    def _skip_here_documents(self) -> None:
        for delimiter, has_tabs in self._here_documents:
            indent = r"\t*" if has_tabs else ""
            end = re.compile(rf"^{indent}{re.escape(delimiter)}$\n?", re.MULTILINE)
            found = end.search(self._script, self._position)
            self._position = found.end() if found else len(self._script)
        self._here_documents = []

    def _skip_word(self) -> None:
        while self._skip(_PLAIN) or self._skip_construct(is_quoted=False):
            pass

    def _skip_construct(self, is_quoted: bool) -> bool:
        """Skip a quotation, an escape or an expansion, and return whether one started here.

        The pipelines inside a command substitution are recorded too.
        """
        script, start = self._script, self._position
        one, two = script[start : start + 1], script[start : start + 2]
        if one == "\\":
            self._position = min(start + 2, len(script))
        elif one == "'" and not is_quoted:
            self._position = script.find("'", start + 1) + 1 or len(script)
        elif one == '"':
            self._skip_to('"', start + 1, is_quoted=True)
        elif script.startswith("$((", start):
            self._skip_to(")", start + 2, is_quoted=True, opener="(")
        elif two == "${":
            self._skip_to("}", start + 2, is_quoted)
        elif two == "$(" or (two in ("<(", ">(") and not is_quoted):
            self._position += 2
            self._commands(frozenset(")"))
        elif one == "`" and not self._is_in_backquotes:
            self._position, self._is_in_backquotes = start + 1, True
            self._commands(frozenset("`"))
            self._is_in_backquotes = False
        elif one == "$":
            self._position += 1
        return self._position > start

    def _skip_to(self, closer: str, start: int, is_quoted: bool, opener: str = "") -> None:
        """Move past the next `closer` after `start`. Each `opener` on the way needs one more."""
        self._position, depth = start, 1
        while depth and self._position < len(self._script):
            character = self._script[self._position]
            if character == closer or not self._skip_construct(is_quoted):
                depth += (character == opener) - (character == closer)
                self._position += 1
