"""Autoregressive generation: tokenize a history, sample the tokens that follow it, and decode them to bars.

B: markets, P: paths, L: look-back, H: horizon, T: bars, C: the six columns of a bar, D: model width.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from core.arrays import Array
from core.models.kronos.attention import Heads, KVCache
from core.models.kronos.config import FINE_HEADS
from core.models.kronos.parallel import Batch, prefill
from core.models.kronos.predictor import (
    Predictor,
    embed_calendar,
    fine_keys_values,
    fine_logits,
    fine_queries,
    hidden_states,
)
from core.models.kronos.sampling import Sampler
from core.models.kronos.tokenizer import Tokenizer, Tokens, code_of, decode, encode, quantise
from core.models.threads import in_background


@dataclass
class DecoderState:
    """The predictor, part of the way through a window."""

    w: Predictor
    caches: Sequence[KVCache]  # of the trunk's blocks, and last of the fine-token layer
    latest: Array = None  # [B, P, 1, D], the hidden state of each path's last bar

    @classmethod
    def of_history(cls, tokens: Tokens, calendar: Array, w: Predictor, threads: int) -> "DecoderState":
        """tokens: [B, 1, T], calendar: [B, 1, T, D]."""

        def read(span: slice, caches: Sequence[KVCache]) -> Array:
            return cls(w, caches).read(tokens.between(span.start, span.stop), calendar[:, :, span])

        layers = [*w.trunk.layers, Heads(FINE_HEADS, w.config.d_model // FINE_HEADS)]
        last_of_each_span, caches = prefill(read, layers, len(calendar), calendar.shape[2], threads)
        return cls(w, caches, last_of_each_span[:, :, -1:])

    def branch(self, paths: int, room: int) -> "DecoderState":
        caches = [cache.branch(paths, room) for cache in self.caches]
        return DecoderState(self.w, caches, self.latest.repeat(paths, axis=1))

    def read(self, tokens: Tokens, calendar: Array) -> Array:
        """Add the tokens to the KV caches, and return the last one's hidden state."""
        hidden = hidden_states(tokens, calendar, self.w, self.caches[:-1])
        self.caches[-1].append(fine_keys_values(hidden, self.w))
        self.latest = hidden[:, :, -1:]
        return self.latest

    def draw(self, step: int, paths: range, sampler: Sampler) -> tuple[Array, Array]:
        """Return the next bar's coarse token, and the fine token given that one. [B, P] each."""
        coarse = sampler.choose(self.w.coarse_head(self.latest)[:, :, 0], 2 * step, paths)
        attended = self.caches[-1].attend(fine_queries(coarse[..., None], self.w))
        return coarse, sampler.choose(fine_logits(self.latest, attended, self.w)[:, :, 0], 2 * step + 1, paths)


def generate(bars: Array, stamps: Array, w: Predictor, tokenizer: Tokenizer, sampler: Sampler, batch: Batch) -> Array:
    """Continue normalised bars. bars: [B, 1, L, C], stamps: [B, 1, L + H, 5] -> [B, P, H, C]."""
    if sampler.is_greedy and batch.paths > 1:
        return generate(bars, stamps, w, tokenizer, sampler, replace(batch, paths=1)).repeat(batch.paths, axis=1)
    history, calendar = _tokenize(bars, tokenizer, batch), embed_calendar(stamps, w)

    def window_at(step: int) -> DecoderState:
        start = max(0, batch.lookback + step - batch.context)
        return DecoderState.of_history(history.between(start), calendar[:, :, start : batch.lookback], w, batch.threads)

    first = window_at(0)
    # The steps of a few paths leave a core idle.
    decoder = in_background(lambda: _prefill_decoder(history, tokenizer, batch), batch.threads)
    future = batch.sample_paths(lambda paths: _sample(paths, first, window_at, calendar, sampler, batch), w.config)
    caches = decoder()
    return batch.decode_paths(lambda paths: _detokenize(future[:, paths], tokenizer, caches), tokenizer.config)


def _tokenize(bars: Array, w: Tokenizer, batch: Batch) -> Tokens:
    """[B, 1, L, C] -> [B, 1, L]."""

    def read(span: slice, caches: Sequence[KVCache]) -> Array:
        return encode(bars[:, :, span], w, caches)

    return quantise(prefill(read, w.encoder.layers, batch.markets, batch.lookback, batch.threads)[0], w.config)


def _sample(
    paths: range,
    first: DecoderState,
    window_at: Callable[[int], DecoderState],
    calendar: Array,
    sampler: Sampler,
    batch: Batch,
) -> Array:
    """Return each step's coarse and fine token. calendar: [B, 1, L + H, D] -> [B, P, H, 2]."""
    future = np.empty((batch.markets, len(paths), batch.horizon, 2), dtype=np.int64)
    drawn, sampler = Tokens(future[..., 0], future[..., 1]), sampler.of_markets(range(batch.markets))
    state = first.branch(len(paths), room=batch.horizon - 1)
    for step in range(batch.horizon):
        now = batch.lookback + step
        if step and now <= batch.context:
            state.read(drawn.between(step - 1, step), calendar[:, :, now - 1 : now])
        elif step:
            # The oldest bar has left the window, and every cached state had seen it. The paths still share
            # what remains of the history, so that part is read again only once.
            state = window_at(step).branch(len(paths), room=step)
            state.read(drawn.between(0, step), calendar[:, :, batch.lookback : now])
        drawn.coarse[..., step], drawn.fine[..., step] = state.draw(step, paths, sampler)
    return future


def _prefill_decoder(history: Tokens, w: Tokenizer, batch: Batch) -> Sequence[KVCache]:
    """The reference decodes the last `context` bars. Return the decoder's KV caches after those of the history."""
    shared = min(batch.lookback, batch.context - batch.horizon)
    code = code_of(history.between(batch.lookback - shared), w.config)
    return prefill(lambda span, caches: decode(code[:, :, span], w, caches), w.decoder.layers, batch.markets, shared)[1]


def _detokenize(future: Array, w: Tokenizer, caches: Sequence[KVCache]) -> Array:
    """[B, P, H, 2] -> [B, P, H, C]."""
    branches = [cache.branch(*future.shape[1:3]) for cache in caches]
    return decode(code_of(Tokens(future[..., 0], future[..., 1]), w.config), w, branches)
