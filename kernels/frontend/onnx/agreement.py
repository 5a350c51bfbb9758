"""Decides what sizes that ONNX lets meet must be, where no proof says that they are equal.

Each decision becomes an `as_shape`, which a run checks. So a bad guess is a refusal, never a wrong result.
"""

from collections.abc import Iterable, Sequence

from kernels.ir.sizes import ONE, Shape, Size

_PROBES = (6, 24, 35)


def plainest(sizes: Iterable[Size]) -> Size:
    """The one to keep, of sizes that must be equal."""
    return min(sizes, key=lambda size: (size.constant is None, size.name is None, len(str(size))))


def broadcastable(shapes: Sequence[Shape]) -> list[Shape]:
    """The shapes, with the sizes on each axis made one size or 1."""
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
    """As the length of x[-1:] does, though it is 0 if x is empty."""
    return all(size.evaluate(dict.fromkeys(size.symbols, probe)) == 1 for probe in _PROBES)
