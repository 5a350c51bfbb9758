"""Caches compiled libraries on disk, under a digest of all that went into them.

The cache is `$KERNELS_CACHE_DIR`, or else `kernels` in `$XDG_CACHE_HOME` or `~/.cache`. An entry is one file:

    <first two digits of key>/<key>-<digest>.so

The key covers the compiler's command and executable, the flags, the headers and the source. The digest is of
the file's own content. Each is the first 32 hex digits of a SHA-256. There is no index and no version.

A file that does not match its digest is a cache miss, and is built again. Files are renamed into place, so
processes can share a cache without a lock. Any entry may be deleted. Each of the 256 directories keeps only
the entries that were used last, and those of the last day.
"""

import contextlib
import functools
import hashlib
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from kernels.ir.errors import KernelsError
from kernels.toolchain import build, flags
from kernels.toolchain.flags import Toolchain

_ENTRIES_PER_DIRECTORY = 32
_SECONDS_PER_DAY = 24 * 3600


def cache_directory() -> Path:
    """Return the cache's directory, which may not exist yet."""
    if chosen := os.environ.get("KERNELS_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernels")


@contextlib.contextmanager
def temporary_cache() -> Iterator[None]:
    """Use an empty cache inside the `with` block, for kernels that will never be needed again.

    It sets the environment variable, so child processes use that cache too.
    """
    before = os.environ.get("KERNELS_CACHE_DIR", "")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        os.environ["KERNELS_CACHE_DIR"] = directory
        try:
            yield
        finally:
            os.environ["KERNELS_CACHE_DIR"] = before


def cached_kernel(source: str, toolchain: Toolchain) -> Path:
    """Return the path of a kernel's library, compiling it on a cache miss."""
    return _cached(
        build.kernel_build_inputs(source, toolchain), lambda: build.build_kernel(source, toolchain)
    )


def cached_runtime(toolchain: Toolchain) -> Path:
    """Return the path of a back end's runtime library, compiling it on a cache miss."""
    sources = [Path(path).read_text() for path in toolchain.runtime_inputs]
    inputs = [*flags.compiler_command(), *toolchain.runtime_arguments, *sources]
    return _cached(inputs, lambda: build.build_runtime(toolchain))


def _cached(inputs: list[str], make: Callable[[], bytes]) -> Path:
    """Return the path of the intact entry for `inputs`, or of a new one whose content `make` returns."""
    key = _digest(json.dumps([*inputs, _compiler_digest()]).encode())
    directory = cache_directory() / key[:2]
    try:
        for path in directory.glob(f"{key}-*.so"):
            if path.name == f"{key}-{_digest(path.read_bytes())}.so":
                with contextlib.suppress(OSError):  # The cache may be read-only.
                    path.touch()
                return path
        library = make()
        path = directory / f"{key}-{_digest(library)}.so"
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=directory, delete=False) as file:
            file.write(library)
        os.replace(file.name, path)
        _evict(directory)
    except OSError as error:
        advice = "Set KERNELS_CACHE_DIR to a directory that can be written."
        raise KernelsError(
            f"cannot keep compiled kernels in {directory}: {error.strerror}. {advice}"
        ) from None
    return path


def _evict(directory: Path) -> None:
    """Remove the entries that a directory has too many of. A running program may yet load a recent one."""
    with contextlib.suppress(OSError):  # Another process may be doing the same.
        entries = sorted((path.stat().st_mtime, path) for path in directory.glob("*.so"))
        for used, path in entries[:-_ENTRIES_PER_DIRECTORY]:
            if used < time.time() - _SECONDS_PER_DAY:
                path.unlink()


def _compiler_digest() -> str:
    path = build.find_compiler()
    status = path.stat()
    return _digest_of_file(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.lru_cache(maxsize=4)
def _digest_of_file(path: Path, stamp: tuple[int, ...]) -> str:
    """Return a file's digest. `stamp` is only there to invalidate the memo when the file changes."""
    return _digest(path.read_bytes())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
