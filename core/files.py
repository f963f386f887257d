"""Writing a file so that no reader sees a part of it."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_REPLACE_PAUSES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)


def replace_file(
    path: Path,
    data: bytes | Iterable[bytes],
    *,
    durable: bool = False,
    or_overwrite: bool = False,
    shared: bool = False,
) -> None:
    """Put `data`, whole or in blocks, at `path` so that a reader sees the old file or the new one, and never a part.

    With `or_overwrite`, a full disk gets whole `data` written over the old file, in whose space it usually fits. That
    is for files whose readers can tell a torn one. In a folder that is `shared` with the user or with other writers,
    the draft has a name that no other file has, and does not outlive a failure.
    """
    draft = path.with_name(f".{os.urandom(16).hex()}.draft" if shared else f"{path.name}.draft")
    try:
        try:
            _write(draft, [data] if isinstance(data, bytes) else data, durable)
        except OSError:
            if not (or_overwrite and isinstance(data, bytes) and path.exists()):
                raise
            _overwrite(path, data)
        else:
            _rename(draft, path)
    finally:
        if shared:
            with suppress(OSError):
                draft.unlink()


def _write(path: Path, blocks: Iterable[bytes], durable: bool) -> None:
    with path.open("wb") as file:
        for block in blocks:
            file.write(block)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def _rename(draft: Path, path: Path) -> None:
    """Windows refuses to replace a file while the EA or a virus scanner has it open."""
    for pause in _REPLACE_PAUSES:
        try:
            draft.replace(path)
            return
        except PermissionError:
            time.sleep(pause)
    draft.replace(path)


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
