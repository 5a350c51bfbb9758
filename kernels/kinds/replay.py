"""The `replay` kind. The compiler is imported only in a worker."""

import os
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from harness import Case, Context, Outcome, Requirements
from kernels.ir.errors import KernelsError
from kernels.kinds.requirements import target_requirements
from kernels.kinds.retarget import checked_target

if TYPE_CHECKING:
    from kernels.replay.translation import ReplayCase

_TEXT = {"type": "string", "minLength": 1}


class ReplayKind:
    """Implements `harness.Kind` for recorded cases. Each prototxt file is a case."""

    schema: ClassVar[dict[str, Any]] = {
        "required": ["files"],
        "properties": {
            "files": {
                "description": "Globs or directories of prototxt files. Each file becomes a case.",
                "type": "array",
                "items": _TEXT,
                "minItems": 1,
            },
            "target": {"description": "`base`, `v35`, `host`, a chip file or a plug-in's name.", **_TEXT},
            "portable": {
                "description": "No effect: it lets kernel cases' variants serve.",
                "type": "boolean",
            },
        },
    }
    per_file = ("files", ".prototxt")

    def requirements(self, case: Case) -> Requirements:
        return target_requirements(case, case.settings["files"])

    def retarget(self, case: Case, target: str, started_in: str) -> Mapping[str, Any]:
        return {**case.settings, "target": checked_target(target, started_in)}

    def preload(self) -> None:
        import_module("kernels.replay.runner")

    def run(self, case: Case, context: Context) -> Outcome:
        from kernels.driver.testing.attachments import save_arrays
        from kernels.replay.runner import check_replay

        # The case has a process of its own. What it builds belongs with the project's other builds.
        os.environ.setdefault("KERNELS_CACHE_DIR", str(context.root / "build/harness/kernels/replay"))
        os.chdir(context.root)
        arrays: dict[str, Any] = {}
        try:
            loaded = _loaded(case)
            target = case.settings.get("target", "base")
            problems = [] if context.build_only else check_replay(loaded, target, arrays)
        except KernelsError as error:
            return Outcome(False, str(error), broken=True, explained=True)
        return Outcome(
            not problems,
            "\n".join(problems),
            attachments=save_arrays(context.folder, arrays) if arrays else {},
            discovered=side_files(loaded),
            explained=True,
        )

    def lint(self, case: Case) -> Iterator[str]:
        from kernels.replay.runner import output_thresholds

        try:
            # A case that is skipped keeps its globs.
            if os.path.isfile(case.settings["files"][0]):
                loaded = _loaded(case)
                for _, source in loaded.outputs:
                    output_thresholds(loaded, source)
        except KernelsError as error:
            yield f"{case.locate('files')}: {error}"


def _loaded(case: Case) -> "ReplayCase":
    from kernels.record import load
    from kernels.replay.translation import translate_case

    return translate_case(load(case.settings["files"][0], strict=True))


def side_files(loaded: "ReplayCase") -> list[Path]:
    """Return the data files that a recorded case reads, besides its own text."""
    from kernels.ir.text import side_files as of_constants

    recording = loaded.recording
    files = [tensor.side_file for tensor in (*recording.inputs, *recording.outputs) if tensor.side_file]
    files += [recording.path.parent / name for name in of_constants(recording.params.get("text", ""))]
    return [file.absolute() for file in files]
