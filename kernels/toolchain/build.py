"""Runs the C compiler, and returns the shared library as bytes. A failure raises `KernelsError`."""

import hashlib
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernels.ir.errors import KernelsError
from kernels.ir.forking import delaying_forks
from kernels.toolchain import flags
from kernels.toolchain.flags import Toolchain


def find_compiler() -> Path:
    """Return the path of the program that `CC` names."""
    name = flags.compiler_command()[0]
    found = shutil.which(name)
    if found is None:
        raise KernelsError(f"the C compiler '{name}' was not found. Install gcc or clang, or name one in CC.")
    return Path(found)


def kernel_build_inputs(source: str, toolchain: Toolchain) -> list[str]:
    """Return all that a kernel's binary depends on, for a cache key.

    The caller adds a digest of the compiler itself.
    """
    headers = hashlib.sha256(b"".join(Path(path).read_bytes() for path in flags.header_paths())).hexdigest()
    return [*flags.compiler_command(), *toolchain.kernel_flags, headers, source]


def build_kernel(source: str, toolchain: Toolchain) -> bytes:
    """Compile a kernel's C into a shared library."""
    # The source goes in on standard input, so that no temporary path ends up in the binary.
    return _build([*toolchain.kernel_flags, "-I", flags.INCLUDE, "-x", "c", "-"], source)


def build_runtime(toolchain: Toolchain) -> bytes:
    """Compile a back end's runtime library."""
    return _build(toolchain.runtime_arguments, "")


def _build(arguments: Sequence[str], source: str) -> bytes:
    """Run the compiler.

    A child that another thread forks meanwhile would hold a pipe open, and would remove a
    `TemporaryDirectory` as it exits. So this uses neither.
    """
    find_compiler()
    directory = tempfile.mkdtemp()
    try:
        output, given, log = (Path(directory, name) for name in ("library.so", "source.c", "log"))
        command = [*flags.compiler_command(), *arguments, "-o", str(output)]
        given.write_bytes(source.encode())
        with given.open("rb") as stdin, log.open("wb") as stderr, delaying_forks():
            try:
                compiler = subprocess.Popen(command, stdin=stdin, stdout=subprocess.DEVNULL, stderr=stderr)
            except OSError as error:
                raise KernelsError(f"the C compiler '{command[0]}' did not start: {error.strerror}") from None
        if compiler.wait() or not output.exists():
            diagnostics = log.read_text(errors="replace").strip() or "it said nothing"
            raise KernelsError(f"the C compiler failed: {shlex.join(command)}\n{diagnostics}")
        return output.read_bytes()
    finally:
        shutil.rmtree(directory, ignore_errors=True)
