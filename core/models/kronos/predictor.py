"""The model that gives the odds of the next bar's coarse token, and then of its fine token.

B: markets, P: paths, T: bars, L: look-back, H: horizon, D: model width, V: a token's vocabulary.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from core.arrays import Array
from core.models.kronos.attention import KeysValues, KVCache, causal_attention
from core.models.kronos.blas import Linear, rows
from core.models.kronos.config import FINE_HEADS, PredictorConfig
from core.models.kronos.layers import Transformer, join_heads, rms_norm, split_heads, transform
from core.models.kronos.tokenizer import Tokens


@dataclass(frozen=True)
class Predictor:
    config: PredictorConfig
    coarse_inputs: Array  # [V, D], the embeddings after their fusion layer
    fine_inputs: Array  # [V, D]
    calendar_tables: tuple[Array, ...]  # [values, D] for each of the stamp's fields
    trunk: Transformer
    trunk_gain: Array  # [D]
    coarse_head: Linear
    fine_queries: Array  # [V, D], for each coarse token
    fine_keys_values: Linear
    fine_mix: Linear
    fine_head: Linear


def embed_calendar(stamps: Array, w: Predictor) -> Array:
    """[..., 5] -> [..., D]."""
    return sum(rows(table, stamps[..., field]) for field, table in enumerate(w.calendar_tables))


def hidden_states(tokens: Tokens, calendar: Array, w: Predictor, caches: Sequence[KVCache] = ()) -> Array:
    """Run the trunk. tokens: [B, P, T], calendar: [B, 1, T, D] -> [B, P, T, D]."""
    x = rows(w.coarse_inputs, tokens.coarse) + rows(w.fine_inputs, tokens.fine) + calendar
    return rms_norm(transform(x, w.trunk, caches)) * w.trunk_gain


def fine_keys_values(hidden: Array, w: Predictor) -> KeysValues:
    """Return what the fine-token layer attends to.

    Nothing here is rotated. The reference turns keys by the angles of its query's positions, and when it
    forecasts it has one query, at position 0.
    """
    both = split_heads(w.fine_keys_values(hidden), 2 * FINE_HEADS)
    return KeysValues(both[:FINE_HEADS], both[FINE_HEADS:])


def fine_queries(coarse: Array, w: Predictor) -> Array:
    """[B, P, T] -> [FINE_HEADS, B, P, T, D / FINE_HEADS]."""
    return split_heads(rows(w.fine_queries, coarse), FINE_HEADS)


def fine_logits(hidden: Array, attended: Array, w: Predictor) -> Array:
    """Combine the hidden states with what their `fine_queries` found. -> [B, P, T, V]."""
    return w.fine_head(rms_norm(hidden + w.fine_mix(join_heads(attended))))


def forced_logits(tokens: Tokens, stamps: Array, lookback: int, w: Predictor) -> tuple[Array, Array]:
    """Return the logits that forecasting would give for each bar after the look-back, had it drawn `tokens`.

    tokens: [B, 1, L + H], stamps: [B, 1, L + H, 5] -> coarse and fine, [B, 1, H, V] each.
    """
    hidden = hidden_states(tokens.between(0, -1), embed_calendar(stamps[:, :, :-1], w), w)
    latest = hidden[:, :, lookback - 1 :]
    attended = causal_attention(fine_queries(tokens.coarse[..., lookback:], w), fine_keys_values(hidden, w))
    return w.coarse_head(latest), fine_logits(latest, attended, w)
