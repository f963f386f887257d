"""Forecasts over history, kept on disk, so that a run that is killed or repeated does not make them again."""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

FOLDER_VARIABLE = "BARCAST_CACHE"
MOST_BYTES = 2 << 30

Arrays: TypeAlias = dict[str, NDArray[Any]]


@cache
def code_digest(*packages: str) -> str:
    """Return text that changes with the source of Barcast's `packages`. Results depend on it as on the weights."""
    root = Path(__file__).parents[2]
    sources = sorted(path for package in packages for path in (root / package).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class ForecastCache:
    """Losing any of it costs only time, so an unreadable or unwritable entry is simply made again."""

    def __init__(self, folder: Path | None = None, most_bytes: int = MOST_BYTES) -> None:
        self._most_bytes = most_bytes
        self.folder = folder or Path(os.environ.get(FOLDER_VARIABLE) or Path.home() / ".cache/barcast")

    def for_calibration(self) -> "ForecastCache":
        """Calibrated forecasts are quick to make again, so they have room of their own and push out no model's."""
        return ForecastCache(self.folder / "calibrated", self._most_bytes // 2)

    def for_paths(self) -> "ForecastCache":
        """Paths are large and seldom read, so they too have room of their own."""
        return ForecastCache(self.folder / "paths", self._most_bytes)

    def get(self, key: bytes) -> Arrays | None:
        path = self._path(key)
        with suppress(OSError, SafetensorError):
            arrays = load(path.read_bytes())
            path.touch()
            return arrays
        return None

    def put(self, key: bytes, arrays: Arrays) -> None:
        path = self._path(key)
        draft = path.with_name(f"{path.stem}-{os.getpid()}.forecasts")
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(save(arrays))
            draft.replace(path)

    def trim(self) -> None:
        """Drop the entries that were used longest ago, down to `most_bytes`."""
        with suppress(OSError):
            entries = sorted(
                ((path.stat(), path) for path in self.folder.glob("*.forecasts")), key=lambda entry: -entry[0].st_mtime
            )
            total = 0
            for status, path in entries:
                total += status.st_size
                if total > self._most_bytes:
                    path.unlink()

    def _path(self, key: bytes) -> Path:
        return self.folder / f"{hashlib.sha256(code_digest('core').encode() + key).hexdigest()}.forecasts"
