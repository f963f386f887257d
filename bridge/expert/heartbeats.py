"""The files about the expert advisor: both heartbeats, the halt, and its acknowledgements."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bridge.expert import EXPERT_VERSION
from bridge.expert.envelope import file_name, read_fields, seal
from bridge.home import Control
from bridge.terminal.protocol import Identity
from core.errors import BarcastError
from core.files import replace_file
from core.market.clock import ServerTime

SILENT_SECONDS = 30

_HALT = "halt.control"
_REREAD_PAUSES = (0.005, 0.02, 0.05)


@dataclass(frozen=True)
class Acknowledgement:
    sequence: int
    status: str
    message: str
    retcode: int
    fills: tuple[str, ...]
    lots: float  # held now


def read_acknowledgement(folder: Path, symbol: str) -> Acknowledgement | None:
    fields = read_fields("ack", folder / f"{file_name(symbol)}.ack") or []
    found, fills = dict(fields), tuple(value for key, value in fields if key == "fill")
    with suppress(KeyError, ValueError):
        return Acknowledgement(
            int(found["sequence"]),
            found["status"],
            found["message"],
            int(found["retcode"]),
            fills,
            float(found["lots"]),
        )
    return None


def write_heartbeat(folder: Path, identity: Identity, mode: str, now: ServerTime, beat: int) -> None:
    _write(
        folder / "bridge.beat",
        seal("bridge", [*identity._asdict().items(), ("mode", mode), ("time", now), ("beat", beat)]),
    )


def last_mode(folder: Path) -> str:
    """Return the mode in which Barcast last ran with this folder, or "" if that cannot be read."""
    return dict(read_fields("bridge", folder / "bridge.beat") or []).get("mode", "")


def has_halt(folder: Path) -> bool:
    return (folder / _HALT).exists()


def write_halt(folder: Path, control: Control) -> None:
    fields = [("flatten", str(int(control.flatten))), ("reason", control.reason)]
    if read_fields("halt", folder / _HALT) != fields:
        with suppress(OSError):
            (folder / _HALT).touch()  # an empty one already halts, and needs no space on a full disk
        _write(folder / _HALT, seal("halt", fields))


def remove_halt(folder: Path) -> None:
    try:
        (folder / _HALT).unlink(missing_ok=True)
    except OSError as error:
        raise BarcastError(f"Cannot remove {error.filename}: {error.strerror}. Try again.") from None


def is_expert_alive(folder: Path, utc_now: float) -> bool:
    return _heartbeat(folder, utc_now) is not None


def is_expert_capped(folder: Path, utc_now: float) -> bool:
    """Whether the EA has reached its own daily loss limit."""
    return (_heartbeat(folder, utc_now) or {}).get("capped") == "1"


def expert_problem(folder: Path, utc_now: float, *, should_trade: bool = True) -> str:
    """Return what is wrong with the EA, or "" if it is alive, of this version and, if it should be, able to trade."""
    if (beat := _heartbeat(folder, utc_now)) is None:
        return f'The EA is not running. Attach it to one chart, with "{folder.name.partition("_")[2]}" as its instance.'
    if beat.get("version") != EXPERT_VERSION:
        return f"The EA is version {beat.get('version')}, not {EXPERT_VERSION}. Run `barcast expert install`."
    return f"The EA opens nothing: {beat['problem']}" if should_trade and beat.get("problem") else ""


def _heartbeat(folder: Path, utc_now: float) -> dict[str, str] | None:
    path = folder / "expert.beat"
    fields = read_fields("expert", path)
    # While the EA's FileMove replaces it, the file is missing or locked for a moment.
    for pause in _REREAD_PAUSES:
        if fields is None and folder.is_dir():
            time.sleep(pause)
            fields = read_fields("expert", path)
    beat = dict(fields or [])
    return beat if beat.get("utc", "").isdigit() and abs(utc_now - int(beat["utc"])) <= SILENT_SECONDS else None


def _write(path: Path, data: bytes) -> None:
    try:
        replace_file(path, data, or_overwrite=True)
    except OSError as error:
        raise BarcastError(f"Cannot write {path}: {error.strerror}.") from None
