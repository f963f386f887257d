"""The rest of the decoder: quantiles of a market's returns, or points of any series. Each gives all steps in one pass.

C: channels, W: decoder width, H: horizon, F: facts about a coming bar, Q: levels.
B: independent series, T: successive windows of a series.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from core.arrays import Array, namespace
from core.forecast import LEVELS
from core.hidformer.layers import Linear, TwoLayers, leaky_relu
from core.hidformer.network import Dropout, Network, encode, windows_of

_NORMAL_GAPS = np.diff([NormalDist().inv_cdf(level) for level in LEVELS], prepend=0.0).clip(min=0).tolist()
_MEDIAN = LEVELS.index(0.5)
_LARGEST_LOG = 5.0  # bounds each output, so that no input can overflow
_DRIFT = 0.1  # slows the median's learning: nearly all of its gradient is noise
_CORRECTION = 0.1  # lets the linear path learn first: on a short series the towers soon learn its noise
_LEAST_DEVIATION = 1e-3  # of the rows, in a series that is standardised as a whole


@dataclass(frozen=True)
class QuantileModel:
    network: Network
    context: Linear  # W -> W
    coming: Linear  # F -> W
    output: TwoLayers  # W -> W -> a step's spread, the median, and the Q - 1 gaps between the levels


@dataclass(frozen=True)
class PointModel:
    network: Network
    output: Linear  # W -> H
    linear_path: Linear  # reach -> H


def quantiles(rows: Array, coming: Array, w: QuantileModel, dropout: Dropout | None = None) -> Array:
    """Forecast the summed returns after the last T windows. rows: [B, reach, C], coming: [B, T, H, F] -> [B, T, H, Q].

    Variances add up along the horizon and the gaps are positive, so the quantiles cannot cross. No step depends on
    a later one.
    """
    xp = namespace(rows)
    encoded = _encode_afresh(rows, w.network, dropout)
    steps = leaky_relu(w.context(encoded[:, -coming.shape[1] :, None]) + w.coming(coming))  # [B, T, H, W]
    output = _LARGEST_LOG * xp.tanh(w.output.with_leaky_relu(steps) / _LARGEST_LOG)
    spread = xp.sqrt(xp.cumulative_sum(xp.exp(2 * output[..., :1]), axis=-2))
    gaps = xp.exp(output[..., 1:]) * xp.asarray(_NORMAL_GAPS, dtype=rows.dtype, device=rows.device)  # the first is 0
    shape = xp.cumulative_sum(gaps, axis=-1)
    return spread * (shape - shape[..., _MEDIAN, None] + _DRIFT * output[..., 1:2])


def points(rows: Array, w: PointModel, dropout: Dropout | None = None) -> Array:
    """Forecast one channel of each series: a linear map of its rows, which the towers correct. [B, reach] -> [B, H]."""
    mean = rows.mean(axis=-1, keepdims=True)
    deviation = (((rows - mean) ** 2).mean(axis=-1, keepdims=True) + _LEAST_DEVIATION**2) ** 0.5
    normalised = (rows - mean) / deviation
    change = w.linear_path(normalised)
    if w.network.time or w.network.frequency:
        change = change + _CORRECTION * w.output(_encode_afresh(normalised[..., None], w.network, dropout)[:, -1])
    return mean + deviation * change


def _encode_afresh(rows: Array, w: Network, dropout: Dropout | None) -> Array:
    """[B, reach, C] -> [B, T, W]."""
    return encode(windows_of(rows, w.sizes), w, w.empty_history(len(rows)), dropout)[0]
