import subprocess
import sys

import numpy as np
import pytest

from core import BarcastError, Timeframe, load_model
from core.market.clock import format_time
from core.models.kronos.forecaster import normalise
from core.models.kronos.tokenizer import code_of, decode, encode, quantise
from core.models.options import ForecastOptions
from tests.conftest import ROOT
from tests.synthetic import random_bars


@pytest.fixture(scope="module")
def nano():
    return load_model("Kronos_Nano")


def test_it_forecasts_without_torch_or_the_hub():
    script = """
import sys
from core import load_model
from tests.synthetic import random_bars
assert load_model("kronos-nano").forecast(random_bars()).is_finite
assert not {"torch", "huggingface_hub"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def test_it_is_small_and_has_seen_nothing_from_2022(nano):
    assert sum(file.stat().st_size for file in nano.checkpoint.model_folder.parent.rglob("*.*")) < 6_500_000
    assert format_time(nano.trained_until).startswith("2021-12-31")


def test_default_windows_fit_its_context(nano):
    assert all(sum(nano.window(timeframe, ForecastOptions())) <= 256 for timeframe in Timeframe)


def test_closes_survive_its_tokenizer(nano):
    bars, tokenizer = random_bars(80), nano.checkpoint.tokenizer
    normalised = normalise(bars, raw=False)
    tokens = quantise(encode(normalised.values[None, None], tokenizer), tokenizer.config)
    closes = normalised.restore(decode(code_of(tokens, tokenizer.config), tokenizer)[0, 0])[:, 3]
    assert np.median(np.abs(closes - bars.close)) < np.median(np.abs(np.diff(bars.close))) / 4


def test_its_bands_on_a_random_walk_are_near_the_true_width(nano):
    bars = random_bars(1_000)
    forecasts = [nano.forecast(bars[:end], paths=100) for end in range(100, 1_000, 100)]
    widths = np.mean([np.log(forecast.quantile(0.9) / forecast.quantile(0.1)) for forecast in forecasts], axis=0)
    np.testing.assert_allclose(widths, 2 * 1.2816 * 1e-3 * np.sqrt(np.arange(1, 13)), rtol=0.35)


def test_another_tokenizer_is_refused():
    with pytest.raises(BarcastError, match="brings its own tokenizer"):
        load_model("kronos-nano", "kronos-tokenizer-base")


def test_it_agrees_with_the_reference(nano):
    pytest.importorskip("torch")
    pytest.importorskip("sktime")
    from core.models.kronos.verification import verify

    assert [stage for stage in verify(nano) if not stage.passed] == []
