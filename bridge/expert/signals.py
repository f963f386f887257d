"""The signal files that the EA reads: one for each market, replaced at each signal, and one for the Strategy Tester."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bridge.expert.envelope import file_name, seal
from bridge.journal.database import Database
from bridge.journal.history import target_changes
from bridge.terminal.protocol import Identity
from core.errors import BarcastError
from core.files import replace_file
from core.models.forecast import Forecast
from strategies.signal import Entry, Signal

_BAND_LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9)
_NO_ENTRY = Entry(expiry=0, lowest_price=0.0, highest_price=0.0, max_spread=0.0)
MAX_TESTER_BYTES = 64 << 20


class SignalFiles:
    def __init__(self, folder: Path, identity: Identity) -> None:
        self.folder, self.identity = folder, identity
        self._published: dict[Path, bytes] = {}

    def path(self, signal: Signal) -> Path:
        return self.folder / f"{file_name(signal.symbol)}_{signal.timeframe}.signal"

    def publish(self, signal: Signal, forecast: Forecast | None, digits: int) -> None:
        self._write(self.path(signal), seal("signal", signal_fields(signal, forecast, digits, self.identity)))

    def mend(self) -> None:
        """Write again each file that has been torn, changed or removed since it was published."""
        for path, data in self._published.items():
            with suppress(OSError):
                if path.read_bytes() == data:
                    continue
            self._write(path, data)

    def _write(self, path: Path, data: bytes) -> None:
        try:
            if not self.folder.is_dir():
                self.folder.mkdir(parents=True)
            replace_file(path, data, or_overwrite=True)
            self._published[path] = data
        except OSError as error:
            raise BarcastError(f"Cannot write the signal file {path}: {error.strerror}.") from None


def signal_fields(
    signal: Signal, forecast: Forecast | None, digits: int, identity: Identity
) -> Iterator[tuple[str, object]]:
    target, entry = signal.target, signal.target.entry or _NO_ENTRY
    yield from {
        "id": signal.id,
        "sequence": signal.sequence,
        **identity._asdict(),
        "mode": signal.mode,
        "symbol": signal.symbol,
        "timeframe": signal.timeframe,
        "bar_time": signal.bar_time,
        "issued": signal.issued,
        "expiry": entry.expiry,
        "lots": f"{target.lots:.8f}",
        "stop": f"{target.stop:.{digits}f}",
        "take_profit": f"{target.take_profit:.{digits}f}",
        "lowest_price": f"{entry.lowest_price:.{digits}f}",
        "highest_price": f"{entry.highest_price:.{digits}f}",
        "max_spread": f"{entry.max_spread:.{digits}f}",
        "reason": target.reason,
    }.items()
    if forecast is not None and forecast.is_finite:
        yield "model", forecast.model
        yield "last_close", f"{forecast.last_close:.{digits}f}"
        yield "own_median", f"{forecast.last_close + (forecast.own or forecast).move:.{digits + 1}f}"
        bands = forecast.quantiles[:, [forecast.levels.index(level) for level in _BAND_LEVELS]]
        row = "%d" + f",%.{digits + 1}f" * len(_BAND_LEVELS)
        for time, prices in zip(forecast.times.astype(int).tolist(), bands.tolist(), strict=True):
            yield "forecast", row % (time, *prices)


def write_tester_file(journal: Database, path: Path) -> None:
    """Write every signal that changed a target."""
    data = seal("replay", (("signal", ",".join(map(_plain, row))) for row in target_changes(journal)))
    if len(data) > MAX_TESTER_BYTES:
        raise BarcastError(
            f"The signals are more than the {MAX_TESTER_BYTES >> 20} MB that the EA reads. Use fewer bars."
        )
    replace_file(path, data)


def _plain(value: object) -> str:
    return f"{value:.12f}".rstrip("0").rstrip(".") if isinstance(value, float) and value < 1e-3 else str(value)
