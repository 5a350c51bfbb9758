"""Keeps what the C compiler built, under the digest of all that went into it."""

import contextlib
import functools
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from kernels.ir.errors import KernelsError
from kernels.toolchain import build, flags
from kernels.toolchain.flags import Toolchain


def cache_directory() -> Path:
    if chosen := os.environ.get("KERNELS_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernels")


@contextlib.contextmanager
def temporary_cache() -> Iterator[None]:
    """For kernels that will never be asked for again."""
    before = os.environ.get("KERNELS_CACHE_DIR", "")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        os.environ["KERNELS_CACHE_DIR"] = directory
        try:
            yield
        finally:
            os.environ["KERNELS_CACHE_DIR"] = before


def cached_kernel(source: str, toolchain: Toolchain) -> Path:
    return _cached(build.kernel_recipe(source, toolchain), lambda: build.build_kernel(source, toolchain))


def cached_runtime(toolchain: Toolchain) -> Path:
    sources = [Path(path).read_text() for path in toolchain.runtime_inputs]
    inputs = [*flags.compiler(), *toolchain.runtime_arguments, *sources]
    return _cached(inputs, lambda: build.build_runtime(toolchain))


def _cached(inputs: list[str], make: Callable[[], bytes]) -> Path:
    """A file is named for its recipe and its own digest, so a damaged one is noticed and built again."""
    key = _digest(json.dumps([*inputs, _compiler_digest()]).encode())
    directory = cache_directory() / key[:2]
    try:
        for path in directory.glob(f"{key}-*.so"):
            if path.name == f"{key}-{_digest(path.read_bytes())}.so":
                return path
        library = make()
        path = directory / f"{key}-{_digest(library)}.so"
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=directory, delete=False) as file:
            file.write(library)
        os.replace(file.name, path)
    except OSError as error:
        advice = "Set KERNELS_CACHE_DIR to a folder that can be written."
        raise KernelsError(
            f"cannot keep compiled kernels in {directory}: {error.strerror}. {advice}"
        ) from None
    return path


def _compiler_digest() -> str:
    path = build.find_compiler()
    status = path.stat()
    return _digest_of_file(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.lru_cache(maxsize=4)
def _digest_of_file(path: Path, stamp: tuple[int, ...]) -> str:
    return _digest(path.read_bytes())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
