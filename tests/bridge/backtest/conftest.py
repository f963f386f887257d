import csv
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from bridge.backtest import Result, backtest, make_plan
from bridge.reporting.sheets import SHEETS
from config.schema import Settings
from core.market.clock import format_time
from tests.trading import UNCALIBRATED, Scripted, momentum


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def outputs(folder):
    return {name: (folder / name).read_bytes() for name in (*SHEETS, "tester.replay")}


def time_of(bars, index):
    return format_time(int(bars.seconds[index]))


def plan_for(*files, model=None, start=None, **settings):
    model = model or Scripted(momentum)
    return make_plan(files, Settings.model_validate({"model": UNCALIBRATED} | settings), lambda chosen: model, start)


@dataclass
class Run:
    result: Result
    folder: Path

    @property
    def signals(self):
        return read_csv(self.folder / "signals.csv")

    @property
    def trades(self):
        return read_csv(self.folder / "trades.csv")


@pytest.fixture
def run(tmp_path):
    """Backtest bars in this process, each time in a new folder unless one is given."""
    numbers = count()

    def run(*files, folder=None, **options):
        folder = folder or tmp_path / f"run-{next(numbers)}"
        return Run(backtest(plan_for(*files, **options), folder), folder)

    return run
