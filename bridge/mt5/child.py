"""The process that holds the MetaTrader5 package, whose calls keep the GIL and have no timeouts.

It may run under Wine, on an older Windows Python that has no Barcast, so it imports nothing of ours.

A frame is a header (serial number, length of the JSON, length of the array), then the JSON, then an array's raw bytes.
A request is [calls, seconds allowed for each], and a call is [function, arguments, keywords]. Each call gets a frame
of its own as soon as it returns, so that the parent knows which one hangs: [value, error code, error text].
"""

from __future__ import annotations

import faulthandler
import json
import os
import signal
import struct
import sys
import threading
import time
from typing import IO, Any

READING = frozenset(
    {
        *("initialize", "login", "version", "terminal_info", "account_info"),
        *("symbols_get", "symbol_info", "symbol_info_tick", "symbol_select", "copy_rates_from_pos"),
        *("order_calc_profit", "order_calc_margin"),
    }
)
TRADING = frozenset(
    {"order_send", "order_check", "positions_get", "orders_get", "history_deals_get", "history_orders_get"}
)
TRADING_FLAG = "--trading"

# The package's own codes are 1 or below.
REFUSED = 100
RAISED = 101
NOT_INSTALLED = 102
NOT_IMPORTED = 103

_HEADER = struct.Struct("<III")
_LONGEST_FRAME = 1 << 30
_HEARTBEAT_SECONDS = 0.5


def write_frame(pipe: IO[bytes], serial: int, text: bytes, array: bytes = b"") -> None:
    pipe.write(_HEADER.pack(serial, len(text), len(array)) + text + array)
    pipe.flush()


def read_frame(pipe: IO[bytes]) -> tuple[int, bytes, bytes] | None:
    """Return None once the other side has gone, or has written something that is no frame."""
    header = pipe.read(_HEADER.size)
    if len(header) < _HEADER.size:
        return None
    serial, text_size, array_size = _HEADER.unpack(header)
    if text_size + array_size > _LONGEST_FRAME:
        return None
    text, array = pipe.read(text_size), pipe.read(array_size)
    return (serial, text, array) if len(text) + len(array) == text_size + array_size else None


def answer(
    package: Any, trading: bool, name: str, arguments: list[Any], keywords: dict[str, Any]
) -> tuple[bytes, bytes]:
    """Make one call, and return the reply's JSON and array."""
    if name not in READING and not (trading and name in TRADING):
        return _reply(None, REFUSED, "this link is read-only" if name in TRADING else "no such call is allowed"), b""
    function = getattr(package, name)
    try:
        # The package rejects a positional request when a keyword dict comes too, even an empty one.
        value = function(*arguments, **keywords) if keywords else function(*arguments)
    except Exception as error:
        return _reply(None, RAISED, f"{type(error).__name__}: {error}"), b""
    code, text = package.last_error()
    if hasattr(value, "dtype"):
        return _reply(len(value), code, text), value.tobytes()
    if name == "symbols_get" and value is not None:
        value = [symbol.name for symbol in value]  # a broker may have ten thousand, with 96 fields each
    return _reply(_plain(value), code, text), b""


def _plain(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    if not hasattr(value, "_asdict"):
        return [_plain(item) for item in value]
    fields = value._asdict()
    if "request" in fields:  # the one record that lies inside others
        fields["request"] = _plain(fields["request"])
    return fields


def _reply(value: Any, code: int, text: str) -> bytes:
    return json.dumps([value, code, text]).encode()


class _DeadMansHandle:
    """Ends the process when a call is stuck and no parent is left to kill it.

    A stuck call stops every Python thread, and so the heartbeat. faulthandler's timer needs no GIL, and runs out.
    """

    def __init__(self) -> None:
        self._seconds = 600.0
        threading.Thread(target=self._beat, daemon=True).start()

    def allow(self, seconds: float) -> None:
        if seconds != self._seconds:
            self._seconds = seconds
            self._wind()

    def _wind(self) -> None:
        faulthandler.dump_traceback_later(self._seconds + 4 * _HEARTBEAT_SECONDS, exit=True)

    def _beat(self) -> None:
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            self._wind()


def _take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Move the pipes out of reach of stray prints, and of the terminal that `initialize` may start."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent still has work to finish after a Ctrl-C
    requests, replies = _take_pipes()
    try:
        import MetaTrader5
    except ImportError as error:
        code = NOT_INSTALLED if error.name == "MetaTrader5" else NOT_IMPORTED
        write_frame(replies, 0, _reply(None, code, str(error)))
        return
    write_frame(replies, 0, _reply(MetaTrader5.__version__, 1, "Success"))

    handle, trading = _DeadMansHandle(), TRADING_FLAG in sys.argv
    while frame := read_frame(requests):
        serial, text, _ = frame
        calls, seconds = json.loads(text)
        handle.allow(seconds)
        for name, arguments, keywords in calls:
            write_frame(replies, serial, *answer(MetaTrader5, trading, name, arguments, keywords))
    MetaTrader5.shutdown()


if __name__ == "__main__":
    main()
