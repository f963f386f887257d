"""Sample the bars that follow a history.

B: markets, P: paths, L: look-back, H: horizon, C: the six columns of a bar, D: model width.

The predictor with its caches. B: markets, P: paths, T: bars, D: model width.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from core.arrays import Array
from core.models.kronos import grouping
from core.models.kronos.config import FINE_HEADS
from core.models.kronos.kv_cache import Cache, Heads, read_history
from core.models.kronos.predictor import (
    Predictor,
    embed_calendar,
    fine_logits,
    fine_memory,
    fine_queries,
    hidden_states,
)
from core.models.kronos.sampling import Sampler
from core.models.kronos.tokenizer import Tokenizer, Tokens, code_of, decode, encode, quantise
from core.models.threads import in_background, in_threads


@dataclass
class DecoderState:
    """The predictor, part of the way through a window."""

    w: Predictor
    caches: Sequence[Cache]  # of the trunk's blocks, and last of the fine-token layer
    latest: Array  # [B, P, 1, D], the hidden state of each path's last bar

    @classmethod
    def of_history(cls, tokens: Tokens, calendar: Array, w: Predictor, threads: int) -> "DecoderState":
        """tokens: [B, 1, T], calendar: [B, 1, T, D]."""

        def read(span: slice, caches: Sequence[Cache]) -> Array:
            return _read(tokens.between(span.start, span.stop), calendar[:, :, span], w, caches)

        layers = [*w.trunk.layers, Heads(FINE_HEADS, w.config.d_model // FINE_HEADS)]
        last_of_each_span, caches = read_history(read, layers, len(calendar), calendar.shape[2], threads)
        return cls(w, caches, last_of_each_span[:, :, -1:])

    def branch(self, paths: int, room: int) -> "DecoderState":
        return DecoderState(
            self.w, [cache.branch(paths, room) for cache in self.caches], self.latest.repeat(paths, axis=1)
        )

    def read(self, tokens: Tokens, calendar: Array) -> None:
        self.latest = _read(tokens, calendar, self.w, self.caches)

    def draw(self, step: int, paths: range, sampler: Sampler) -> tuple[Array, Array]:
        """Return the next bar's coarse and fine tokens. [B, P] each."""
        coarse = sampler.choose(self.w.coarse_head(self.latest)[:, :, 0], 2 * step, paths)
        attended = self.caches[-1].attend(fine_queries(coarse[..., None], self.w))
        return coarse, sampler.choose(fine_logits(self.latest, attended, self.w)[:, :, 0], 2 * step + 1, paths)


def _read(tokens: Tokens, calendar: Array, w: Predictor, caches: Sequence[Cache]) -> Array:
    """Add the tokens to the caches, and return the last one's hidden state. [B, P, 1, D]."""
    hidden = hidden_states(tokens, calendar, w, caches[:-1])
    caches[-1].append(fine_memory(hidden, w))
    return hidden[:, :, -1:]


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

        def read_window(step: int) -> DecoderState:
            start = max(0, lookback + step - self.context)
            return DecoderState.of_history(
                history.between(start), calendar[:, :, start:lookback], self.predictor, threads
            )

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
    first: DecoderState,
    read_window: Callable[[int], DecoderState],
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
