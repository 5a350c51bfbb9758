"""Drop the blanks that editors leave at the ends of a block's lines."""

from harness.manifest.shell import ScriptBuilder

# No system can pass a longer argument to the shell, so a longer script is not worth trimming.
_MAX_SCRIPT_LENGTH = 1 << 20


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
