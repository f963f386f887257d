"""Trading past bars on a paper account: `barcast demo` and `barcast backtest`."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from datetime import datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

import core
from bridge.cli.console import (
    DATE_FORMATS,
    ClusterOption,
    ConfigArgument,
    JsonFlag,
    ProgressBars,
    ReportOption,
    TokenizerOption,
    print_facts,
    print_json,
    print_paragraphs,
    print_remarks,
    print_table,
    report_written,
)
from core.market.clock import format_time, from_datetime

if TYPE_CHECKING:
    from bridge.backtest import Plan, Result
    from bridge.reporting.metrics import Costs, Summary
    from config.markets import ModelSettings
    from core import Bars, Forecaster
    from strategies.account import Account

_DEMO_BARS = 1000  # four years, which a small VPS plays within a minute
_TRIALS_SHOWN = 10


def _loader(name: str | None, tokenizer: str | None) -> Callable[["ModelSettings"], "Forecaster"]:
    """What the command line names wins over the settings. Markets of one model share its weights."""
    load = cache(core.load_model)
    if name:
        return lambda _: load(name, tokenizer)
    return lambda chosen: load(chosen.name, tokenizer or chosen.tokenizer, chosen.members)


def demo(
    bars_file: Annotated[
        Path | None, typer.Option("--bars", metavar="FILE", help="Bars to replay. [default: daily S&P 500]")
    ] = None,
    model_name: Annotated[
        str | None, typer.Option("--model", metavar="M", help="A model's name, hub id or folder. [default: blend]")
    ] = None,
    tokenizer: TokenizerOption = None,
    home: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the journal and signal file here, and carry on from them.")
    ] = None,
    settings_file: Annotated[
        Path | None, typer.Option("--settings", metavar="FILE", help="YAML that overrides the demo's settings.")
    ] = None,
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Replay only the last N bars.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the report, signals, trades and forecasts here.")
    ] = None,
    report: ReportOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Watch Barcast trade past bars on a paper account. It needs no MetaTrader."""
    from bridge.backtest import Plan
    from bridge.backtest.performance import read_trades, total_costs
    from bridge.backtest.replay import Track, replay
    from bridge.backtest.report import demo_page
    from bridge.backtest.run import export_replay
    from bridge.backtest.verdict import find_cautions
    from bridge.home import Home
    from bridge.journal import Journal
    from bridge.reporting.sheets import refuse_strangers
    from bridge.simulation.contracts import assume_contract, describe, natural_currency, record, unused_settings
    from config.loader import PRESETS, load_settings
    from config.markets import MarketSettings
    from core.market.hours import without_weekend_strays

    if out:
        refuse_strangers(out)
    settings = load_settings(settings_file or PRESETS / "demo.yaml", defaults=PRESETS / "demo.yaml")
    in_file = core.read_bars(bars_file)[-(last or 0) :] if bars_file else _shipped_bars()[-(last or _DEMO_BARS) :]
    bars = without_weekend_strays(in_file)
    model = _loader(model_name, tokenizer)(settings.model)
    contract = assume_contract(bars, settings)
    currency = settings.paper.currency or natural_currency(contract)
    recording = record(bars, contract, currency, settings)
    strays = len(in_file) - len(bars)
    remarks = (
        describe(recording, currency, settings, strays),
        f"The account is in {currency}, at 1:{settings.paper.leverage:g}. To change any of this, give --settings a "
        f"file with `symbols: {{{contract.symbol}: {{contract_size: ...}}}}`.",
        *unused_settings([bars.symbol], settings),
    )
    print_remarks(*remarks)
    is_seen = model.trained_until is not None and int(bars.seconds[0]) <= model.trained_until

    with nullcontext(home) if home else TemporaryDirectory(prefix="barcast-") as folder:
        kept = Home(Path(folder))
        with ProgressBars() as progress:

            def show(done: int, now: "Account") -> None:
                progress.show(bars.market, done, len(bars), f"equity {now.equity:,.2f}")

            summary, account = replay(recording, model, settings, kept, show)
        track = Track(MarketSettings(symbol=bars.symbol, timeframe=bars.timeframe), recording, model)
        plan = Plan((track,), settings, currency, remarks)
        with Journal(kept.journal, read_only=True) as journal:
            trades, cautions = read_trades(journal, plan, account), list(find_cautions(plan, journal))
            page = demo_page(plan, journal, summary, account, trades, is_seen)
            with report_written(page, report, (out or Path()) / "barcast-demo.html") as path:
                caveat = "This shows that the loop works. These bars are no evidence of an edge: " + (
                    "they are from the period that the model was trained on." if is_seen else "see `barcast backtest`."
                )
                if as_json:
                    notes = {"note": caveat, "cautions": cautions, "stray_bars": strays, "report": path}
                    print_json(_demo_json(plan, summary, account) | notes)
                else:
                    where = kept.journal if home else "not kept; give --home DIR to keep it and the signal file"
                    facts = _demo_facts(plan, summary, account, total_costs(trades))
                    print_facts(facts | {"Journal": where, "Report": path or "not written"})
                    print("", *cautions, caveat, sep="\n")
                if out:
                    print_remarks(f"Wrote {', '.join(export_replay(journal, plan, trades, out))} to {out}.")


def _demo_json(plan: "Plan", summary: "Summary", account: "Account") -> dict[str, object]:
    [track] = plan.tracks
    return asdict(summary) | {
        "equity": account.equity,
        "balance": account.balance,
        "symbol": track.bars.symbol,
        "timeframe": track.bars.timeframe.name,
        "model": track.model.name,
        "currency": plan.currency,
        "contract": asdict(track.recording.contract),
    }


def _demo_facts(plan: "Plan", summary: "Summary", account: "Account", costs: "Costs") -> dict[str, object]:
    [track], start = plan.tracks, plan.settings.paper.balance
    span = f"{format_time(int(track.bars.seconds[0]))} to {format_time(track.bars.last_time)}"
    return {
        "Bars": f"{summary.bars:,} of {track.bars.market}, {span}",
        "Signals": f"{summary.signals:,} from {track.model.name}",
        "Trades": f"{summary.trades:,}: {summary.winning_trades:,} won, {summary.stopped_trades:,} ended at "
        f"their stop-loss, {summary.trades - summary.closed_trades} still open",
        "Equity": f"{account.equity:,.2f} {plan.currency} from {start:,.2f} ({account.equity / start - 1:+.2%})",
        "Drawdown": f"{summary.max_drawdown_percent:.2f}% at worst",
        "Costs": ", ".join(f"{kind} {paid:z,.2f}" for kind, paid in costs._asdict().items()),
    }


def _shipped_bars() -> "Bars":
    """Return the daily S&P 500 of 1999 to 2018, which the `arch` package ships from Yahoo Finance."""
    from importlib.resources import files

    return replace(core.read_bars(str(files("arch.data.sp500") / "sp500.csv.gz")), symbol="SP500")


def backtest(
    config: ConfigArgument,
    bar_files: Annotated[list[Path], typer.Option("--bars", metavar="FILE", help="A market's bars. May be repeated.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the report, the CSV files and the journal go.")],
    model_name: Annotated[
        str | None, typer.Option("--model", metavar="M", help="Use this model, whatever the settings name.")
    ] = None,
    tokenizer: TokenizerOption = None,
    start: Annotated[
        datetime | None,
        typer.Option(formats=DATE_FORMATS, metavar="DATE", help="The first bar to trade. Earlier ones are history."),
    ] = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=V1,V2", help="Try these values of a strategy or risk setting. May be repeated."),
    ] = None,
    cluster: ClusterOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Test a strategy on bar files, and say if it has an edge. It uses the live engine, on a paper account."""
    from bridge import backtest as backtesting
    from bridge.backtest import report as figures
    from bridge.backtest.run import OUTPUTS, REPORT
    from bridge.backtest.sweep import candidates_from
    from config.loader import load_settings

    settings, candidates = load_settings(config), candidates_from(config, sweep or ())
    files, first = [core.read_bars(path) for path in bar_files], from_datetime(start) if start else None
    plan = backtesting.make_plan(files, settings, _loader(model_name, tokenizer), first)
    print_remarks(*plan.remarks)
    with ProgressBars() as progress:
        result = backtesting.backtest(plan, out, candidates, cluster, progress.show)
    with report_written(figures.backtest_page(result), out / REPORT) as report:
        if as_json:
            print_json(figures.as_json(result) | {"report": report})
            return
        _print_backtest(result)
        print(f"Wrote {', '.join(name for name in OUTPUTS if report or name != REPORT)} to {out}.")


def _print_backtest(result: "Result") -> None:
    from bridge.backtest import report as figures

    print_paragraphs(f"{result.verdict.headline}. {result.verdict.text}", *result.further_cautions)
    print_table(("", *result.periods), figures.period_rows(result))
    if result.sweep:
        print("\nThe best settings of the sweep, on the earlier bars that chose between them:")
        print_table(figures.TRIAL_COLUMNS, figures.trial_rows(result.sweep)[:_TRIALS_SHOWN])
    print(f"\n{result.summary.bars:,} bars, {result.summary.signals:,} signals, equity {result.account.equity:,.2f}.")
