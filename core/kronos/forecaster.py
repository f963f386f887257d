"""Kronos as a `Forecaster`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from core.arrays import Times
from core.bars import Bars
from core.errors import BarcastError
from core.forecast import Forecast
from core.forecaster import Forecaster
from core.kronos.checkpoint import Checkpoint, load_checkpoint
from core.kronos.generation import Generation
from core.kronos.hub import fetch
from core.kronos.prices import COLUMNS, normalise, repair
from core.kronos.sampling import Sampler
from core.kronos.sources import Name, find_sources
from core.options import ForecastOptions, Window, paper_window
from core.servertime import ServerTime
from core.stamps import calendar_stamps
from core.threads import allowed_threads, one_thread
from core.timeframes import Timeframe

_LONGEST_LOOKBACK = 8_192  # the tokenizer attends over all of it, in quadratic time
_WIDE = 256  # Kronos-mini's width
_MOST_SAMPLED_BARS = 1_000_000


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
        from core.speed.work import work_of  # which imports this module

        return work_of(self, self.window(timeframe, options), options).flops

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
        all_times = np.concatenate([[bars.time for bars in histories], times], axis=1)
        w, threads = self.checkpoint, allowed_threads() if self.wants_all_cores else 1
        generate = Generation(w.predictor, w.tokenizer, options.context or self.context, options.paths)
        with one_thread():
            outputs = generate(np.stack([one.values for one in inputs]), calendar_stamps(all_times), sampler, threads)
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
