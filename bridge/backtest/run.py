"""A whole backtest, from a plan to its result and the files in its folder."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bridge.backtest.performance import Performance, equity_curve, measure, read_trades
from bridge.backtest.plan import Plan
from bridge.backtest.playing import OnProgress, inputs_of, play, with_forecasts
from bridge.backtest.sweep import Candidate, Sweep, sweep
from bridge.backtest.verdict import Verdict, find_cautions, judge
from bridge.expert.signals import write_tester_file
from bridge.home import Home, exclusively
from bridge.journal import BacktestJournal, Journal, ReplayProgress
from bridge.reporting.metrics import Summary, Trade, summarise
from bridge.reporting.pages import refuse_other_page
from bridge.reporting.sheets import SHEETS, MarketDetails, export_journal, refuse_stranger, refuse_strangers
from core.errors import BarcastError
from core.market.clock import ServerTime, format_time
from strategies.account import Account

JOURNAL = "backtest.sqlite"
TESTER, REPORT = "tester.replay", "report.html"
OUTPUTS = (*SHEETS, TESTER, REPORT)


@dataclass(frozen=True, eq=False)
class Result:
    plan: Plan
    summary: Summary
    account: Account
    whole: Performance
    unseen: Performance | None  # after the models' training data. It is `whole` if no bar was among those.
    verdict: Verdict
    cautions: tuple[str, ...]  # to be read with the verdict
    sweep: Sweep | None

    @property
    def further_cautions(self) -> list[str]:
        """Those that the verdict does not give itself."""
        return [caution for caution in self.cautions if caution not in self.verdict.text]

    @property
    def periods(self) -> dict[str, Performance]:
        if self.unseen is self.whole:
            return {"Backtest": self.whole}
        after = {"After training": self.unseen} if self.unseen else {}
        return after | {"With training period": self.whole}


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
                result = _conclude(plan, journal, play(plan, journal, on_progress), swept)
                export_replay(journal, plan, result.whole.trades, folder)
                write_tester_file(journal, folder / TESTER)
        except OSError as error:
            raise BarcastError(
                f"Cannot write {error.filename or folder}: {error.strerror}. Close it if a spreadsheet has it open."
            ) from None
    return result


def export_replay(journal: Journal, plan: Plan, trades: Iterable[Trade], folder: Path) -> dict[str, int]:
    markets = {}
    for track in plan.tracks:
        window = track.model.window(track.bars.timeframe, (track.chosen.model or plan.settings.model).options)
        markets[track.bars.symbol] = MarketDetails(track.model, track.recording.contract.digits, window.horizon)
    return export_journal(journal, trades, markets, folder)


def _conclude(plan: Plan, journal: Journal, account: Account, sweep: Sweep | None) -> Result:
    equity, trades, cutoff = equity_curve(journal, plan), read_trades(journal, plan, account), plan.trained_until
    whole = measure(plan, equity, trades, plan.begins)
    unseen: Performance | None = whole
    if cutoff is not None and cutoff >= plan.begins:
        unseen = measure(plan, equity, trades, cutoff + 1) if cutoff < plan.ends else None
    found = find_cautions(plan, journal)
    verdict, cautions = judge(unseen, plan.currency, found), (*found, *_on_sweep(sweep, cutoff), *_on_training(plan))
    return Result(plan, summarise(journal), account, whole, unseen, verdict, cautions, sweep)


def _on_sweep(sweep: Sweep | None, cutoff: ServerTime | None) -> Iterator[str]:
    if sweep is None:
        return
    best, count = sweep.trials[0], len(sweep.trials)
    seen = ", which reach into the training period" if cutoff is not None and cutoff >= sweep.begins else ""
    yield (
        f"The sweep chose {best.candidate} on the bars before {format_time(sweep.split)}{seen}. There its Sharpe "
        f"ratio was {best.sharpe:z.2f}, which is {'more' if sweep.p_value < 0.05 else 'no more'} than luck gives the "
        f"best of {count} trial{'s' * (count > 1)} (p = {sweep.p_value:.3f}). "
        "All other figures are from the later bars alone."
    )


def _on_training(plan: Plan) -> Iterator[str]:
    for model in {model.name: model for model in plan.models}.values():
        if (seen := model.saw(plan.begins)) is None:
            yield f"{model.name} does not say what it was trained on, so it may have seen these bars."
        elif seen and model.trained_until is not None:
            yield (
                f"The training period of {model.name} runs to {format_time(model.trained_until)}. "
                "Results up to then are no evidence, and the verdict leaves them out."
            )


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
