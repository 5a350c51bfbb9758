"""Tells the notebook where Python looks for modules and which it loads, and keeps stale bytecode out."""

import sys
from functools import partial
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from harness.bytecode import CheckedLoader
from harness.cache.digests import digest_data
from harness.kinds.pytest.notebook import Notebook, is_installed, is_standard
from harness.layout import STATE


def watch_imports(notebook: Notebook, root: str) -> None:
    usual_find, usual_get_code = FileFinder.find_spec, SourceFileLoader.get_code
    ask_type = partial(notebook.ask, "type")

    def find_spec(finder: FileFinder, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        # An installed package gains no modules without a new version.
        if not is_installed(finder.path):
            notebook.take(partial(notebook.ask, "module"), f"{finder.path}/{name.rpartition('.')[2]}")
        return usual_find(finder, name, target)

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        path = str(loader.path)
        notebook.take(notebook.read, path)
        if is_installed(path) or is_standard(path):
            return usual_get_code(loader, name)
        if type(loader) is not SourceFileLoader:  # It may transform the code, so nothing cached will do.
            return loader.source_to_code(loader.get_data(path), path)
        checked = CheckedLoader(name, path)
        checked.folder = f"{root}/{STATE}/bytecode"
        return checked.get_code(name)

    def note_entry(entry: str) -> FileFinder:
        """A folder on `sys.path` that is missing gets no finder to watch."""
        notebook.take(ask_type, entry or ".")
        raise ImportError

    FileFinder.find_spec = find_spec  # type: ignore[method-assign,assignment]
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
    sys.path_hooks.insert(0, note_entry)
    for entry in sys.path:
        notebook.take(ask_type, entry)
        notebook.take(partial(notebook.ask, "packages"), entry)


def watch_rewriting(notebook: Notebook, scratch: str) -> None:
    """pytest caches the modules whose asserts it rewrites, and most of its versions go by time stamps."""
    from _pytest.assertion import rewrite

    usual = rewrite.get_cache_dir

    def get_cache_dir(file_path: Path) -> Path:
        notebook.take(notebook.read, file_path)
        return usual(file_path) if is_installed(str(file_path)) else Path(scratch, digest_data(file_path))

    rewrite.get_cache_dir = get_cache_dir
