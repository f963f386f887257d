"""A whole backtest, from a plan to the files in its folder.

The CSV files of a replay.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from bridge.backtest.plan import Plan
from bridge.backtest.playing import OnProgress, inputs_of, play, with_forecasts
from bridge.backtest.result import Result, conclude
from bridge.backtest.sweep import Candidate, sweep
from bridge.expert.signals import write_tester_file
from bridge.home import Home, exclusively
from bridge.journal import BacktestJournal, Journal, ReplayProgress
from bridge.reporting.metrics import Trade
from bridge.reporting.pages import refuse_other_page
from bridge.reporting.sheets import SHEETS, MarketDetails, export_journal, refuse_stranger, refuse_strangers
from core.errors import BarcastError

JOURNAL = "backtest.sqlite"
TESTER, REPORT = "tester.replay", "report.html"
OUTPUTS = (*SHEETS, TESTER, REPORT)


def export_replay(journal: Journal, plan: Plan, trades: Iterable[Trade], folder: Path) -> dict[str, int]:
    markets = {}
    for track in plan.tracks:
        window = track.model.window(track.bars.timeframe, (track.chosen.model or plan.settings.model).options)
        markets[track.bars.symbol] = MarketDetails(track.model, track.recording.contract.digits, window.horizon)
    return export_journal(journal, trades, markets, folder)


def backtest(
    plan: Plan,
    folder: Path,
    candidates: Sequence[Candidate] = (),
    cluster: str | None = None,
    on_progress: OnProgress = lambda *_: None,
) -> Result:
    """Write all the `OUTPUTS` but the report. With `candidates`, they are the chosen one's, over the later bars."""
    if Home(folder).journal.exists():
        raise BarcastError(f"{folder} is the home of a demo or a running account. Give --out a folder of its own.")
    _refuse_others_files(folder)
    with exclusively(folder, "Wait for it to end, or give --out another folder."):
        swept = sweep(plan, candidates, cluster, on_progress) if candidates else None
        if swept:
            plan = replace(plan, settings=swept.trials[0].candidate.settings).since(swept.split)
        [plan] = with_forecasts([plan], cluster, on_progress)
        try:
            _clear_unless_unfinished(plan, folder)
            with BacktestJournal(folder / JOURNAL) as journal:
                result = conclude(plan, journal, play(plan, journal, on_progress), swept)
                export_replay(journal, plan, result.whole.trades, folder)
                write_tester_file(journal, folder / TESTER)
        except OSError as error:
            raise BarcastError(
                f"Cannot write {error.filename or folder}: {error.strerror}. Close it if a spreadsheet has it open."
            ) from None
    return result


def _refuse_others_files(folder: Path) -> None:
    refuse_strangers(folder)
    refuse_other_page(folder / REPORT)
    refuse_stranger(folder / TESTER, b"barcast-replay=")
    refuse_stranger(folder / JOURNAL, b"SQLite format 3")  # opening it refuses another program's database


def _clear_unless_unfinished(plan: Plan, folder: Path) -> None:
    """The old files go too, so that a run that is killed leaves none to be taken for its own."""
    with BacktestJournal(folder / JOURNAL) as journal:
        stored = journal.recall(ReplayProgress.NAME, ReplayProgress)
    if stored is None or stored.is_finished or stored.inputs != inputs_of(plan):
        _refuse_others_files(folder)  # the forecasts may have taken hours
        for name in (*OUTPUTS, JOURNAL):
            (folder / name).unlink(missing_ok=True)
