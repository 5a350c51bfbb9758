"""Digests Python code without its comments and blank lines, so that adding one reruns nothing.

Comparing syntax trees would take twenty times as long, which a run from nothing would pay for every file. So
only strings and comments are told apart. Wherever that is in doubt, the text counts as it is.
"""

import re

from harness.deps.digests import digest_bytes, digest_parts
from harness.deps.file_digests import FileDigests
from harness.deps.snapshots import Snapshot

# What is kept whole (a string, or a backslash and what follows it), or else what is dropped: lines with at
# most a comment, or a comment after code. Since Python 3.12 an f-string may nest its own quotes, as in
# f"{a["#"]}". What seems a comment there has a quote in it, so such a comment is kept.
_KEPT = (
    rb'"""(?:[^"\\]++|\\.|"(?!""))*+"""',
    rb"'''(?:[^'\\]++|\\.|'(?!''))*+'''",
    rb'"(?:[^"\\\n]++|\\.)*+"',
    rb"'(?:[^'\\\n]++|\\.)*+'",
    rb"\\.[^\S\n]*+(?:#[^\n]*+)?",
    rb"""#[^\n"']*+["'][^\n]*+""",
)
_TOKEN = rb"""(?s)(%s)|\n[^\S\n]*+(?:#[^\n]*+)?(?=\n)|  #[^\n"']*+(?=\n)|#[^\n]*+""" % b"|".join(_KEPT)


def code_digest(snapshot: Snapshot, files: FileDigests) -> str:
    """Return a digest of a snapshot in which its Python files count without their comments."""

    def compute() -> str:
        digests = snapshot.contents() or {"": snapshot.digest}
        for name, digest in digests.items():
            if (path := f"{snapshot.base}/{name}".rstrip("/")).endswith(".py") and snapshot.files[path].stamp:
                digests[name] = _digest_without_comments(files.absolute(path), digest)
        return digest_parts(digests)

    return (
        files.derived(f"code of {snapshot.pattern}", snapshot.digest, compute)
        if snapshot.files
        else snapshot.digest
    )


def without_comments(source: bytes) -> bytes:
    """Return Python source without comments and blank lines, unless it has a CR or an encoding comment."""
    is_plain = b"\r" not in source and not re.match(rb"(.*\n)?[ \t\f]*#.*coding[:=]", source)
    return re.sub(_TOKEN, rb"\1", b"\n" + source) if is_plain else source


def _digest_without_comments(path: str, digest: str) -> str:
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError:
        return digest
    # If it has changed since the snapshot, its new text must not pass for the old.
    return digest_bytes(without_comments(source)) if digest.startswith(digest_bytes(source)) else digest
