"""The losses of the tokenizer and of the predictor.

B: windows, T: bars, H: those after the look-back, C: the six columns of a bar, Z: bits of both tokens together.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from core.arrays import Array
from core.bars import PRICES
from core.kronos.config import PredictorConfig, TokenizerConfig
from core.kronos.folding import fold_coarse_tokenizer, fold_predictor, fold_tokenizer
from core.kronos.predictor import Predictor, forced_logits
from core.kronos.prices import CLIP
from core.kronos.stored import Stored
from core.kronos.tokenizer import Tokenizer, decode, encode, quantise
from core.training.kronos.windows import Batch, Windows
from core.training.loop import device
from core.training.task import Parameters

_CLOSE = PRICES.index("close")
# Prices count in the look-back's mean moves, and volume and amount in its deviations.
_COLUMN_WEIGHTS = (0.15, 0.15, 0.15, 0.45, 0.05, 0.05)
_SMALLEST_MOVE = 0.03  # deviations
_COARSE_WEIGHT = 0.1

_LEVEL_BITS = 7
_LEVEL_WEIGHT = 0.5
_LEVEL_SCALE = 1.8  # deviations; at this distance from the mean, levels are twice as far apart
_ENTROPY_WEIGHT = 0.03
_ENTROPY_BITS = 11  # in a group, all of whose codes are listed
_ENTROPY_SHARPNESS = 8.0


class TokenizerTask:
    """Reconstruct bars from both tokens, and roughly from the coarse one alone.

    The published loss is the squared error in deviations, which spends most bits on volume. A bar's move is a small
    part of a deviation, so here prices are measured against the move.
    """

    def __init__(self, config: TokenizerConfig, stored: Stored, windows: Windows, *, from_scratch: bool) -> None:
        self._config, self._windows, self._from_scratch = config, windows, from_scratch
        self._constants = _Tensors.of(stored.constants)
        self._column_weights = torch.tensor(_COLUMN_WEIGHTS, device=device())

    def loss(self, parameters: Parameters, rng: np.random.Generator) -> Tensor:
        batch, tensors = self._windows.sample(rng), _Tensors({**self._constants, **parameters})
        whole = fold_tokenizer(tensors, self._config)
        latent = encode(batch.bars, whole)
        code, levels = _code(latent), min(_LEVEL_BITS, self._config.s1_bits)
        if self._from_scratch:  # the level bits answer to `_level_loss` alone
            code = torch.cat([code[..., :levels].detach(), code[..., levels:]], dim=-1)
        coarse = self._error(batch, code[..., : self._config.s1_bits], fold_coarse_tokenizer(tensors, whole))
        loss = self._error(batch, code, whole) + _COARSE_WEIGHT * coarse
        if self._from_scratch:  # a trained tokenizer's bits already have their meanings
            scored, closes = latent[:, :, batch.lookback :], batch.bars[:, :, batch.lookback :, _CLOSE]
            loss = loss + _LEVEL_WEIGHT * _level_loss(scored[..., :levels] * math.sqrt(scored.shape[-1]), closes)
            for group in torch.split(scored[..., levels:], _ENTROPY_BITS, dim=-1):
                loss = loss + _ENTROPY_WEIGHT * _entropy_loss(group)
        return loss

    def validate(self, parameters: Parameters) -> float:
        whole = fold_tokenizer(_Tensors({**self._constants, **parameters}), self._config)
        return _mean_over(self._windows, lambda batch: self._error(batch, _code(encode(batch.bars, whole)), whole))

    def _error(self, batch: Batch, code: Tensor, w: Tokenizer) -> Tensor:
        bars, lookback = batch.bars, batch.lookback
        move = bars[:, :, :lookback, _CLOSE].diff().abs().mean(dim=-1).clamp(min=_SMALLEST_MOVE)  # [B, 1]
        errors: Tensor = (decode(code, w) - bars)[:, :, lookback:].abs().mean(dim=2) * self._column_weights  # [B, 1, C]
        return (errors[..., : len(PRICES)].sum(dim=-1) / move + errors[..., len(PRICES) :].sum(dim=-1)).mean()


def _code(latent: Tensor) -> Tensor:
    """Round to a corner, and let the gradient pass straight through. [..., Z]."""
    corner = torch.where(latent > 0, 1.0, -1.0) * float(latent.shape[-1] ** -0.5)
    return latent + (corner - latent).detach()


def _level_loss(latent: Tensor, closes: Tensor) -> Tensor:
    """Lead these bits towards a Gray code of the close, whose bit j is the sign of a cosine of 2**j half turns.

    Left alone, each bit becomes one threshold, and Z bits tell only about Z levels apart. A Gray code tells 2**Z, and
    a bit that errs at a boundary costs one level. latent: [..., bits], scaled so that a corner is ±1.
    """
    level = 0.5 + torch.atan(closes / _LEVEL_SCALE) / (2 * math.atan(CLIP / _LEVEL_SCALE))  # from 0 to 1
    waves = torch.cos(math.pi * level[..., None] * 2 ** torch.arange(latent.shape[-1], device=latent.device))
    return (latent - waves).square().sum(dim=-1).mean()


def _entropy_loss(latent: Tensor) -> Tensor:
    """Make each bar sure of its code, and the batch use all codes. latent: [..., bits]."""
    bits = torch.arange(latent.shape[-1], device=latent.device)
    corners = (torch.arange(1 << len(bits), device=latent.device) >> bits[:, None] & 1) * 2.0 - 1
    log_odds = torch.log_softmax(_ENTROPY_SHARPNESS * latent.flatten(end_dim=-2) @ corners, dim=-1)
    odds = log_odds.exp()
    usage = odds.mean(dim=0) + 1e-9
    return (usage * usage.log()).sum() - (odds * log_odds).sum(dim=-1).mean()


class PredictorTask:
    """Give the odds of each next bar's tokens. The score is the mean of the two tokens' losses, in nats."""

    def __init__(
        self,
        config: PredictorConfig,
        stored: Stored,
        tokenizer_config: TokenizerConfig,
        tokenizer: Stored,
        windows: Windows,
    ) -> None:
        self._config, self._windows = config, windows
        self._constants = _Tensors.of(stored.constants)
        self._tokenizer = fold_tokenizer(_Tensors.of({**tokenizer.weights, **tokenizer.constants}), tokenizer_config)

    def loss(self, parameters: Parameters, rng: np.random.Generator) -> Tensor:
        return self._token_loss(self._windows.sample(rng), self._fold(parameters))

    def validate(self, parameters: Parameters) -> float:
        predictor = self._fold(parameters)
        return _mean_over(self._windows, lambda batch: self._token_loss(batch, predictor))

    def _fold(self, parameters: Parameters) -> Predictor:
        return fold_predictor(_Tensors({**self._constants, **parameters}), self._config)

    def _token_loss(self, batch: Batch, w: Predictor) -> Tensor:
        tokens = quantise(encode(batch.bars, self._tokenizer), self._tokenizer.config)
        coarse, fine = (
            functional.cross_entropy(logits.flatten(end_dim=-2), target.reshape(-1))
            for logits, target in zip(
                forced_logits(tokens, batch.stamps, batch.lookback, w), tokens.between(batch.lookback), strict=True
            )
        )
        return (coarse + fine) / 2


def _mean_over(windows: Windows, score: Callable[[Batch], Tensor]) -> float:
    sizes = [len(batch.bars) for batch in windows.validation]
    return float(np.average([float(score(batch)) for batch in windows.validation], weights=sizes))


class _Tensors(dict[str, Tensor]):
    """Torch's tensors, as folding reads them."""

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> "_Tensors":
        return cls({name: torch.tensor(array, dtype=torch.float32, device=device()) for name, array in arrays.items()})

    def read(self, name: str, *shape: int) -> Array:
        return self[name]
