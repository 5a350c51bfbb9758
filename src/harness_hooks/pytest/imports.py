"""Follows imports, including those of modules that are loaded already, which no system call shows.

Each of the project's modules is an owner. What installed modules read as they load counts for every file.
Three parts of the import system are patched:

- `builtins.__import__` shows each import statement, and so who uses a module.
- `importlib._bootstrap._find_and_load` shows each load, during which the module is the owner.
- `FileFinder` shows each search for a module, so that a new file which would be found is noticed.
"""

from __future__ import annotations

import builtins
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES, FileFinder
from types import CodeType, ModuleType
from typing import Any, TypeVar

from harness_hooks.channel import COMMON, Channel
from harness_hooks.pytest.owners import LIBRARIES, NATIVE_STATE, UNATTRIBUTED, OwnerGraph

Function = TypeVar("Function", bound=Callable[..., Any])

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
_TEMPORARY = os.environ.get("TMPDIR", "\0") + "/"
_FFI_PACKAGES = ("ctypes", "cffi")
_RUNNER_PACKAGES = ("pytest", "_pytest", "harness_hooks")


def _is_installed(path: str) -> bool:
    """Return whether a path lies in the standard library or in site-packages.

    A package that a test installs in its TMPDIR does not count: it is that test's own.
    """
    is_package = "/site-packages/" in path or "/dist-packages/" in path
    return (is_package and not path.startswith(_TEMPORARY)) or path.startswith(_STANDARD_LIBRARY)


def module_namespace(module: object) -> dict[str, Any]:
    """Return a module's variables, or none if it is no module.

    Ordinary attribute access is avoided, since it could set a lazy import off.
    """
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def module_path(module: object) -> str:
    """Return the path of a module's file, or "" if it has none."""
    path = module_namespace(module).get("__file__")
    return path if isinstance(path, str) else ""


def _hide_frames(function: Function) -> Function:
    """Make warnings and tracebacks skip the function's frames, as they do the import system's own."""
    function.__code__ = function.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    return function


def _drop_own_frame(error: BaseException) -> None:
    """Remove the hook's frame from an exception's traceback.

    Code may tell a missing module from a broken one by the traceback's depth, as Flask does.
    """
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next


class ImportTracker:
    """Patches the import system, and links owners to the modules that they use.

    `on_load` is called with the name of each of the project's modules, once it has been executed.
    """

    def __init__(self, channel: Channel, owners: OwnerGraph, on_load: Callable[[str], None]) -> None:
        self._channel, self._owners, self._on_load = channel, owners, on_load
        self._known = set(sys.modules)
        # The files of the modules that were loaded before these hooks, and are not installed.
        self.preloaded_files = sorted(
            {path for path in map(module_path, list(sys.modules.values())) if not _is_installed(path)}
        )
        self._count = len(sys.modules)
        self._installed = {*sys.builtin_module_names, *_RUNNER_PACKAGES}
        self._lookups: set[tuple[str, str]] = set()
        # An owner that has a package in a variable can reach any submodule that others import. For each such
        # owner and package: the names and strings in the code that imported it.
        self._package_holders: dict[tuple[str, str], set[str]] = {}
        self._submodules: dict[str, set[str]] = {}
        # The import statements that have been recorded, by owner and position. Keeping the code object alive
        # keeps its id from being reused.
        self._statements: dict[tuple[str, int, int, str], CodeType] = {}
        owners.listeners.append(self._record_injected_modules)
        self._hook_statements()
        self._hook_loading()
        self._hook_finders()

    def is_installed(self, name: str) -> bool:
        """Return whether a module's top-level package is built in, or is loaded and installed."""
        top = name.partition(".")[0]
        if top not in self._installed and _is_installed(module_path(sys.modules.get(top))):
            self._installed.add(top)
        return top in self._installed

    def record_use(self, name: str, by_project: bool = True) -> None:
        """Record that the current owner uses a module.

        An installed module is no owner. But if the project's own code imports it, it may bring in native
        code.
        """
        owners, top = self._owners, name.partition(".")[0]
        if not self.is_installed(name):
            owners.link(owners.current, f"module {name}")
        elif by_project and top in _FFI_PACKAGES:
            owners.link(owners.current, NATIVE_STATE)
            owners.link(owners.current, LIBRARIES)
        elif by_project and top not in _RUNNER_PACKAGES and top not in sys.stdlib_module_names:
            owners.link(owners.current, LIBRARIES)  # It may load one on the project's behalf.

    def link_attributes(self) -> None:
        """Link code that says `package.child` to that module, even if only other code has imported it."""
        for (owner, package), words in list(self._package_holders.items()):
            pending = [package]
            while pending:
                parent = pending.pop()
                for child in words.intersection(self._submodules.get(parent, ())):
                    self._owners.link_implicit_import(owner, f"{parent}.{child}")
                    pending.append(f"{parent}.{child}")

    def _hook_statements(self) -> None:
        original, record = builtins.__import__, self._record_statement

        @_hide_frames
        def __import__(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            __tracebackhide__ = True
            try:
                module = original(name, globals, locals, fromlist, level)
            except BaseException as error:
                _drop_own_frame(error)
                raise
            record(name, globals, fromlist, level, module)
            return module

        builtins.__import__ = __import__

    def _record_statement(self, name: str, namespace: Any, fromlist: Any, level: int, module: object) -> None:
        """Link the current owner to the modules that one successful import statement names."""
        hook_frame = sys._getframe(1)
        frame = hook_frame.f_back or hook_frame  # Native code may import with no frame of its own.
        statement = self._owners.current, id(frame.f_code), frame.f_lasti, f"{name} {fromlist}"
        if statement in self._statements:
            return
        self._statements[statement] = frame.f_code
        importer = namespace.get("__name__") if isinstance(namespace, dict) else None
        by_project = not (isinstance(importer, str) and self.is_installed(importer))
        if level:
            name = module_namespace(module).get("__name__", name)
        self.record_use(name, by_project)
        if self.is_installed(name):
            return
        named = [f"{name}.{each}" for each in fromlist or ()]
        if f"{name}.*" in named:
            named = [f"{name}.{each}" for each in self._submodules.get(name, ())]
        for each in (each for each in named if each in sys.modules):
            self.record_use(each)
        for each in named if fromlist else [name.partition(".")[0], name]:
            if "__path__" in module_namespace(sys.modules.get(each)):
                self._package_holders.setdefault((self._owners.current, each), set()).update(
                    _names_and_strings(frame.f_code)
                )

    def _hook_loading(self) -> None:
        """Make each of the project's modules the owner while it loads.

        Both the import statement and `importlib.import_module` look `_find_and_load` up by its name.
        """
        bootstrap, owners = vars(importlib)["_bootstrap"], self._owners
        original = bootstrap._find_and_load

        @_hide_frames
        def find_and_load(name: str, import_: Any) -> Any:
            __tracebackhide__ = True
            self.record_use(name, by_project=False)
            if name in sys.modules:
                return original(name, import_)
            owners.enter(owner := COMMON if self.is_installed(name) else f"module {name}")
            self._known.add(name)
            try:
                return original(name, import_)
            except BaseException as error:
                _drop_own_frame(error)
                raise
            finally:
                if owner != COMMON and name in sys.modules:
                    self._record_module(name)
                owners.leave(owner)

        bootstrap._find_and_load = find_and_load

    def _record_module(self, name: str) -> None:
        """Link a module that has just loaded to its package, and an extension module to native code."""
        owner, path, link = f"module {name}", module_path(sys.modules.get(name)), self._owners.link
        if _is_installed(path):
            # Only now that it has loaded is it known to be installed.
            link(COMMON, owner)
            return
        parent, _, child = name.rpartition(".")
        if parent:
            link(owner, f"module {parent}")
            self._submodules.setdefault(parent, set()).add(child)
        if path.endswith(tuple(EXTENSION_SUFFIXES)):
            link(owner, NATIVE_STATE)
            link(owner, LIBRARIES)
        self._on_load(name)

    def _record_injected_modules(self, owner: str) -> None:
        """Link each module that was put in `sys.modules` by hand to the owner that has just been left."""
        if len(sys.modules) == self._count or owner in (COMMON, UNATTRIBUTED):
            return
        self._count, injected = len(sys.modules), sys.modules.keys() - self._known
        self._known |= injected
        for name in (name for name in injected if not self.is_installed(name)):
            # The enclosing owner may have been the one that put it there.
            for each in (owner, self._owners.current):
                self._owners.link(f"module {name}", each)
            self._record_module(name)

    def _hook_finders(self) -> None:
        """Report each search for a module, in the place of the finders' listings of whole directories."""
        finder_class: Any = FileFinder
        original_find, original_fill, owners = finder_class.find_spec, finder_class._fill_cache, self._owners

        def find_spec(finder: FileFinder, name: str, target: ModuleType | None = None) -> Any:
            # An installed package gains no module without a new version.
            if "." not in name or not _is_installed(finder.path + "/"):
                lookup = owners.current, f"{finder.path}/{name.rpartition('.')[2]}"
                if lookup not in self._lookups:
                    self._lookups.add(lookup)
                    self._channel.report("lookup", *lookup)
            return original_find(finder, name, target)

        def fill_cache(finder: FileFinder) -> None:
            owners.enter(UNATTRIBUTED)
            try:
                original_fill(finder)
            finally:
                owners.leave(UNATTRIBUTED)

        def note_entry(entry: str) -> Any:
            """Report an entry of `sys.path` that is no directory. Python would not look at it again."""
            if not os.path.isdir(entry or "."):
                self._channel.report("absent", os.path.abspath(entry))
            raise ImportError  # This passes the entry on to the next path hook.

        finder_class.find_spec, finder_class._fill_cache = find_spec, fill_cache
        sys.path_hooks.insert(0, note_entry)


def _names_and_strings(code: CodeType) -> Iterator[str]:
    """Yield the names and string constants in some code: all that it could use as an attribute."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_and_strings(constant)
        elif isinstance(constant, str):
            yield constant
