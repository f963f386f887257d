"""Sample the bars that follow a history.

B: markets, P: paths, L: look-back, H: horizon, C: the six columns of a bar, D: model width.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from core.arrays import Array
from core.kronos import grouping
from core.kronos.cache import Cache, read_history
from core.kronos.predictor import Predictor, embed_calendar
from core.kronos.reader import Reader
from core.kronos.sampling import Sampler
from core.kronos.tokenizer import Tokenizer, Tokens, code_of, decode, encode, quantise
from core.threads import in_background, in_threads


@dataclass(frozen=True)
class Generation:
    predictor: Predictor
    tokenizer: Tokenizer
    context: int
    paths: int

    def __call__(self, bars: Array, stamps: Array, sampler: Sampler, threads: int) -> Array:
        """Continue normalised bars. bars: [B, L, C], stamps: [B, L + H, 5] -> [B, P, H, C]."""
        groups = grouping.of_markets(len(bars), bars.shape[1], self.paths, threads)
        # Threads that have markets of their own never wait for each other. A lone market is shared among them.
        within = threads if groups.at_once == 1 else 1

        def continued(markets: range) -> Array:
            return self._continue(bars[markets, None], stamps[markets, None], sampler.of_markets(markets), within)

        paths = np.concatenate(in_threads(continued, *groups))
        return paths.repeat(self.paths, axis=1) if sampler.is_greedy else paths

    def _continue(self, bars: Array, stamps: Array, sampler: Sampler, threads: int) -> Array:
        markets, _, lookback, _ = bars.shape
        horizon, w = stamps.shape[2] - lookback, self.tokenizer
        latent, _ = read_history(
            lambda span, caches: encode(bars[:, :, span], w, caches), w.encoder.layers, markets, lookback, threads
        )
        history, calendar = quantise(latent, w.config), embed_calendar(stamps, self.predictor)

        def read_window(step: int) -> Reader:
            start = max(0, lookback + step - self.context)
            return Reader.of_history(history.between(start), calendar[:, :, start:lookback], self.predictor, threads)

        first = read_window(0)
        # The steps of a few paths leave a core idle.
        decoder = in_background(partial(_decoder_after, history, horizon, w, self.context), threads)
        future = Tokens(*np.empty((2, markets, 1 if sampler.is_greedy else self.paths, horizon), dtype=np.int64))

        def sample(paths: range) -> None:
            own = sampler.of_markets(range(markets))
            _sample(future.of_paths(paths), paths, first, read_window, calendar, self.context, own)

        paths = future.coarse.shape[1]
        groups = grouping.to_sample(self.predictor.config, markets, paths, lookback, horizon, self.context, threads)
        in_threads(sample, *groups)
        return _decode(future, decoder(), w, min(lookback + horizon, self.context), threads)


def _sample(
    drawn: Tokens,
    paths: range,
    first: Reader,
    read_window: Callable[[int], Reader],
    calendar: Array,
    context: int,
    sampler: Sampler,
) -> None:
    """Fill `drawn`, [B, P, H]. calendar: [B, 1, L + H, D]."""
    horizon = drawn.coarse.shape[-1]
    lookback = calendar.shape[2] - horizon
    reader = first.branch(len(paths), room=horizon - 1)
    for step in range(horizon):
        now = lookback + step
        if step and now <= context:
            reader.read(drawn.between(step - 1, step), calendar[:, :, now - 1 : now])
        elif step:
            # The oldest bar has left the window, and every cached state had seen it. The paths still share
            # what remains of the history, so that part is read again only once.
            reader = read_window(step).branch(len(paths), room=step)
            reader.read(drawn.between(0, step), calendar[:, :, lookback:now])
        drawn.coarse[..., step], drawn.fine[..., step] = reader.draw(step, paths, sampler)


def _decoder_after(history: Tokens, horizon: int, w: Tokenizer, context: int) -> Sequence[Cache]:
    """The reference decodes the last `context` bars. Return the decoder's caches after those of the history."""
    markets, _, lookback = history.coarse.shape
    shared = min(lookback, context - horizon)
    code = code_of(history.between(lookback - shared), w.config)
    return read_history(lambda span, caches: decode(code[:, :, span], w, caches), w.decoder.layers, markets, shared)[1]


def _decode(future: Tokens, caches: Sequence[Cache], w: Tokenizer, window: int, threads: int) -> Array:
    """[B, P, H] -> [B, P, H, C]."""
    markets, paths, horizon = future.coarse.shape

    def decoded(group: range) -> Array:
        branches = [cache.branch(len(group), horizon) for cache in caches]
        return decode(code_of(future.of_paths(group), w.config), w, branches)

    groups = grouping.to_decode(w.config, markets, paths, horizon, window, threads)
    return np.concatenate(in_threads(decoded, *groups), axis=1)
