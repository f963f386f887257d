"""The form of every protocol file: ASCII `key=value` lines between a versioned first line and a checksum."""

import string
import zlib
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote

from core.errors import BarcastError

VERSION = 1
MAX_BYTES = 256 * 1024

_NEWLINE = "\r\n"  # the line end that MQL5's FileReadString is documented to read
_PLAIN = " " + string.punctuation.replace("%", "")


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


def _escaped(text: str) -> str:
    return text if text.isascii() and text.isprintable() and "%" not in text else quote(text, _PLAIN)


def _trailer(body: bytes) -> bytes:
    return f"crc32={zlib.crc32(body):08X}{_NEWLINE}end{_NEWLINE}".encode("ascii")
