"""Lists a project's source files, for when the inputs of its tasks are not known."""

import os
import re
from collections.abc import Iterator

from harness.deps.globs import PatternSet, join
from harness.layout import OWN_PATHS
from harness.manifest.project import Project, instrumented_directory

# Version control, tools' caches, and editors' swap and backup files.
_TOOL_FILES = re.compile(r"\.(git|hg|svn|hypothesis|\w+_cache|#.*|.*\.sw.|doit\.db.*)|__pycache__|.*~|#.*#")


def source_files(root: str, project: Project | None) -> Iterator[str]:
    """Yield the paths of the project's own files, relative to its root.

    Declared outputs, build directories, virtual environments and tools' files are left out. Links to
    directories are not followed. Without a `project`, no outputs are known.
    """
    made = set(OWN_PATHS)
    for task in project.tasks.values() if project else ():
        made.update(task.outputs)
        if task.is_configured:
            made |= {task.settings["plain"], instrumented_directory(task.settings["plain"])}
    outputs = PatternSet(made)

    def is_source(path: str) -> bool:
        is_made = outputs.covers(path) or path.endswith((".gcno", ".gcda"))
        return not is_made and not _TOOL_FILES.fullmatch(os.path.basename(path))

    for folder, folders, names in os.walk(root):
        directory = os.path.relpath(folder, root)
        if "pyvenv.cfg" in names and directory != ".":
            folders.clear()
            continue
        folders[:] = [name for name in folders if is_source(join(directory, name))]
        yield from filter(is_source, (join(directory, name) for name in names))
