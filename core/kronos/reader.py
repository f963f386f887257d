"""The predictor with its caches. B: markets, P: paths, T: bars, D: model width."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.arrays import Array
from core.kronos.cache import Cache, Heads, read_history
from core.kronos.config import FINE_HEADS
from core.kronos.predictor import Predictor, fine_logits, fine_memory, fine_queries, hidden_states
from core.kronos.sampling import Sampler
from core.kronos.tokenizer import Tokens


@dataclass
class Reader:
    """The predictor, part of the way through a window."""

    w: Predictor
    caches: Sequence[Cache]  # of the trunk's blocks, and last of the fine-token layer
    latest: Array  # [B, P, 1, D], the hidden state of each path's last bar

    @classmethod
    def of_history(cls, tokens: Tokens, calendar: Array, w: Predictor, threads: int) -> "Reader":
        """tokens: [B, 1, T], calendar: [B, 1, T, D]."""

        def read(span: slice, caches: Sequence[Cache]) -> Array:
            return _read(tokens.between(span.start, span.stop), calendar[:, :, span], w, caches)

        layers = [*w.trunk.layers, Heads(FINE_HEADS, w.config.d_model // FINE_HEADS)]
        last_of_each_span, caches = read_history(read, layers, len(calendar), calendar.shape[2], threads)
        return cls(w, caches, last_of_each_span[:, :, -1:])

    def branch(self, paths: int, room: int) -> "Reader":
        return Reader(self.w, [cache.branch(paths, room) for cache in self.caches], self.latest.repeat(paths, axis=1))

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
