"""Against the PyTorch reference itself."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from core import load_model
from core.models.kronos import attention, folding, generation, layers, sampling, verification
from core.models.kronos.config import PredictorConfig, read_config
from core.models.kronos.predictor import embed_calendar, fine_keys_values, fine_logits, fine_queries, hidden_states
from core.models.kronos.tokenizer import Tokens
from core.models.kronos.verification import Reference, frames, verify
from tests.checkpoints import PUBLISHED_SIZES, write_random_checkpoint
from tests.synthetic import random_bars, weekday_times

torch = pytest.importorskip("torch", reason="needs the reference extra")
pytest.importorskip("sktime", reason="needs the reference extra")

pytestmark = pytest.mark.filterwarnings("ignore:Series.dt.weekday is deprecated")  # inside the reference


def failures(model, bars=None):
    comparisons = list(verify(model, bars))
    assert {comparison.case for comparison in comparisons} == {"growing", "sliding", "overfull"}
    return [comparison for comparison in comparisons if not comparison.passed]


def edit_weights(folder, edit):
    tensors = load_file(folder / "model.safetensors")
    edit(tensors)
    save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize("size", PUBLISHED_SIZES)
def test_published_shapes_agree(tmp_path, size):
    model = load_model(write_random_checkpoint(tmp_path / size, **PUBLISHED_SIZES[size]))
    comparisons = list(verify(model, random_bars(72) if size == "base" else None))
    shutil.rmtree(tmp_path / size)
    assert [each for each in comparisons if not each.passed] == []
    assert max(each.difference for each in comparisons if "logits" in each.stage) < 1e-4


@pytest.mark.parametrize(
    "sizes",
    [
        {"s1_bits": 3, "s2_bits": 8},
        {"s1_bits": 9, "s2_bits": 1},
        {"learn_te": False},
        {"d_model": 40, "n_heads": 5, "ff_dim": 7, "n_layers": 1, "tokenizer_n_heads": 1},
        {"n_enc_layers": 1, "n_dec_layers": 1},
    ],
    ids=str,
)
def test_other_sizes_agree(tmp_path, sizes):
    assert failures(load_model(write_random_checkpoint(tmp_path, **sizes))) == []


@pytest.mark.parametrize("shift", [300.0, -300.0])
def test_attention_scores_beyond_the_range_of_the_exponential_agree(tmp_path, shift):
    def move_every_score(tensors):
        # The slowest pair of each head hardly turns, so these add about `shift` to every score of the first head.
        tensors["transformer.0.self_attn.q_proj.bias"][7] = 4 * 300**0.5
        tensors["transformer.0.self_attn.k_proj.bias"][7] = shift / 300**0.5
        tensors["transformer.0.self_attn.q_proj.weight"][7] = tensors["transformer.0.self_attn.k_proj.weight"][7] = 0

    edit_weights(write_random_checkpoint(tmp_path) / "model", move_every_score)
    assert failures(load_model(tmp_path)) == []


def test_half_precision_weights_agree(tmp_path):
    def halve(tensors):
        tensors.update({name: tensor.astype(np.float16) for name, tensor in tensors.items()})

    write_random_checkpoint(tmp_path)
    edit_weights(tmp_path / "model", halve)
    edit_weights(tmp_path / "tokenizer", halve)
    assert failures(load_model(tmp_path)) == []


@pytest.mark.parametrize(
    ("lookback", "horizon", "context"),
    [(130, 70, 512), (30, 1, 30), (30, 9, 38), (30, 9, 39), (20, 8, 8), (70, 80, 100)],
)
def test_greedy_forecast_equals_the_references_own_loop(folder, model, lookback, horizon, context):
    bars, times = random_bars(lookback), weekday_times(lookback + horizon)[lookback:]
    predictor = Reference(folder / "model", folder / "tokenizer").predictor(context)
    expected = predictor.predict(*frames(bars, times), horizon, top_k=1, verbose=False)

    forecast = model.forecast(bars, times=times, lookback=lookback, context=context, top_k=1, raw=True)

    deviations = [getattr(bars, name).std() for name in forecast.columns]
    np.testing.assert_allclose(forecast.mean / deviations, expected.to_numpy() / deviations, rtol=2e-7, atol=1e-4)


def test_rounding_near_a_tie_is_no_mismatch(tmp_path):
    def blur_the_first_bit(tensors):
        # Its latent becomes the difference of two equal features, summed in a different order by each side.
        tensors["embed.weight"][1], tensors["embed.bias"][1] = tensors["embed.weight"][0], tensors["embed.bias"][0]
        tensors["quant_embed.weight"][0] = 0
        tensors["quant_embed.weight"][0, :2] = 0.3, -0.3
        tensors["quant_embed.bias"][0] = 1e-9

    def tie_all_tokens(tensors):
        for head in ("head.proj_s1", "head.proj_s2"):
            weight = tensors[f"{head}.weight"]
            tensors[f"{head}.weight"] = weight[:1] + 1e-7 * weight  # rows about one float32 step apart
            tensors[f"{head}.bias"][:] = 0

    write_random_checkpoint(tmp_path, n_enc_layers=1)
    edit_weights(tmp_path / "tokenizer", blur_the_first_bit)
    edit_weights(tmp_path / "model", tie_all_tokens)
    comparisons = list(verify(load_model(tmp_path)))

    assert all(each.passed for each in comparisons)
    assert any(each.ours != each.reference for each in comparisons if each.stage.startswith("greedy"))


def test_a_bit_is_excused_only_where_the_latent_is_nearly_zero(tmp_path, monkeypatch):
    def zero_the_first_bit(tensors):
        tensors["quant_embed.weight"][0] = tensors["quant_embed.bias"][0] = 0

    edit_weights(write_random_checkpoint(tmp_path) / "tokenizer", zero_the_first_bit)
    model, quantise = load_model(tmp_path), generation.quantise

    def failures_with_flipped(bit):
        def flipped(*given):
            coarse, fine = quantise(*given)
            return Tokens(coarse ^ bit, fine)

        monkeypatch.setattr(generation, "quantise", flipped)
        monkeypatch.setattr(verification, "quantise", flipped)
        return {each.stage for each in failures(model)}

    assert failures_with_flipped(1) == set()
    assert failures_with_flipped(2) == {"tokens"}


def longer_context(batch):
    return replace(batch, context=batch.context + 1)


FAULTS = {
    "norm epsilon": (layers, "_NORM_EPSILON", lambda _: 1e-3, "growing", "latent"),
    "positions restart after the history": (
        layers,
        "rotation",
        lambda real: lambda w, _, count: real(w, 0, count),
        "growing",
        "coarse logits",
    ),
    "paths swap their queries": (
        attention,
        "matmul_paths",
        lambda real: lambda rows, matrix: real(rows[:, :, ::-1] if matrix.shape[2] == 1 else rows, matrix),
        "growing",
        "coarse logits",
    ),
    "window does not slide": (
        generation,
        "_sample",
        lambda real: lambda *given: real(*given[:-1], longer_context(given[-1])),
        "sliding",
        "coarse logits",
    ),
    "decoder sees too much": (
        generation,
        "_prefill_decoder",
        lambda real: lambda history, w, batch: real(history, w, longer_context(batch)),
        "sliding",
        "forecast",
    ),
    "fine query of another token": (
        generation,
        "fine_queries",
        lambda real: lambda coarse, w: real(coarse ^ 1, w),
        "growing",
        "fine logits",
    ),
    "greedy takes the worst": (
        sampling.Sampler,
        "choose",
        lambda real: lambda self, logits, *rest: real(self, -logits, *rest),
        "overfull",
        "greedy coarse",
    ),
    "not a number": (generation, "fine_logits", lambda real: lambda *a: real(*a) * np.nan, "growing", "fine logits"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_shows_at_its_stage(model, monkeypatch, fault):
    owner, name, spoil, case, stage = FAULTS[fault]
    monkeypatch.setattr(owner, name, spoil(getattr(owner, name)))
    first = failures(model)[0]
    assert (first.case, first.stage) == (case, stage)


def test_torch_differentiates_the_same_layers(folder):
    reference = Reference(folder / "model", folder / "tokenizer").model.requires_grad_()
    parameters = dict(reference.named_parameters())

    class Parameters:
        def __contains__(self, name):
            return name in parameters

        def read(self, name, *shape):
            return parameters[name]

    coarse, fine = torch.randint(64, (2, 2, 70), generator=torch.Generator().manual_seed(0))
    stamps = torch.stack([coarse % 7] * 5, dim=-1)
    coarse_logits, hidden = reference.decode_s1(coarse, fine, stamps)
    theirs = coarse_logits.square().mean() + reference.decode_s2(hidden, fine[:, -1:])[:, -1].square().mean()

    w = folding.fold_predictor(Parameters(), read_config(folder / "model", PredictorConfig))
    hidden = hidden_states(Tokens(coarse[:, None], fine[:, None]), embed_calendar(stamps[:, None], w), w)
    attended = attention.causal_attention(fine_queries(fine[:, None], w), fine_keys_values(hidden, w))
    ours = w.coarse_head(hidden).square().mean() + fine_logits(hidden, attended, w)[:, :, -1].square().mean()

    gradients = (torch.autograd.grad(loss, list(parameters.values())) for loss in (ours, theirs))
    for name, our_gradient, their_gradient in zip(parameters, *gradients, strict=True):
        np.testing.assert_allclose(our_gradient, their_gradient, atol=1e-5, err_msg=name)
