"""Turn the published tensors into the weights that the layers run on.

Whatever does not depend on the input is done here, once: projections of the same input are stacked, norm gains and
constant factors are multiplied in, and a linear layer that follows an embedding becomes part of its table.

D: model width, F: feed-forward width, K: head width, V: a token's vocabulary.
"""

import math
from dataclasses import replace
from typing import Protocol

from core.arrays import Array, namespace
from core.market.hours import STAMP_FIELDS
from core.models.kronos.blas import Linear, Projection, linears
from core.models.kronos.config import FINE_HEADS, PredictorConfig, Sizes, TokenizerConfig
from core.models.kronos.layers import Block, Transformer
from core.models.kronos.predictor import Predictor
from core.models.kronos.tokenizer import Tokenizer

_ROTARY_BASE = 10_000.0
_CALENDAR_ROWS = {"minute": 60, "hour": 24, "weekday": 7, "day": 32, "month": 13}


class Tensors(Protocol):
    """A checkpoint's tensors, under their published names."""

    def __contains__(self, name: str, /) -> bool: ...

    def read(self, name: str, *shape: int) -> Array: ...


def fold_tokenizer(tensors: Tensors, config: TokenizerConfig) -> Tokenizer:
    width, bits = config.d_model, config.s1_bits + config.s2_bits
    from_bars = _linear(tensors, "embed", width, config.d_in)
    return Tokenizer(
        config=config,
        from_bars=from_bars,
        # The published code builds one block fewer than its config says, and the weights were trained so.
        encoder=_transformer(tensors, "encoder", config.n_enc_layers - 1, config, like=from_bars.weight),
        to_latent=_linear(tensors, "quant_embed", bits, width),
        from_code=_linear(tensors, "post_quant_embed", width, bits),
        decoder=_transformer(tensors, "decoder", config.n_dec_layers - 1, config, like=from_bars.weight),
        to_bars=_linear(tensors, "head", config.d_in, width),
    )


def fold_coarse_tokenizer(tensors: Tensors, whole: Tokenizer) -> Tokenizer:
    """Return the tokenizer that decodes the coarse bits alone. Only training needs it."""
    sizes = whole.config
    return replace(whole, from_code=_linear(tensors, "post_quant_embed_pre", sizes.d_model, sizes.s1_bits))


def fold_predictor(tensors: Tensors, config: PredictorConfig) -> Predictor:
    width, coarse_size, fine_size = config.d_model, 1 << config.s1_bits, 1 << config.s2_bits
    coarse = tensors.read("embedding.emb_s1.weight", coarse_size, width)
    fine = tensors.read("embedding.emb_s2.weight", fine_size, width)
    fusion = tensors.read("embedding.fusion_proj.weight", width, 2 * width).mT * math.sqrt(width)
    table = "weight" if config.learn_te else "emb.weight"
    query, key, value, mix = _projections(tensors, "dep_layer.cross_attn", width)
    head = _projection(tensors, "head.proj_s2", fine_size, width)
    fine_keys_values, fine_mix, fine_head = linears(
        _stacked(key, value), mix, Projection(head.weight * tensors.read("dep_layer.norm.weight", width), head.bias)
    )
    return Predictor(
        config=config,
        coarse_inputs=coarse @ fusion[:width] + tensors.read("embedding.fusion_proj.bias", width),
        fine_inputs=fine @ fusion[width:],
        calendar_tables=tuple(
            tensors.read(f"time_emb.{field}_embed.{table}", _CALENDAR_ROWS[field], width) for field in STAMP_FIELDS
        ),
        trunk=_transformer(tensors, "transformer", config.n_layers, config, like=coarse),
        trunk_gain=tensors.read("norm.weight", width),
        coarse_head=_linear(tensors, "head.proj_s1", coarse_size, width),
        # The query is the bare coarse embedding, without the input's factor of sqrt(D).
        fine_queries=(coarse @ query.weight.mT + query.bias) / math.sqrt(width // FINE_HEADS),
        fine_keys_values=fine_keys_values,
        fine_mix=fine_mix,
        fine_head=fine_head,
    )


def _transformer(tensors: Tensors, name: str, count: int, sizes: Sizes, like: Array) -> Transformer:
    blocks = tuple(_block(tensors, f"{name}.{index}", sizes) for index in range(count))
    pairs = sizes.d_model // sizes.n_heads // 2
    # The reference uses the frequencies in the file, rounded as they are, and computes them where there are none.
    if (stored := f"{name}.0.self_attn.rotary.inv_freq") in tensors:
        return Transformer(blocks, sizes.n_heads, tensors.read(stored, pairs))
    return Transformer(blocks, sizes.n_heads, rotary_frequencies(2 * pairs, like))


def rotary_frequencies(head_width: int, like: Array) -> Array:
    steps = namespace(like).arange(0, head_width, 2, dtype=like.dtype, device=like.device)
    return _ROTARY_BASE ** -(steps / head_width)


def _block(tensors: Tensors, name: str, sizes: Sizes) -> Block:
    width, hidden, heads = sizes.d_model, sizes.ff_dim, sizes.n_heads
    query, key, value, mix = _projections(tensors, f"{name}.self_attn", width)
    scaled_query = Projection(*(part / math.sqrt(width // heads) for part in query))
    attention = _stacked(_paired(scaled_query, heads), _paired(key, heads), value)
    gate, up = (tensors.read(f"{name}.ffn.{part}.weight", hidden, width) for part in ("w1", "w3"))
    attention_gain, gain = (tensors.read(f"{name}.{norm}.weight", width) for norm in ("norm1", "norm2"))
    return Block(
        *linears(
            Projection(attention.weight * attention_gain, attention.bias),
            mix,
            Projection(gate * (gain / 2)),
            Projection(up * gain),
            Projection(tensors.read(f"{name}.ffn.w2.weight", width, hidden)),
        )
    )


def _paired(projection: Projection, heads: int) -> Projection:
    """The rotary embedding pairs the two halves of each head. Side by side, a pair is one complex number."""
    xp, outputs = namespace(projection.bias), len(projection.bias)
    order = xp.arange(outputs, device=projection.bias.device).reshape(heads, 2, -1).mT.reshape(-1)
    return Projection(projection.weight[order], projection.bias[order])


def _projections(tensors: Tensors, name: str, width: int) -> list[Projection]:
    return [_projection(tensors, f"{name}.{part}_proj", width, width) for part in ("q", "k", "v", "out")]


def _projection(tensors: Tensors, name: str, outputs: int, inputs: int) -> Projection:
    return Projection(tensors.read(f"{name}.weight", outputs, inputs), tensors.read(f"{name}.bias", outputs))


def _linear(tensors: Tensors, name: str, outputs: int, inputs: int) -> Linear:
    return linears(_projection(tensors, name, outputs, inputs))[0]


def _stacked(*projections: Projection) -> Projection:
    return Projection(*map(namespace(projections[0].weight).concat, zip(*projections, strict=True)))
