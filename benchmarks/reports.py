"""Seconds to write the reports and CSV files of one and of ten years of H1, their size, and seconds to open them.

python -m benchmarks.reports [FOLDER]

Needs `chromium` on the PATH. The backtests are kept in FOLDER, so that a second run has only the reports to do.
"""

import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser, sync_playwright

from bridge.backtest import Result, backtest, make_plan
from bridge.backtest.report import backtest_page, demo_page
from bridge.backtest.run import JOURNAL, export_replay
from bridge.journal import Journal
from bridge.reporting.pages import save_as
from config.schema import Settings
from core import load_model
from tests.synthetic import random_bars

COUNTS = (6_200, 62_000)
REPEATS = 3

# Milliseconds from the start of navigation until the words are painted, and until every plot is.
WHEN_DRAWN = """() => new Promise(resolve => {
  const look = () => {
    const [paint] = performance.getEntriesByName("first-contentful-paint");
    const drawn = [...document.querySelectorAll(".plot")].every(plot => plot.querySelector(".trace path"));
    requestAnimationFrame(paint && drawn ? () => resolve([paint.startTime, performance.now()]) : look);
  };
  look();
})"""


def played(count: int, folder: Path) -> Result:
    given = {"model": {"name": "random-walk", "calibrate": False}, "strategy": {"name": "trend", "bars": 100}}
    settings = Settings.model_validate(given | {"paper": {"balance": 1e6}})
    return backtest(make_plan([random_bars(count)], settings, lambda chosen: load_model(chosen.name)), folder)


def write_demo(result: Result, journal: Journal, path: Path) -> None:
    """The demo's page, of the backtest's journal."""
    save_as(demo_page(result.plan, journal, result.summary, result.account, result.whole.trades, False), path)


def seconds_to(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return median(times)


def seconds_to_open(browser: Browser, path: Path) -> list[float]:
    """Each time in a new context, which has nothing cached."""
    times = []
    for _ in range(REPEATS):
        page = browser.new_page()
        page.goto(path.resolve().as_uri())
        times.append(page.evaluate(WHEN_DRAWN))
        page.close()
    return [median(column) / 1000 for column in zip(*times, strict=True)]


def measure(browser: Browser, count: int, folder: Path) -> None:
    result = played(count, folder)
    with Journal(folder / JOURNAL, read_only=True) as journal:
        for name, write in {
            "backtest": lambda path: save_as(backtest_page(result), path),
            "demo": partial(write_demo, result, journal),
        }.items():
            path = folder / f"{name}.html"
            writing, (words, plots) = seconds_to(partial(write, path)), seconds_to_open(browser, path)
            print(f"{count:7,}  {name:9}{writing:8.2f}{path.stat().st_size / 1e6:7.2f}{words:10.2f}{plots:8.2f}")
        writing = seconds_to(partial(export_replay, journal, result.plan, result.whole.trades, folder))
    size = sum(path.stat().st_size for path in folder.glob("*.csv"))
    print(f"{count:7,}  {'CSV':9}{writing:8.2f}{size / 1e6:7.2f}", flush=True)


def main() -> None:
    if not (chromium := shutil.which("chromium")):
        sys.exit("Install Chromium, as `chromium` on the PATH.")
    print(f"{'Bars':>7}  {'':9}{'Write s':>8}{'MB':>7}{'Verdict s':>10}{'Plots s':>8}   (medians of {REPEATS})")
    with TemporaryDirectory() as temporary, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        for count in COUNTS:
            measure(browser, count, Path(sys.argv[1] if len(sys.argv) > 1 else temporary, str(count)))


if __name__ == "__main__":
    main()
