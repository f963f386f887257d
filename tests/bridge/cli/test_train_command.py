import json
from datetime import datetime

import pytest

from bridge.cli.train import _find_files, _up_to
from core import BarcastError, Timeframe, load_model
from core.barfile import write_bars
from core.market.clock import format_time
from tests.checkpoints import write_random_checkpoint
from tests.synthetic import random_bars, weekday_times, write_export

pytest.importorskip("torch")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_random_checkpoint(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history [2024]")
    write_export(random_bars(900), folder / "EURUSD_H1.CSV")
    write_bars(random_bars(900, seed=1, symbol="GBPUSD"), folder / "GBPUSD_H1.csv.gz")
    (folder / "notes.txt").write_text("Not bars.")
    return folder


def test_folder_of_history_gives_a_checkpoint_that_forecasts(barcast, base, history, tmp_path):
    arguments = ("train", "--model", base, "--bars", history, "--out", tmp_path, "--until", "2024.02.15", "--steps", 5)
    result = barcast(*arguments, "--json")
    report = json.loads(result.stdout)
    assert (report["trained_until"], report["improved"]) == ("2024-02-15 23:00:00", True)
    assert report["training_bars"] + report["validation_bars"] == 2 * (34 * 24 - 24)  # 34 weekdays, less the gap
    assert "predictor 100%: step 5" in result.stderr
    assert load_model(tmp_path).forecast(random_bars()).is_finite
    assert (tmp_path / "loss.svg").read_text().startswith("<svg")


def test_file_that_only_validates_is_named(barcast, base, history, tmp_path):
    late = write_export(random_bars(times=weekday_times(60, start="2024-06-03")), tmp_path / "XAUUSD_H1.csv")
    result = barcast("train", "--model", base, "--bars", history, late, "--out", tmp_path / "out", "--steps", 1)
    assert "XAUUSD_H1.csv starts after" in result.stderr
    assert "Trained until  2024-06-05 11:00:00" in result.stdout


def test_existing_checkpoint_is_not_overwritten(barcast, base, history):
    before = {path: path.read_bytes() for path in base.rglob("*.*")}
    assert "overwrites nothing" in barcast.error("train", "--model", base, "--bars", history, "--out", base)
    assert {path: path.read_bytes() for path in base.rglob("*.*")} == before


def test_wildcards_are_expanded_and_each_file_counts_once(history, tmp_path, monkeypatch):
    monkeypatch.chdir(history)
    names = [file.name for file in _find_files(["*_H1.*", "GBPUSD_H1.csv.gz", str(history)])]
    assert names == ["EURUSD_H1.CSV", "GBPUSD_H1.csv.gz"]
    with pytest.raises(BarcastError, match="No file or folder matches"):
        _find_files(["*_M5.csv"])
    with pytest.raises(BarcastError, match=r"holds no \.csv"):
        _find_files([str(tmp_path)])


def test_until_drops_a_bar_that_is_still_open_then():
    bars = _up_to(random_bars(50, Timeframe.H4), datetime(2024, 1, 2, 10))
    assert format_time(bars.last_time) == "2024-01-02 04:00:00"
