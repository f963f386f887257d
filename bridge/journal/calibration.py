"""Keeps each market's calibrator in the journal, in the same commits as its signals."""

from dataclasses import dataclass, fields

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from bridge.journal.database import Database
from core.calibration.calibrator import CalibratorState, Pending
from core.calibration.learners import Drift, Mix, Widths
from core.market.timeframes import Timeframe

_LEARNERS = {"widths": Widths, "mix": Mix, "drift": Drift}
_COUNTS = ("forecasts", "last_origin", "seen_until", "earns_after")
_MARKET = "symbol = ? AND timeframe = ?"


@dataclass
class StoredCalibrator:
    state: CalibratorState
    is_warm: bool = False


class CalibrationStore:
    """`subject` says what was calibrated. What is stored for any other model or options is not used."""

    def __init__(self, journal: Database, symbol: str, timeframe: Timeframe, subject: str) -> None:
        self._journal, self._key, self._subject = journal, (symbol, timeframe.name), subject
        self._saved_origin: int | None = None

    def load(self) -> StoredCalibrator | None:
        rows = self._journal.query(
            f"SELECT is_warm, learned FROM calibrators WHERE {_MARKET} AND subject = ?", (*self._key, self._subject)
        )
        if not rows:
            return None
        try:
            arrays = {name: array.copy() for name, array in load(rows[0][1]).items()}
        except SafetensorError:
            raise self._journal.damaged("a calibrator in it cannot be read") from None
        learners = {
            name: kind(*(arrays[f"{name}.{part.name}"] for part in fields(kind))) for name, kind in _LEARNERS.items()
        }
        counts = dict(zip(_COUNTS, arrays["counts"].tolist(), strict=True))
        state = CalibratorState(**learners, log_levels=arrays["log_levels"], **counts)
        waiting = self._journal.query(f"SELECT origin, numbers FROM pending WHERE {_MARKET} ORDER BY origin", self._key)
        state.pending = [
            Pending(origin, np.frombuffer(blob, "<f8").reshape(len(state.log_levels), -1)) for origin, blob in waiting
        ]
        self._saved_origin = state.last_origin
        return StoredCalibrator(state, bool(rows[0][0]))

    def save(self, stored: StoredCalibrator) -> None:
        state, journal, saved = stored.state, self._journal, self._saved_origin
        arrays = {f"{name}.{part}": array for name in _LEARNERS for part, array in vars(getattr(state, name)).items()}
        arrays |= {
            "log_levels": state.log_levels,
            "counts": np.array([getattr(state, name) for name in _COUNTS], np.int64),
        }
        row = (*self._key, self._subject, stored.is_warm, save(arrays))
        journal.query("INSERT OR REPLACE INTO calibrators VALUES (?, ?, ?, ?, ?)", row)
        oldest = state.pending[0].origin if state.pending and saved is not None else 1 << 62
        journal.query(f"DELETE FROM pending WHERE {_MARKET} AND origin < ?", (*self._key, oldest))
        new = (waiting for waiting in state.pending if saved is None or waiting.origin > saved)
        journal.write_many(
            "INSERT INTO pending VALUES (?, ?, ?, ?)", ((*self._key, origin, rows.tobytes()) for origin, rows in new)
        )
        self._saved_origin = state.last_origin
