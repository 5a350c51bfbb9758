"""Has CMake configure a build folder, with a cache that holds nothing that a new folder's would not."""

import glob
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness.cache.digests import digest_data
from harness.cache.files import FileDigests
from harness.cache.storage import remove_tree
from harness.kinds.cmake.ledger import Ledger, save_ledger
from harness.layout import relative
from harness.model import Case, Completed, Context

_INSTRUMENTING = str(Path(__file__).with_name("instrument.cmake"))

# What gives a cache entry its first value, and so is ignored once the entry exists.
_DEFAULTS = re.compile(rb"(?i)option\s*\([^)]*\)|\bset\s*\([^)]*\sCACHE\s[^)]*\)")


def configure(case: Case, context: Context, folder: str, ledger: Ledger) -> tuple[Completed, Ledger]:
    root, arguments = str(context.root), _arguments(case, context, folder)
    variables = {name: context.environment.get(name) for name in (*case.env, *case.prepend, *case.pass_env)}

    def setup(scripts: Iterable[str]) -> str:
        return digest_data([arguments, variables, [_defaults_in(root, path) for path in sorted(scripts)]])

    if setup(ledger.scripts) != ledger.setup:
        remove_tree(f"{folder}/CMakeCache.txt")
    query = Path(folder, ".cmake/api/v1/query/client-harness/cmakeFiles-v1")
    query.parent.mkdir(parents=True, exist_ok=True)
    query.touch()
    # If this is cut short or fails, the next run starts from an empty cache.
    save_ledger(folder, ledger._replace(setup=""))
    ended = context.execute(arguments, capture=True)
    if ended.status:
        return ended, ledger
    files = FileDigests(root)
    scripts = {relative(root, path): files.state(path) for path in _scripts(folder)}
    ledger = ledger._replace(setup=setup(scripts), scripts=scripts)
    save_ledger(folder, ledger)
    return ended, ledger


def read_cache(folder: str) -> dict[str, str]:
    with suppress(OSError):
        text = Path(folder, "CMakeCache.txt").read_text(errors="surrogateescape")
        return dict(re.findall(r"^(\w+):\w+=(.*)", text, re.MULTILINE))
    return {}


def _arguments(case: Case, context: Context, folder: str) -> list[str]:
    settings = case.settings
    defines = dict(settings.get("defines", {}))
    if case.coverage_flags:
        defines |= {
            "HARNESS_PROJECT_INCLUDE": defines.get("CMAKE_PROJECT_INCLUDE", ""),
            "HARNESS_COVERAGE_FLAGS": ";".join(case.coverage_flags),
            "CMAKE_PROJECT_INCLUDE": _INSTRUMENTING,
        }
    generator = ["-G", settings["generator"]] if "generator" in settings else []
    source = os.path.normpath(context.root / settings["source"])
    return ["cmake", "-S", source, "-B", folder, *generator, *(f"-D{k}={v}" for k, v in defines.items())]


def _defaults_in(root: str, script: str) -> list[str]:
    with suppress(OSError):
        return [found.decode("latin-1") for found in _DEFAULTS.findall(Path(root, script).read_bytes())]
    return []


def _scripts(folder: str) -> list[str]:
    """The project's own files that CMake read, by its file API."""
    replies = glob.glob(f"{glob.escape(folder)}/.cmake/api/v1/reply/cmakeFiles-v1-*.json")
    if not replies:
        return []
    reply = json.loads(Path(max(replies, key=os.path.getmtime)).read_text(errors="surrogateescape"))
    own = (each for each in reply["inputs"] if not each.get("isCMake") and not each.get("isGenerated"))
    return [os.path.join(reply["paths"]["source"], each["path"]) for each in own]
