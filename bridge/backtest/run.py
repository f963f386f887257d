"""A whole backtest, from a plan to the files in its folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bridge.backtest.exports import export_replay
from bridge.backtest.forecasts import OnProgress, with_forecasts
from bridge.backtest.plan import Plan
from bridge.backtest.playing import BacktestJournal, play
from bridge.backtest.result import Result, conclude
from bridge.backtest.sweep import Candidate, sweep
from bridge.exports import SHEETS
from bridge.home import Home, exclusively
from bridge.protocol.tester import write_tester_file
from core.errors import BarcastError

JOURNAL = "backtest.sqlite"
TESTER, REPORT = "tester.replay", "report.html"
OUTPUTS = (*SHEETS, TESTER, REPORT)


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
    with exclusively(folder, "Wait for it to end, or give --out another folder."):
        swept = sweep(plan, candidates, cluster, on_progress) if candidates else None
        if swept:
            plan = replace(plan, settings=swept.trials[0].candidate.settings).since(swept.split)
        [plan] = with_forecasts([plan], cluster, on_progress)
        try:
            _clear_another_run(plan, folder)
            with BacktestJournal(folder / JOURNAL) as journal:
                result = conclude(plan, journal, play(plan, journal, on_progress), swept)
                export_replay(journal, plan, result.whole.trades, folder)
                write_tester_file(journal, folder / TESTER)
        except OSError as error:
            raise BarcastError(
                f"Cannot write {error.filename or folder}: {error.strerror}. Close it if a spreadsheet has it open."
            ) from None
    return result


def _clear_another_run(plan: Plan, folder: Path) -> None:
    """The old files go too, so that a run that is killed leaves none to be taken for its own."""
    with BacktestJournal(folder / JOURNAL) as journal:
        is_another = journal.holds_another(plan)
    if is_another:
        for name in (*OUTPUTS, JOURNAL):
            (folder / name).unlink(missing_ok=True)
