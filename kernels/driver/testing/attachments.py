"""Saves a failed case's arrays, and a picture of each output's wrong elements, for the harness's reports."""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import numpy as np

from kernels.check.report import WRONG_PREFIX
from kernels.ir.constants import Array


def save_arrays(directory: Path, arrays: Mapping[str, Array]) -> dict[str, Path]:
    """Save arrays, by the stems of their files, in a case's directory. Return the attachments by label."""
    from kernels.check.picture import picture_of

    attachments = {}
    for stem, array in arrays.items():
        attachments["arrays"] = directory / "arrays"
        attachments["arrays"].mkdir(exist_ok=True)
        np.save(attachments["arrays"] / f"{quote(stem, safe='')}.npy", array)
        if (output := stem.removeprefix(WRONG_PREFIX)) != stem:
            path = attachments[f"wrong elements of {output}"] = directory / f"{quote(stem, safe='')}.svg"
            path.write_text(picture_of(output, array), encoding="utf-8")
    return attachments
