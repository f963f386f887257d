"""The least that a Kronos forecast must compute and read, counting its matrix products alone."""

from typing import NamedTuple

from core.kronos import Kronos
from core.kronos.config import Sizes
from core.options import ForecastOptions, Window
from core.speed.machine import Machine

_BYTES = 4


class Work(NamedTuple):
    flops: float
    weight_bytes: float  # each weight once for each pass that needs it

    def matrix_share(self, seconds: float, machine: Machine) -> float:
        return self.flops / seconds / (machine.matrix_gflops * 1e9)

    def memory_share(self, seconds: float, machine: Machine) -> float:
        return self.weight_bytes / seconds / (machine.memory_gb_per_second * 1e9)


def work_of(model: Kronos, window: Window, options: ForecastOptions, markets: int = 1) -> Work:
    """Count what an exact cache leaves: the history once for all paths, and again at each step that slides."""
    lookback, horizon = window
    sizes, tokenizer = model.checkpoint.predictor.config, model.checkpoint.tokenizer.config
    context, paths, width = options.context or model.context, options.paths, sizes.d_model
    trunk = sizes.n_layers * sizes.block_weights + 2 * width**2  # with the fine token's keys and values
    heads = width * (width + (1 << sizes.s1_bits) + (1 << sizes.s2_bits))
    encoder, decoder = tokenizer.n_enc_layers - 1, tokenizer.n_dec_layers - 1

    def through_trunk(count: int, after: int) -> float:
        return count * trunk + sizes.n_layers * _attention(sizes, count, after)

    def through_tokenizer(count: int, after: int) -> float:
        return count * tokenizer.block_weights + _attention(tokenizer, count, after)

    shared = min(lookback, context - horizon)
    products = encoder * through_tokenizer(lookback, 0)
    products += decoder * (through_tokenizer(shared, 0) + paths * through_tokenizer(horizon, shared))
    for step in range(horizon):
        now = lookback + step
        if step and now <= context:
            products += paths * through_trunk(1, now - 1)
        else:
            history = min(now, context) - step
            products += through_trunk(history, 0) + paths * through_trunk(step, history)
        products += paths * (heads + 2 * width * min(now, context))
    streamed = horizon * (trunk + heads) + (encoder + decoder) * tokenizer.block_weights
    return Work(2 * products * markets, _BYTES * streamed)


def _attention(sizes: Sizes, count: int, after: int) -> float:
    """The multiplications for `count` tokens that follow `after` others. Masked scores do not count."""
    return 2 * sizes.d_model * count * (after + (count + 1) / 2)
