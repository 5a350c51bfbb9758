"""Names and writes a case's files."""

import os
import re
import threading
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

from kernels.record.reader import SUFFIX

_LONGEST_NAME = 100

# Each thread's last timestamp. The clock may be coarse or be set back, but these always increase.
_latest = threading.local()


def new_stem(root: str, op_name: str) -> Path:
    """Return a path, without its suffix, that no other case has, and create its directory."""
    # The name is arbitrary text, so replace whatever could leave the directory, such as "/" and "..".
    name = re.sub(r"[^\w.+-]|^\.", "_", op_name).encode()[:_LONGEST_NAME].decode(errors="ignore") or "_"
    folder = Path(root.replace("{pid}", str(os.getpid())), "gen_case", name).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        earliest = getattr(_latest, "time", datetime.min) + timedelta(microseconds=1)
        _latest.time = max(datetime.now(), earliest)
        stem = folder / f"{name}_{_latest.time:%Y%m%d_%H_%M_%S_%f}_tid{threading.get_native_id()}"
        if not os.path.lexists(f"{stem}{SUFFIX}"):
            return stem


def write_whole(path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    """Write a file under a temporary name and rename it into place, so that it is never seen incomplete."""
    partial = path.with_name(f".{os.getpid()}-{threading.get_native_id()}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
