"""Masks values in the logs that ctest and Meson keep in a build folder. Meson's list every variable."""

import glob
import os
from contextlib import closing, suppress

from harness.masking import MaskedStream, Masks

_RUNNER_LOGS = ("Testing/Temporary/*.log", "meson-logs/*")


def mask_runner_logs(folder: str, masks: Masks) -> None:
    """Mask private values in the logs that ctest and Meson keep in a build directory.

    Meson's logs list every environment variable. Each log is rewritten in place, which works because no mask
    is longer than its value.
    """
    for name in (name for pattern in _RUNNER_LOGS for name in glob.glob(pattern, root_dir=folder)):
        path = os.path.join(folder, name)
        with suppress(OSError), open(path, "rb") as source, open(path, "r+b") as target:
            status = os.fstat(source.fileno())
            with closing(MaskedStream(masks, target.write)) as stream:
                while block := source.read(1 << 20):
                    stream.write(block)
            target.truncate()
            # Keep the mtime, since the record of who created the file goes by it.
            os.utime(target.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
