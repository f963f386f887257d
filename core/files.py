"""Writing a file so that no reader sees a part of it."""

import os
import time
from pathlib import Path

_REPLACE_PAUSES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)


def replace_file(path: Path, data: bytes, *, durable: bool = False, or_overwrite: bool = False) -> None:
    """Put `data` at `path` so that a reader sees the old file or the new one, and never a part of either.

    With `or_overwrite`, a full disk gets it written over the old file, in whose space it usually fits. That is for
    files whose readers can tell a torn one.
    """
    temporary = path.with_name(f"{path.name}.draft")
    try:
        with temporary.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
    except OSError:
        if not (or_overwrite and path.exists()):
            raise
        _overwrite(path, data)
        return
    # Windows refuses to replace a file while the EA or a virus scanner has it open.
    for pause in _REPLACE_PAUSES:
        try:
            temporary.replace(path)
            return
        except PermissionError:
            time.sleep(pause)
    temporary.replace(path)


def _overwrite(path: Path, data: bytes) -> None:
    size = path.stat().st_size
    try:
        with path.open("ab") as file:  # only growing can fail, so it goes first
            file.write(data[size:])
    except OSError:
        os.truncate(path, size)
        raise
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
