import json
import subprocess
import sys

import numpy as np
import pytest

from core import load_model
from tests.checkpoints import write_random_checkpoint
from tests.conftest import ROOT
from tests.synthetic import random_bars, write_export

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

    result = barcast.json("forecast", "--bars", export, *model, *words, "--seed", 4)

    expected = load_model(folder).forecast(BARS, seed=4, **options)
    assert result["levels"] == pytest.approx(np.arange(1, 20) / 20)
    np.testing.assert_allclose(result["quantiles"], expected.quantiles, rtol=1e-6)


@pytest.mark.parametrize("baseline", [False, True])
def test_table_has_a_row_for_each_bar_to_come(barcast, folder, export, baseline):
    result = barcast("forecast", "--bars", export, "--model", "random-walk" if baseline else folder, "--horizon", 2)
    header, first, second = result.stdout.splitlines()[-3:]
    assert "mean close" in header
    assert header.endswith("close 90%")
    assert first.split()[:3] == ["2024-01-17", "12:00:00", f"{BARS.close[-1]:.5f}"]
    assert second.startswith("2024-01-17 13:00:00")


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
