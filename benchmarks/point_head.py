"""Hidformer's towers under a head that forecasts points of any series. B: series, H: horizon, W: decoder width."""

from dataclasses import dataclass

from core.arrays import Array
from core.models.hidformer.layers import Linear
from core.models.hidformer.network import Dropout, Network, encode_afresh
from core.models.hidformer.weights import Builder

_CORRECTION = 0.1  # lets the linear path learn first: on a short series the towers soon learn its noise
_LEAST_DEVIATION = 1e-3  # of the rows, in a series that is standardised as a whole


@dataclass(frozen=True)
class PointModel:
    network: Network
    output: Linear  # W -> H
    linear_path: Linear  # reach -> H


def point_model(builder: Builder) -> PointModel:
    """Its last layers start at zero."""
    sizes = builder.sizes
    return PointModel(
        builder.network(1),
        builder.linear("head.output", sizes.decoder_width, sizes.horizon, gain=0),
        builder.linear("head.linear_path", sizes.reach, sizes.horizon, gain=0),
    )


def points(rows: Array, w: PointModel, dropout: Dropout | None = None) -> Array:
    """Forecast one channel of each series: a linear map of its rows, which the towers correct. [B, reach] -> [B, H]."""
    mean = rows.mean(axis=-1, keepdims=True)
    deviation = (((rows - mean) ** 2).mean(axis=-1, keepdims=True) + _LEAST_DEVIATION**2) ** 0.5
    normalised = (rows - mean) / deviation
    change = w.linear_path(normalised)
    if w.network.time or w.network.frequency:
        change = change + _CORRECTION * w.output(encode_afresh(normalised[..., None], w.network, dropout)[:, -1])
    return mean + deviation * change
