"""Draws where an output's wrong elements lie, as SVG.

The last axis runs across, and the others, flattened, run down. In a large output one cell stands for a block
of elements. It is coloured if any of them is wrong, so that a single wrong element still shows.
"""

from collections import defaultdict
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from kernels.ir.constants import Array
from kernels.ir.sizes import shape_text

_MAX_ROWS, _MAX_COLUMNS = 64, 96
# In pixels. The picture is narrow enough for a phone.
_PLOT_WIDTH, _MAX_PLOT_HEIGHT, _MAX_CELL, _MARGIN, _LINE, _CHARACTER = 288, 256, 24, 8, 16, 6.6
_RIGHT, _SOME_WRONG, _ALL_WRONG = "#dde3ea", "#f08c00", "#c21f2b"


def picture_of(name: str, wrong: Array) -> str:
    """Return an SVG picture of a mask that is true at each wrong element of the output `name`."""
    # Axes of length 1 say nothing, and a column is easier to read on its side.
    long_axes = [axis for axis, extent in enumerate(wrong.shape) if extent > 1] or [0]
    grid = wrong.reshape(-1, wrong.shape[long_axes[-1]] if wrong.ndim else 1)
    steps = [-(-extent // limit) for extent, limit in zip(grid.shape, (_MAX_ROWS, _MAX_COLUMNS), strict=True)]
    colours = _cell_colours(grid, steps)
    rows, columns = colours.shape
    cell_width = min(_MAX_CELL, _PLOT_WIDTH / columns)
    cell_height = (
        _MAX_CELL if rows == 1 else min(_MAX_CELL, _MAX_PLOT_HEIGHT / rows, max(cell_width, 96 / rows))
    )
    plot_width, plot_height = cell_width * columns, cell_height * rows

    leading = wrong.shape[: long_axes[-1]]
    ends = (
        [shape_text([0] * len(leading)), shape_text([extent - 1 for extent in leading])] if rows > 1 else []
    )
    left, top = _MARGIN + _CHARACTER * max(map(len, ends), default=0) + 4, _MARGIN + 2 * _LINE
    captions = [f"{int(wrong.sum())} of {wrong.size} elements are wrong (red)."]
    if steps != [1, 1]:
        captions += [
            f"A cell is {steps[0]} by {steps[1]} elements.",
            "In an orange one, only some are wrong.",
        ]
    title = f"{''.join(filter(str.isprintable, name))[-30:]}{shape_text(wrong.shape)}"
    width = max(left + plot_width, _MARGIN + _CHARACTER * max(map(len, (title, *captions)))) + _MARGIN
    height = top + plot_height + _LINE * len(captions) + _MARGIN
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", width=f"{width:.0f}", height=f"{height:.0f}")
    svg.attrib |= {
        "viewBox": f"0 0 {width:.0f} {height:.0f}",
        "style": "font: 11px monospace; background: white",
    }

    def label(text: str, x: float, y: float, anchor: str = "start") -> None:
        SubElement(svg, "text", {"x": f"{x:.0f}", "y": f"{y:.0f}", "text-anchor": anchor}).text = text

    label(title, _MARGIN, _MARGIN + 10)
    label("0", left, top - 4)
    if columns > 1:
        label(str(grid.shape[1] - 1), left + plot_width, top - 4, "end")
    for text, y in zip(ends, (top + 10, top + plot_height), strict=False):
        label(text, left - 4, y, "end")
    for number, caption in enumerate(captions, 1):
        label(caption, _MARGIN, top + plot_height + _LINE * number)
    transform = f"translate({left:.0f} {top}) scale({cell_width:.3f} {cell_height:.3f})"
    plot = SubElement(svg, "g", {"transform": transform, "shape-rendering": "crispEdges"})
    for colour, path in _paths(colours).items():
        SubElement(plot, "path", fill=colour, d=path)
    return tostring(svg, "unicode")


def _cell_colours(grid: Array, steps: list[int]) -> Array:
    """Return the colour of each block of `steps` elements of a 2-D mask."""
    some = every = grid
    for axis, step in enumerate(steps):
        starts = np.arange(0, grid.shape[axis], step)
        some, every = np.logical_or.reduceat(some, starts, axis), np.logical_and.reduceat(every, starts, axis)
    return np.where(every, _ALL_WRONG, np.where(some, _SOME_WRONG, _RIGHT))


def _paths(colours: Array) -> dict[str, str]:
    """Return an SVG path for each colour, with a rectangle for each stretch of a row."""
    paths: dict[str, str] = defaultdict(str)
    for row, cells in enumerate(colours.tolist()):
        column = 0
        for colour, stretch in groupby(cells):
            length = len(list(stretch))
            paths[colour] += f"M{column} {row}h{length}v1h-{length}z"
            column += length
    return paths
