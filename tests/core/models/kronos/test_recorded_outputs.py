"""Against outputs that the authors' code gave, with no torch needed."""

import json

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from safetensors.numpy import load_file

from core import Bars, Timeframe, load_model
from core.models.kronos.hub import MODELS
from core.models.kronos.verification import trace
from core.models.options import ForecastOptions


def bars_of(frame, timeframe):
    return Bars(timeframe=timeframe, **{name: frame[name].to_numpy() for name in frame})


def assert_near(ours, expected, tolerance, stage):
    assert ours.shape == expected.shape, stage
    cell = np.unravel_index(np.abs(ours - expected).argmax(), ours.shape)
    assert abs(ours[cell] - expected[cell]) <= tolerance, f"{stage} at {cell}: {ours[cell]}, not {expected[cell]}"


@pytest.mark.parametrize("name", ["grow", "weekend", "slide", "long-lookback", "no-volume"])
def test_every_stage_equals_the_recorded_reference(shared, name):
    tiny = shared / "kronos" / "tiny"
    case, expected = json.loads((tiny / "cases.json").read_text())[name], load_file(tiny / f"{name}.safetensors")
    bars = bars_of(pd.read_csv(tiny / f"{name}.csv", parse_dates=["time"]), Timeframe.H1)[-case["lookback"] :]
    times = np.array(case["times"], dtype="datetime64[s]")

    [ours] = trace(load_model(tiny), bars, times, ForecastOptions(context=case["context"], top_k=1))

    for stage, values, tolerance in [
        ("normalised", ours.normalised, 1e-6),
        ("stamps", ours.stamps, 0),
        ("latent", ours.latent, 1e-5),
        ("s1", ours.history.coarse, 0),
        ("s2", ours.history.fine, 0),
        ("reconstruction", ours.reconstruction, 1e-5),
        ("s1_logits", ours.coarse_logits, 1e-4),
        ("s2_logits", ours.fine_logits, 1e-4),
        ("s1_generated", ours.future.coarse, 0),
        ("s2_generated", ours.future.fine, 0),
    ]:
        assert_near(values, expected[stage], tolerance, stage)
    np.testing.assert_allclose(ours.forecast, case["mean"], rtol=1e-6, atol=1e-9)


@pytest.fixture(scope="module")
def kronos_small():
    published = MODELS["kronos-small"]
    for source in (published.model, published.tokenizer):
        if not isinstance(try_to_load_from_cache(source.id, "model.safetensors", revision=source.revision), str):
            try:  # once and briefly, where a download would keep trying
                get_hf_file_metadata(hf_hub_url(source.id, "model.safetensors", revision=source.revision), timeout=5)
            except Exception as error:
                pytest.skip(f"the hub does not serve {source.id} here ({type(error).__name__})")
    return load_model("kronos-small")


@pytest.mark.parametrize("lookback", [256, 512])
def test_published_weights_give_the_authors_regression_output(shared, kronos_small, lookback):
    published = shared / "kronos" / "published"
    frame = pd.read_csv(published / "regression_input.csv", parse_dates=["timestamps"])
    bars = bars_of(frame.rename(columns={"timestamps": "time"}), Timeframe.M5)
    expected = pd.read_csv(published / f"regression_output_{lookback}.csv")

    times = bars.time[lookback : lookback + 8]
    forecast = kronos_small.forecast(bars[:lookback], times=times, lookback=lookback, top_k=1, raw=True)

    np.testing.assert_allclose(forecast.mean, expected[list(forecast.columns)], rtol=1e-5)
