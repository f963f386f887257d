"""Kronos as a `Forecaster`: from bars to the model's units, through generation, and back.

L: look-back, P: paths, H: horizon, T: bars, C: columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from core.arrays import Array, Floats, Times, namespace
from core.errors import BarcastError
from core.forecaster import Forecaster
from core.market.bars import PRICES, Bars
from core.market.clock import ServerTime
from core.market.hours import calendar_stamps
from core.market.timeframes import Timeframe
from core.models.forecast import Forecast
from core.models.kronos.checkpoint import Checkpoint, load_checkpoint
from core.models.kronos.generation import generate
from core.models.kronos.hub import Name, fetch, find_sources
from core.models.kronos.parallel import Batch
from core.models.kronos.sampling import Sampler
from core.models.options import ForecastOptions, Window, paper_window
from core.models.threads import allowed_threads, one_thread

COLUMNS = (*PRICES, "volume", "amount")

_OPEN, _HIGH, _LOW, _CLOSE = range(len(PRICES))
CLIP = 5  # deviations
_REFERENCE_EPSILON = 1e-5

_LONGEST_LOOKBACK = 8_192  # the tokenizer attends over all of it, in quadratic time
_WIDE = 256  # Kronos-mini's width
_MOST_SAMPLED_BARS = 1_000_000


@dataclass(frozen=True, eq=False)
class Normalised:
    values: Array  # [L, C], float32
    mean: Array  # [C]
    deviation: Array  # [C]

    def restore(self, values: Array) -> Floats:
        """Return normalised bars in the units of the history. [..., C]."""
        return np.asarray(values * self.deviation + self.mean, dtype=np.float64)


def columns_of(bars: Bars) -> Floats:
    """Missing volume counts as zero. [C, L]."""
    trade = np.zeros((2, len(bars))) if bars.volume is None else (bars.volume, bars.amount)
    return np.array([bars.open, bars.high, bars.low, bars.close, *trade])


def normalise(bars: Bars, *, raw: bool) -> Normalised:
    """Standardise each column over the window."""
    if not raw:
        return standardise(columns_of(bars), len(bars))
    # The reference's arithmetic. Its epsilon flattens small prices, and float32 rounds away small moves.
    columns = columns_of(bars).astype(np.float32)
    mean, deviation = columns.mean(axis=1), columns.std(axis=1) + _REFERENCE_EPSILON
    return Normalised(((columns.T - mean) / deviation).clip(-CLIP, CLIP), mean, deviation)


def standardise(columns: Array, lookback: int) -> Normalised:
    """Scale windows by their first `lookback` bars alone. [..., C, T] in float64 -> [..., T, C]."""
    xp = namespace(columns)
    # Measured from its last value, a constant column has a deviation of exactly zero.
    last = columns[..., lookback - 1]
    moves = columns - last[..., None]
    mean_move, deviation = xp.mean(moves[..., :lookback], axis=-1), xp.std(moves[..., :lookback], axis=-1)
    values = (moves - mean_move[..., None]) / xp.where(deviation > 0, deviation, 1.0)[..., None]
    return Normalised(xp.astype(values.mT.clip(-CLIP, CLIP), xp.float32), last + mean_move, deviation)


def repair(paths: Floats, bars: Bars) -> Floats:
    """Return the decoder's paths as bars that could follow `bars`, without volume if they have none. [P, H, C]."""
    last_close = bars.close[-1]
    # The paths' typical first open is where the model believes the last close to be. One shift for all of them
    # removes that error and keeps their spread; a shift for each would add its open's noise to every later bar.
    prices: Floats = paths[..., : len(PRICES)] + (last_close - np.median(paths[:, 0, _OPEN]))
    lowest = min(bars.low.min(), bars.open.min(), bars.close.min())
    if lowest > 0:
        # Below half of the lowest price seen, a fall bends smoothly towards zero, and paths keep their order.
        knee = lowest / 2
        below = prices < knee
        prices[below] = knee / (2 - prices[below] / knee)
    prices[:, 0, _OPEN] = last_close
    opens, closes = prices[..., _OPEN], prices[..., _CLOSE]
    prices[..., _HIGH] = np.maximum(prices[..., _HIGH], np.maximum(opens, closes))
    prices[..., _LOW] = np.minimum(prices[..., _LOW], np.minimum(opens, closes))
    if bars.volume is None:
        return prices
    return np.concatenate([prices, np.maximum(paths[..., len(PRICES) :], 0)], axis=-1)


class Kronos(Forecaster):
    batch_size = 4

    def __init__(
        self, name: str, checkpoint: Checkpoint, context: int, trained_until: ServerTime | None = None
    ) -> None:
        self.name = name
        self.checkpoint = checkpoint
        self.context = context
        self.wants_all_cores = checkpoint.predictor.config.d_model >= _WIDE
        self.trained_until = trained_until

    @property
    def fingerprint(self) -> str:
        return f"kronos-{self.checkpoint.digest[:16]}"

    def window(self, timeframe: Timeframe, options: ForecastOptions) -> Window:
        context, paper = options.context or self.context, paper_window(timeframe)
        horizon = options.horizon or min(paper.horizon, context // 2)
        lookback = options.lookback or min(paper.lookback, context - horizon)
        if horizon > context:
            raise BarcastError(
                f"The horizon of {horizon} bars is longer than the model's context of {context}. Shorten the horizon."
            )
        if lookback < 2:
            raise BarcastError(
                f"A horizon of {horizon} bars leaves no room for history in the model's context of {context}. "
                "Shorten the horizon, or set a look-back and the window will slide."
            )
        if lookback > _LONGEST_LOOKBACK:
            raise BarcastError(f"Kronos reads at most {_LONGEST_LOOKBACK:,} bars. Lower the look-back of {lookback:,}.")
        if options.paths * horizon > _MOST_SAMPLED_BARS:
            raise BarcastError(
                f"{options.paths:,} paths of {horizon} bars are more than the {_MOST_SAMPLED_BARS:,} bars "
                "that one forecast may sample. Ask for fewer paths."
            )
        return Window(lookback, horizon)

    def flops(self, timeframe: Timeframe, options: ForecastOptions) -> float:
        """Count the matrix products that an exact KV cache leaves: the history's once, and again at each slide."""
        lookback, horizon = self.window(timeframe, options)
        sizes, tokenizer = self.checkpoint.predictor.config, self.checkpoint.tokenizer.config
        context, paths, width = options.context or self.context, options.paths, sizes.d_model
        heads = width * (width + (1 << sizes.s1_bits) + (1 << sizes.s2_bits))

        def trunk(count: int, after: int) -> float:  # with the fine token's keys and values
            return sizes.n_layers * sizes.block_products(count, after) + count * 2 * width**2

        shared, block = min(lookback, context - horizon), tokenizer.block_products
        products = (tokenizer.n_enc_layers - 1) * block(lookback, 0)
        products += (tokenizer.n_dec_layers - 1) * (block(shared, 0) + paths * block(horizon, shared))
        for step in range(horizon):
            now = lookback + step
            if step and now <= context:
                products += paths * trunk(1, now - 1)
            else:
                history = min(now, context) - step
                products += trunk(history, 0) + paths * trunk(step, history)
            products += paths * (heads + 2 * width * min(now, context))
        return 2 * products

    def predict(self, bars: Bars, times: Times, options: ForecastOptions) -> Forecast:
        return self.predict_batch([bars], [times], options, Sampler(options, [options.seed]))[0]

    def predict_many(
        self, windows: Sequence[Bars], times: Sequence[Times], options: Sequence[ForecastOptions]
    ) -> list[Forecast]:
        return self.predict_batch(windows, times, options[0], Sampler(options[0], [one.seed for one in options]))

    def predict_batch(
        self, histories: Sequence[Bars], times: Sequence[Times], options: ForecastOptions, sampler: Sampler
    ) -> list[Forecast]:
        """`predict` for markets of equal look-back and horizon, together. `sampler` holds a seed for each."""
        inputs = [normalise(bars, raw=options.raw) for bars in histories]
        values = np.stack([one.values for one in inputs])
        stamps = calendar_stamps(np.concatenate([[bars.time for bars in histories], times], axis=1))
        w, threads = self.checkpoint, allowed_threads() if self.wants_all_cores else 1
        whole = Batch(
            len(inputs), options.paths, values.shape[1], len(times[0]), options.context or self.context, threads
        )

        def continued(markets: range, batch: Batch) -> Array:
            own = sampler.of_markets(markets)
            return generate(values[markets, None], stamps[markets, None], w.predictor, w.tokenizer, own, batch)

        with one_thread():
            outputs = whole.by_markets(continued)
        forecasts = []
        for bars, future, normalised, output in zip(histories, times, inputs, outputs, strict=True):
            paths = normalised.restore(output) if options.raw else repair(normalised.restore(output), bars)
            columns = COLUMNS[: paths.shape[-1]]
            forecast = Forecast.from_paths(self.name, len(bars), float(bars.close[-1]), future, columns, paths)
            forecasts.append(replace(forecast, move_noise=0.0) if sampler.is_greedy else forecast)
        return forecasts


def load_kronos(name: Name, tokenizer: Name | None = None, other_models: Sequence[str] = ()) -> Kronos:
    """Load a shipped or published name, a hub id or a folder. An unknown name's error also offers `other_models`."""
    sources = find_sources(name, tokenizer, other_models)
    folders = (source if isinstance(source, Path) else fetch(source) for source in (sources.model, sources.tokenizer))
    return Kronos(sources.name, load_checkpoint(*folders), *sources.manifest)
