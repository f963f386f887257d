"""Time a model as the live loop calls it, beside the machine's limits as NumPy's BLAS finds them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from core.calibration.calibrator import REFERENCE_BARS
from core.forecaster import Forecaster, forecast_together
from core.market.bars import made_up_bars
from core.market.hours import bars_to_learn_from
from core.market.timeframes import Timeframe
from core.models.kronos import Kronos
from core.models.kronos.checkpoint import fresh_predictor, fresh_tokenizer, write_checkpoint
from core.models.kronos.config import Manifest, PredictorConfig, TokenizerConfig
from core.models.kronos.hub import MODELS
from core.models.options import ForecastOptions, Window
from core.models.threads import allowed_threads, blas

_MATRIX_SIDE = 2048
_STREAMED_ROWS = 1 << 15  # 256 MB, which no processor's cache holds much of

_TOKENIZER = TokenizerConfig(10, 10, d_model=256, n_heads=4, ff_dim=512, d_in=6, n_enc_layers=4, n_dec_layers=4)
_PREDICTORS = {
    "kronos-mini": PredictorConfig(10, 10, d_model=256, n_heads=4, ff_dim=512, n_layers=4, learn_te=True),
    "kronos-small": PredictorConfig(10, 10, d_model=512, n_heads=8, ff_dim=1024, n_layers=8, learn_te=True),
    "kronos-base": PredictorConfig(10, 10, d_model=832, n_heads=16, ff_dim=2048, n_layers=12, learn_te=True),
}


@dataclass(frozen=True)
class Machine:
    threads: int
    blas: str
    matrix_gflops: float  # in a large float32 product
    memory_gb_per_second: float  # of weights, in a product with one vector

    @property
    def facts(self) -> dict[str, object]:
        limits = f"{self.matrix_gflops:,.0f} GFLOP/s in matrices, {self.memory_gb_per_second:,.0f} GB/s from memory"
        return {"Threads": self.threads, "BLAS": self.blas, "Limits": limits}


def best_seconds(work: Callable[[], object], for_seconds: float, fewest_runs: int = 2) -> float:
    """Repeat `work`, and return its shortest time. Other programs can only add to that."""
    times: list[float] = []
    while len(times) < fewest_runs or sum(times) < for_seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_machine(for_seconds: float = 0.5) -> Machine:
    weights = np.ones((_STREAMED_ROWS, _MATRIX_SIDE), dtype=np.float32)
    left, right = weights[:_MATRIX_SIDE], weights[-_MATRIX_SIDE:]
    kernels = (f"{one['internal_api']} {one['version']} {one.get('architecture', '')}".strip() for one in blas().info())
    return Machine(
        threads=allowed_threads(),
        blas=next(kernels, "the system's own"),
        matrix_gflops=2 * _MATRIX_SIDE**3 / best_seconds(lambda: left @ right, for_seconds) / 1e9,
        memory_gb_per_second=weights.nbytes / best_seconds(lambda: weights @ weights[0], for_seconds) / 1e9,
    )


def write_stand_in(name: str, folder: Path) -> None:
    """Fill an empty folder with random weights in the shapes of one of `hub.MODELS`, which cost as much to run."""
    rng = np.random.default_rng(0)
    parts = fresh_predictor(_PREDICTORS[name], rng), fresh_tokenizer(_TOKENIZER, rng)
    write_checkpoint(folder, *parts, Manifest(MODELS[name].context))


@dataclass(frozen=True)
class Timing:
    window: Window
    markets: int
    seconds: float  # for all of them
    flops: float | None  # of a Kronos

    def matrix_share(self, machine: Machine) -> float | None:
        return None if self.flops is None else self.flops / self.seconds / (machine.matrix_gflops * 1e9)


def time_markets(
    model: Forecaster, timeframe: Timeframe, options: ForecastOptions, markets: int, for_seconds: float
) -> Timing:
    """Time the forecasts of markets whose bars close together."""
    window = model.window(timeframe, options)
    count = max(window.lookback, bars_to_learn_from(timeframe), REFERENCE_BARS)
    histories = [made_up_bars(count, timeframe, seed) for seed in range(markets)]
    seconds = best_seconds(lambda: forecast_together(model, histories, options), for_seconds)
    flops = markets * model.flops(timeframe, options) if isinstance(model, Kronos) else None
    return Timing(window, markets, seconds, flops)
