"""The form of every protocol file: ASCII `key=value` lines between a versioned first line and a checksum."""

import os
import string
import time
import zlib
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote

from core.errors import BarcastError

VERSION = 1
MAX_BYTES = 256 * 1024

_NEWLINE = "\r\n"  # the line end that MQL5's FileReadString is documented to read
_PLAIN = " " + string.punctuation.replace("%", "")
_REPLACE_PAUSES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)


class TornFileError(BarcastError):
    """The file is incomplete, altered or of another version. Try again later."""


def seal(kind: str, fields: Iterable[tuple[str, object]]) -> bytes:
    lines = [f"barcast-{kind}={VERSION}", *(f"{key}={_escaped(str(value))}" for key, value in fields), ""]
    body = _NEWLINE.join(lines).encode("ascii")
    return body + _trailer(body)


def unseal(kind: str, data: bytes, max_bytes: int = MAX_BYTES) -> list[tuple[str, str]]:
    """Return the fields of a whole file, in order. A key may repeat."""
    body = data[: -len(_trailer(b""))]
    if len(data) > max_bytes or data != body + _trailer(body) or not body.isascii():
        raise TornFileError(f"The {kind} file is incomplete or damaged.")
    first, *lines = body.decode("ascii").removesuffix(_NEWLINE).split(_NEWLINE)
    if first != f"barcast-{kind}={VERSION}":
        raise TornFileError(f"Expected a {kind} file of version {VERSION}, but it starts with {first[:40]!r}.")
    return [(key, unquote(value)) for key, _, value in (line.partition("=") for line in lines)]


def read_fields(kind: str, path: Path) -> list[tuple[str, str]] | None:
    """Return a file's fields, or None if it is missing, torn or being replaced."""
    try:
        with path.open("rb") as file:
            return unseal(kind, file.read(MAX_BYTES + 1))
    except (OSError, TornFileError):
        return None


def file_name(text: str) -> str:
    """Return `text` as a name that every file system takes as it is. Symbols hold such signs as `/`, `*` and `.`."""
    return quote(text, safe="").replace(".", "%2E").replace("~", "%7E")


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


def _escaped(text: str) -> str:
    return text if text.isascii() and text.isprintable() and "%" not in text else quote(text, _PLAIN)


def _trailer(body: bytes) -> bytes:
    return f"crc32={zlib.crc32(body):08X}{_NEWLINE}end{_NEWLINE}".encode("ascii")
