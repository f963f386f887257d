"""The process that trains a candidate and judges it, and the folder that it shares with the loop."""

import os
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from bridge.background import take_lowest_priority
from core import load_model, read_bars
from core.errors import BarcastError
from core.evaluation import walk_forward
from core.files import replace_file
from core.market.timeframes import Timeframe
from core.models.options import ForecastOptions
from core.training import soft_update, train

T = TypeVar("T")

_FEWEST_ORIGINS = 50
_MOST_ORIGINS = 500


@dataclass(frozen=True)
class Request:
    model: str
    tokenizer: str | None
    options: ForecastOptions
    symbol: str
    timeframe: Timeframe
    held_out_bars: int
    minutes: float
    tau: float


@dataclass(frozen=True)
class RetrainingResult:
    is_better: bool
    detail: str


@dataclass(frozen=True)
class RetrainingJob:
    folder: Path

    @property
    def bars(self) -> Path:
        return self.folder / "bars.csv"

    @property
    def log(self) -> Path:
        return self.folder / "worker.log"

    @property
    def candidate(self) -> Path:
        return self.folder / f"retrained-{self.folder.name}"

    def write(self, value: Request | RetrainingResult) -> None:
        replace_file(self._path(type(value)), TypeAdapter(type(value)).dump_json(value))

    def read(self, kind: type[T]) -> T:
        return TypeAdapter(kind).validate_json(self._path(kind).read_bytes())

    def _path(self, kind: type) -> Path:
        return self.folder / f"{kind.__name__.lower()}.json"


def retrain(job: RetrainingJob) -> RetrainingResult:
    request = job.read(Request)
    bars = read_bars(job.bars, symbol=request.symbol, timeframe=request.timeframe)
    old = load_model(request.model, request.tokenizer)
    lookback, horizon = old.window(bars.timeframe, request.options)
    unseen = 0 if old.trained_until is None else int(bars.seconds.searchsorted(old.trained_until, "right"))
    first = max(unseen, len(bars) - request.held_out_bars, min(lookback, len(bars) // 2))
    count = len(bars) - horizon + 1 - first
    if count < _FEWEST_ORIGINS:
        return RetrainingResult(
            False, f"there are fewer than {_FEWEST_ORIGINS + horizon} bars that the model has not seen"
        )

    trained = job.folder / "trained"
    if not train(request.model, [bars[:first]], trained, tokenizer=request.tokenizer, minutes=request.minutes).improved:
        return RetrainingResult(False, "training did not improve on it")
    soft_update(request.model, trained, request.tau, job.candidate, tokenizer=request.tokenizer)
    origins = range(first, first + count, -(-count // _MOST_ORIGINS) | 1)  # odd, to meet all hours of the day
    before, after = (
        float(walk_forward(model, bars, origins, request.options).crps.mean())
        for model in (old, load_model(job.candidate))
    )
    return RetrainingResult(
        after < before, f"CRPS {after:.3f} against {before:.3f} before, over {len(origins)} unseen origins"
    )


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent's end of the pipe closes
    os._exit(1)


def main() -> None:
    take_lowest_priority()
    # On Windows, loading a DLL waits for any read of standard input, so torch has to be in first.
    import torch  # noqa: F401

    threading.Thread(target=_exit_with_parent, daemon=True).start()
    job = RetrainingJob(Path(sys.argv[1]))
    try:
        job.write(retrain(job))
    except BarcastError as error:
        job.write(RetrainingResult(False, str(error)))


if __name__ == "__main__":
    main()
