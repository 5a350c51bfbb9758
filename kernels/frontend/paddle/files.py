"""Finds the files of a Paddle model."""

from pathlib import Path

from kernels.ir.errors import GraphError

_PROGRAM_SUFFIXES = (".json", ".pdmodel")


def is_program_file(path: str | Path) -> bool:
    """Say whether a file's name is that of a Paddle program."""
    return Path(path).suffix.lower() in _PROGRAM_SUFFIXES


def parameter_file(program: Path) -> Path:
    """Return the path of a program's parameters. A model that has none need not have the file."""
    return program.with_suffix(".pdiparams")


def find_program_file(path: Path) -> Path:
    """Return the program that a path means: itself, the one in a directory, or the one with a prefix."""
    if is_program_file(path) and not path.is_dir():
        return path
    if path.is_dir():
        found = [
            each for each in sorted(path.iterdir()) if is_program_file(each) and parameter_file(each).exists()
        ]
    else:
        found = [each for suffix in _PROGRAM_SUFFIXES if (each := Path(f"{path}{suffix}")).exists()]
    if len(found) > 1:
        raise GraphError(f"it may mean {' or '.join(each.name for each in found)}. Name one of them")
    if not found:
        raise GraphError(
            "this is no inference model. Give the .json or .pdmodel file that paddle.jit.save wrote"
        )
    return found[0]


def read_file(path: Path) -> bytes:
    """Return a file's bytes, or raise `GraphError`."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise GraphError(f"cannot read {path.name}: {error.strerror}") from None
