"""Make a case for each file, for the kinds that ask for that."""

import os
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from harness.deps.globs import Search, is_glob
from harness.layout import UNFIT_FOR_IDS, relative
from harness.manifest.catalog import KindCatalog
from harness.manifest.nodes import Problems
from harness.manifest.project import check_path_depth, unmet_condition
from harness.model import Case


def expand_per_file(root: str, cases: list[Case], catalog: KindCatalog, problems: Problems) -> list[Case]:
    """Return the cases, with each one whose kind has `per_file` replaced by a case for each file.

    A need of a replaced case becomes a need of all its replacements.
    """
    kinds = {case.kind for case in cases}
    per_file = {kind: key_and_suffix for kind in kinds if (key_and_suffix := catalog.per_file(kind))}
    # After an error, a case's settings may be invalid.
    if not per_file or problems.count:
        return cases
    expanded: list[Case] = []
    ids: dict[str, list[str]] = {}
    for case in cases:
        own = _per_file_cases(root, case, *per_file[case.kind], problems) if case.kind in per_file else [case]
        expanded += own
        ids[case.id] = [each.id for each in own]
    for index, case in enumerate(expanded):
        if case.needs:
            needs = tuple(each for need in case.needs for each in ids.get(need, [need]))
            expanded[index] = replace(case, needs=needs)
    return expanded


def _per_file_cases(root: str, case: Case, key: str, suffix: str, problems: Problems) -> Sequence[Case]:
    """Return a case for each file that the globs under `key` match, or the case itself if none does."""
    labels: dict[str, str] = {}
    check_path_depth(case, key, case.settings.get(key, ()), problems)
    for index, written in enumerate(case.settings.get(key, ())):
        pattern = relative(root, written)
        search = Search(root, pattern)
        paths = [p for p in search.paths if p.endswith(suffix) and not os.path.isdir(os.path.join(root, p))]
        if not paths and not case.skip and not unmet_condition(root, case):
            message = f"'{written}' matches no {suffix} file"
            problems.add(
                case.locate(key, index), message, " Paths are from the project's root.", f"case '{case.name}'"
            )
        # A label is the path below the pattern's last literal directory, so it does not change when other
        # files come or go.
        directory = pattern
        while (is_glob(directory) and not search.is_literal) or directory in paths:
            directory = os.path.dirname(directory)
        for path in paths:
            label = os.path.relpath(path, directory or ".").removesuffix(suffix)
            labels.setdefault(path, UNFIT_FOR_IDS.sub("_", label))
    head, uses = f"{case.suite}:{case.name}", Counter(labels.values())
    # Paths that come to the same label are told apart by a checksum.
    for path in (path for path, label in labels.items() if uses[label] > 1):
        labels[path] += f"-{zlib.crc32(os.fsencode(path)):08x}"
    return [
        replace(case, id=f"{head}-{label}{case.id[len(head) :]}", settings={**case.settings, key: [path]})
        for path, label in labels.items()
    ] or [case]
