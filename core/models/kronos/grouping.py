"""How markets and paths are divided, to bound memory and to keep the threads busy. No division changes a draw."""

from typing import NamedTuple

from core.models.kronos.attention import QUERY_BLOCK
from core.models.kronos.blas import multiplies_in_place
from core.models.kronos.config import FINE_HEADS, PredictorConfig, Sizes
from core.models.threads import shares

# Each step of a group streams all the weights, so groups should be large. Beyond these sizes their own arrays no
# longer stay in the processor's cache.
_PATHS_AT_ONCE = 128
_BARS_AT_ONCE = 512
_SAMPLING_FLOATS = 32 << 20  # for each market
_DECODING_FLOATS = 1 << 20
# Multiplications in a layer. With less to do, a thread mostly waits for Python's lock.
_WORK_FOR_A_THREAD = 28 << 20
_COST_OF_REPACKING = 5  # for a few tokens, in times the work


class Groups(NamedTuple):
    members: list[range]
    at_once: int  # threads


def of_markets(markets: int, lookback: int, paths: int, threads: int) -> Groups:
    at_once = min(threads, markets)
    return Groups(shares(markets, min(_PATHS_AT_ONCE // paths, _BARS_AT_ONCE // lookback), at_once), at_once)


def to_sample(
    config: PredictorConfig, markets: int, paths: int, lookback: int, horizon: int, context: int, threads: int
) -> Groups:
    slides = lookback + horizon - 1 > context
    # A sliding window's threads are busy with the history, which each group would otherwise read for itself.
    at_once = 1 if slides else _threads_worth(threads, markets * paths, config)
    cached = 2 * (config.n_layers + 1) * config.d_model * horizon
    logits = 6 << max(config.s1_bits, config.s2_bits)
    floats = cached + logits + _floats_to_read(config, horizon if slides else 1, min(lookback + horizon, context))
    return Groups(shares(paths, _SAMPLING_FLOATS // floats // at_once, at_once), at_once)


def to_decode(sizes: Sizes, markets: int, paths: int, horizon: int, window: int, threads: int) -> Groups:
    at_once = _threads_worth(threads, markets * paths * horizon, sizes)
    return Groups(shares(paths, _DECODING_FLOATS // _floats_to_read(sizes, horizon, window), at_once), at_once)


def _threads_worth(threads: int, tokens: int, sizes: Sizes) -> int:
    work = tokens * sizes.block_weights * (1 if multiplies_in_place() else _COST_OF_REPACKING)
    return max(1, min(threads, work // _WORK_FOR_A_THREAD))


def _floats_to_read(sizes: Sizes, count: int, window: int) -> int:
    """Estimate the temporary arrays for `count` tokens of one path."""
    scores = 3 * max(sizes.n_heads, FINE_HEADS) * min(count, QUERY_BLOCK) * window
    return scores + count * (12 * sizes.d_model + 3 * sizes.ff_dim)
