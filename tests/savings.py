"""The ways in which editors save one text, and how long the fuzzing tests run."""

import codecs
import os

# FUZZ_ROUNDS=100 makes each fuzzing test a hundred times as long.
ROUNDS = range(int(os.environ.get("FUZZ_ROUNDS", "1")))

SAVINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace("\n", "\r\n", 5).encode(),
    "utf-16-le": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "no-final-newline": lambda text: text.rstrip("\n").encode(),
    "blank-lines-after": lambda text: (text + "\n\n").encode(),
}
YAML_SAVINGS = SAVINGS | {
    "markers": lambda text: f"---\n{text}...\n".encode(),
    "closing-marker": lambda text: f"{text}---\n".encode(),
    "directive": lambda text: f"%YAML 1.2\n---\n{text}".encode(),
}


def mutated(content, random, pieces):
    """Bytes with a few slips in them: something cut, moved, repeated, or put in from `pieces`."""
    for _ in range(random.randint(1, 3)):
        start, other = random.randint(0, len(content)), random.randint(0, len(content))
        end = start + random.choice([0, 0, 1, 2, 5, 20])
        new = random.choice(
            [b"", content[other : other + 12], content[start:end] * 2, random.randbytes(1)]
            + [random.choice(pieces).encode()] * 5
        )
        content = content[:start] + new + content[end:]
    return content
