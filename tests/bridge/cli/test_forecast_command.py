import json
import re
import subprocess
import sys

import numpy as np
import pytest

from core import load_model
from tests.checkpoints import write_random_checkpoint
from tests.conftest import ROOT
from tests.synthetic import random_bars, write_export
from tests.trading import Sampling

BARS = random_bars(300)  # the last opens on Wednesday 2024-01-17 at 11:00


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_random_checkpoint(tmp_path_factory.mktemp("kronos"))


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return write_export(BARS, tmp_path_factory.mktemp("bars") / "EURUSD_H1.csv")


@pytest.mark.parametrize("name", ["grow", "weekend", "slide", "long-lookback", "no-volume"])
def test_raw_greedy_forecast_is_the_references(barcast, shared, name):
    tiny = shared / "kronos" / "tiny"
    case = json.loads((tiny / "cases.json").read_text())[name]
    window = [word for key in ("lookback", "horizon", "context") for word in (f"--{key}", case[key])]

    result = barcast.json("forecast", "--raw", "--top-k", 1, *window, "--bars", tiny / f"{name}.csv", "--model", tiny)

    assert (result["times"], result["columns"]) == (case["times"], case["columns"])
    np.testing.assert_allclose(result["mean"], case["mean"], rtol=1e-6, atol=1e-9)


def test_every_option_reaches_the_model(barcast, folder, export):
    options = {"lookback": 50, "horizon": 6, "context": 52, "paths": 9, "temperature": 1.5, "top_k": 9, "top_p": 0.7}
    words = [word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)]
    model = ["--model", folder / "model", "--tokenizer", folder / "tokenizer"]

    result = barcast.json("forecast", "--bars", export, *model, *words, "--seed", 4, "--no-calibrate")

    expected = load_model(folder).forecast(BARS, seed=4, **options)
    assert result["levels"] == pytest.approx(np.arange(1, 20) / 20)
    np.testing.assert_allclose(result["quantiles"], expected.quantiles, rtol=1e-6)


@pytest.mark.parametrize("baseline", [False, True])
def test_table_has_a_row_for_each_bar_to_come(barcast, folder, export, baseline):
    model = "random-walk" if baseline else folder
    result = barcast("forecast", "--bars", export, "--model", model, "--horizon", 2, "--no-calibrate")
    assert "not calibrated" in result.stdout
    header, first, second = result.stdout.splitlines()[-3:]
    assert "mean close" in header
    assert header.endswith("close 90%")
    assert first.split()[:3] == ["2024-01-17", "12:00:00", f"{BARS.close[-1]:.5f}"]
    assert second.startswith("2024-01-17 13:00:00")


def test_by_default_it_is_calibrated_as_in_python_with_the_own_view_beside_it(barcast, folder, export):
    arguments = ["forecast", "--bars", export, "--model", folder, "--horizon", 2]
    result, expected = barcast.json(*arguments), load_model(folder).forecast(export, horizon=2, calibrate=True)
    assert (result["calibrated"], result["past_forecasts"]) == (True, 100)
    assert barcast.json(*arguments, "--calibrate") == result
    np.testing.assert_allclose(result["quantiles"], expected.quantiles, rtol=1e-9)
    np.testing.assert_allclose(result["own"]["mean"], expected.own.mean, rtol=1e-9)

    header, _, last = barcast(*arguments).stdout.splitlines()[-3:]
    row = dict(zip(re.split(r"  +", header), re.split(r"  +", last), strict=True))
    assert float(row["close 90%"]) == pytest.approx(expected.quantile(0.9)[-1], abs=1e-5)
    assert float(row["own 90%"]) == pytest.approx(expected.own.quantile(0.9)[-1], abs=1e-5)


@pytest.mark.parametrize("flag", ["--no-calibrate", "--raw"])
def test_the_own_view_alone_takes_no_past_forecast(barcast, folder, export, flag):
    result = barcast.json("forecast", "--bars", export, "--model", folder, flag)
    assert (result["calibrated"], result["past_forecasts"], result["own"]) == (False, 0, None)


def test_calibration_widens_a_band_that_is_ten_times_too_narrow():
    forecast = Sampling(lambda bars: 0.0, deviation=0.0002).forecast(random_bars(1500), horizon=4, calibrate=True)
    assert forecast.deviation / forecast.last_close == pytest.approx(0.002, rel=0.35)  # 0.1% a bar, for 4 bars
    assert forecast.own.deviation / forecast.last_close == pytest.approx(0.0002, rel=0.35)


def test_a_heavy_model_is_calibrated_by_fewer_and_lighter_forecasts(monkeypatch):
    model, asked = Sampling(), []
    monkeypatch.setattr(model, "flops", lambda timeframe, options: asked.append(options.paths) or 2.5e11)
    assert len(model.forecast(BARS, paths=500, calibrate=True).own.paths) == 500
    assert (len(model.shown), asked) == (1 + 10, [32])


def test_mistakes_name_the_cause(barcast, folder, export):
    assert "Did you mean kronos-mini?" in barcast.error("forecast", "--bars", export, "--model", "kronos-min")
    assert "paths must be" in barcast.error("forecast", "--bars", export, "--model", folder, "--paths", 0)
    assert "only 300" in barcast.error("forecast", "--bars", export, "--model", folder, "--lookback", 400)


def test_forecasting_from_a_folder_imports_neither_torch_nor_the_hub_nor_plotting(folder, export):
    command = [sys.executable, "-X", "importtime", "-m", "bridge.cli", "forecast", "--bars", export, "--model", folder]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "safetensors" in imported
    assert not imported & {"torch", "sktime", "huggingface_hub", "plotly", "jinja2"}
