"""Unifies sizes that ONNX requires to be equal."""

from collections.abc import Iterable, Sequence

from kernels.ir.sizes import ONE, Shape, Size

# Arbitrary values for symbols, at which a size is sampled to guess whether it is 1.
_PROBES = (6, 24, 35)


def plainest(sizes: Iterable[Size]) -> Size:
    """Choose the size to keep among some that must be equal: a constant, else a symbol, else the shortest."""
    return min(sizes, key=lambda size: (size.constant is None, size.name is None, len(str(size))))


def broadcastable(shapes: Sequence[Shape]) -> list[Shape]:
    """Return the shapes with their symbolic sizes rewritten so that they broadcast in the IR.

    On each axis, a symbolic size becomes 1 or the simplest size on that axis. Constants never change, so a
    real mismatch is still an error. The caller applies each new shape with `Emitter.ensure_shape`.
    """
    columns = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        sizes = [shape[axis] if len(shape) >= -axis else ONE for shape in shapes]
        if len({*sizes, ONE}) > 2:
            sizes = [ONE if _looks_like_one(size) else size for size in sizes]
            common = plainest([size for size in sizes if size != ONE] or [ONE])
            sizes = [common if size.constant is None else size for size in sizes]
        columns.append(sizes)
    return [
        tuple(sizes[number] for sizes in columns[len(columns) - len(shape) :])
        for number, shape in enumerate(shapes)
    ]


def _looks_like_one(size: Size) -> bool:
    """Guess whether a size is meant to be 1, as the length of `x[-1:]` is unless `x` is empty."""
    return all(size.evaluate(dict.fromkeys(size.symbols, probe)) == 1 for probe in _PROBES)
