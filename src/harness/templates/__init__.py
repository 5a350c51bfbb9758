"""Renders the HTML pages in this directory with Jinja. They and the report page share `style.css`.

Every value is escaped, so text from a project or a test stays text.
"""

import os
import zlib
from functools import cache
from typing import TYPE_CHECKING

from harness.layout import INVALID_ID_CHARACTER
from harness.text import printable

if TYPE_CHECKING:
    from jinja2 import Environment

STYLE = "style.css"
_DIRECTORY = os.path.dirname(__file__)


def render(template: str, **values: object) -> bytes:
    """Return a page. Its directory must hold a copy of `STYLE`."""
    return printable(_environment().get_template(template).render(values)).encode()


def read_template(name: str) -> bytes:
    """Return a file of this directory as it is."""
    with open(f"{_DIRECTORY}/{name}", "rb") as file:
        return file.read()


def source_page_name(path: str) -> str:
    """Return the file name of the page that shows a source file. It is unique, and safe in a URL."""
    name = INVALID_ID_CHARACTER.sub("_", os.path.basename(path))[-100:].lstrip(".")
    return f"{name}.{zlib.crc32(os.fsencode(path)):08x}.html"


def source_lines(path: str) -> list[str]:
    """Return the lines of a source file, as compilers count them."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return [line.removesuffix("\n") for line in file]


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["page"] = source_page_name
    return environment
