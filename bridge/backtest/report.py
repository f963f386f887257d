"""A backtest's result as tables for people, as plain values for programs, and as a page. The demo's page too."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bridge.backtest.performance import (
    Performance,
    Sharpe,
    equity_curve,
    holding_curve,
    total_costs,
)
from bridge.backtest.plan import Plan
from bridge.backtest.run import Result
from bridge.backtest.sweep import Sweep
from bridge.backtest.verdict import find_cautions
from bridge.journal import Journal
from bridge.journal.history import decisions
from bridge.reporting.metrics import Curve, Summary, Trade
from bridge.reporting.pages import render
from bridge.reporting.plots import growth_plot, random_plot
from bridge.reporting.wording import format_holding, format_minute
from core.market.clock import format_time
from core.models.charts import Figure, forecast_figure
from strategies.account import Account

TRIAL_COLUMNS = ("Trial", "Trades", "Return", "Drawdown", "Sharpe")
_TRADES_SHOWN, _DECISIONS_SHOWN = 20, 8


def period_rows(result: Result) -> list[tuple[str, ...]]:
    """Return a label, and then a cell for each of `result.periods`."""
    columns = [_cells(period, result.plan.currency) for period in result.periods.values()]
    return [(label, *(column[label] for column in columns)) for label in columns[0]]


def trial_rows(sweep: Sweep) -> list[tuple[str, ...]]:
    return [
        (str(one.candidate), f"{one.trades:,}", f"{one.gain:+z.2%}", f"{one.drawdown:.2%}", f"{one.sharpe:z.2f}")
        for one in sweep.trials
    ]


def as_json(result: Result) -> dict[str, Any]:
    plan, cutoff, sweep = result.plan, result.plan.trained_until, result.sweep
    markets = [
        {
            "symbol": track.bars.symbol,
            "timeframe": track.bars.timeframe.name,
            "model": track.model.name,
            "saw_these_bars": track.model.saw(int(track.bars.seconds[plan.first_signal(track)])),
            "contract": asdict(track.recording.contract),
        }
        for track in plan.played
    ]
    return {
        **asdict(result.summary),
        **_values(result.whole),
        "equity": result.account.equity,
        "balance": result.account.balance,
        "currency": plan.currency,
        "last": format_time(plan.ends),
        "verdict": asdict(result.verdict),
        "cautions": result.cautions,
        "includes_training_period": result.unseen is not result.whole,
        "trained_until": None if cutoff is None else format_time(cutoff),
        "after_training": result.unseen and _values(result.unseen),
        "markets": markets,
        "assumptions": plan.remarks,
        "sweep": sweep and _sweep_values(sweep),
    }


def _cells(period: Performance, currency: str) -> dict[str, str]:
    costs, better = period.costs, period.random_better
    return {
        "From": format_time(period.since)[:10],
        "Return": f"{period.equity.gain:+z.2%}",
        "Worst drawdown": f"{period.equity.max_drawdown:.2%}",
        "Sharpe (95% interval)": _sharpe_cell(period.sharpe),
        "Trades (won)": f"{len(period.trades):,} ({period.won:,})",
        f"Profit after costs, {currency}": f"{period.profit:+z,.2f}",
        **{f"{name.capitalize()} paid": f"{cost:z,.2f}" for name, cost in costs._asdict().items()},
        "Holding: return": f"{period.holding.gain:+z.2%}",
        "Holding: drawdown": f"{period.holding.max_drawdown:.2%}",
        "Holding: Sharpe": _sharpe_cell(period.holding_sharpe),
        "Random entries that did better": "n/a" if better is None else f"{better:.1%}",
    }


def _sharpe_cell(sharpe: Sharpe | None) -> str:
    return "n/a" if sharpe is None else "{:z.2f} ({:z.2f} to {:z.2f})".format(*sharpe)


def _values(period: Performance) -> dict[str, Any]:
    return {
        "first": format_time(period.since),
        "days": period.days,
        "trades": len(period.trades),
        "profit": period.profit,
        **_curve_values(period.equity, period.sharpe),
        "costs": period.costs._asdict(),
        "holding": _curve_values(period.holding, period.holding_sharpe),
        "random_entries_better": period.random_better,
    }


def _curve_values(curve: Curve, sharpe: Sharpe | None) -> dict[str, Any]:
    return {
        "return_percent": round(100 * curve.gain, 2),
        "max_drawdown_percent": round(100 * curve.max_drawdown, 2),
        "sharpe": sharpe and round(sharpe.value, 3),
        "sharpe_interval": sharpe and [round(sharpe.low, 3), round(sharpe.high, 3)],
    }


def _sweep_values(sweep: Sweep) -> dict[str, Any]:
    trials = [
        {
            "settings": trial.candidate.values,
            "trades": trial.trades,
            "return_percent": round(100 * trial.gain, 2),
            "max_drawdown_percent": round(100 * trial.drawdown, 2),
            "sharpe": round(trial.sharpe, 3),
        }
        for trial in sweep.trials
    ]
    chosen = sweep.trials[0].candidate.values
    return {"chosen": chosen, "split": format_time(sweep.split), "p_value": sweep.p_value, "trials": trials}


def backtest_page(result: Result) -> str:
    plan, judged = result.plan, result.unseen or result.whole
    plots = {"growth": growth_plot(result.whole.equity, result.whole.holding, plan.trained_until)}
    if judged.trades:
        plots["random"] = random_plot(judged.profit_at_opens, judged.random_profits, plan.currency)
    return _page(
        "backtest.html",
        plots,
        plan,
        result.whole.trades,
        summary=result.summary,
        account=result.account,
        result=result,
        judged=judged,
        period_rows=period_rows(result),
        market_rows=_market_rows(result),
        trial_columns=TRIAL_COLUMNS,
        trial_rows=trial_rows(result.sweep) if result.sweep else [],
    )


def _market_rows(result: Result) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for track in result.plan.played:
        trades = [trade for trade in result.whole.trades if trade.symbol == track.bars.symbol]
        counts = (len(trades), sum(trade.lots > 0 for trade in trades), len(track.bars) - track.first)
        money = (f"{sum(trade.profit for trade in trades):+z,.2f}", f"{sum(total_costs(trades)):z,.2f}")
        rows.append((str(track.chosen), *money, *(f"{count:,}" for count in counts)))
    return rows


def demo_page(
    plan: Plan, journal: Journal, summary: Summary, account: Account, trades: Sequence[Trade], is_seen: bool
) -> str:
    """It has no Sharpe ratio and no test against chance, since the demo's bars are no evidence."""
    [track] = plan.tracks
    equity = equity_curve(journal, plan).since(plan.begins)
    holding = holding_curve(plan, equity.times)
    plots = {"growth": growth_plot(equity, holding, plan.trained_until)}
    signal = journal.last_signal(track.bars.symbol, track.bars.timeframe)
    if signal and (forecast := journal.forecast_behind(signal)):
        plots["forecast"] = forecast_figure(forecast, track.bars, history=60, title="")
    latest = decisions(journal, latest=_DECISIONS_SHOWN)
    return _page(
        "demo.html",
        plots,
        plan,
        trades,
        summary=summary,
        account=account,
        is_seen=is_seen,
        cautions=find_cautions(plan, journal),
        equity=equity,
        holding=holding,
        costs=sum(total_costs(trades)),
        decisions=[(format_minute(one.bar_time), format_holding(one.lots), one.reason) for one in latest],
    )


def _page(template: str, plots: Mapping[str, Figure], plan: Plan, trades: Sequence[Trade], **values: object) -> str:
    """Render a template that extends `replay.html`."""
    return render(
        template,
        plots,
        plan=plan,
        markets=[str(track.chosen) for track in plan.played],
        models=dict.fromkeys(track.model.name for track in plan.played),
        span=f"{format_time(plan.begins)[:10]} to {format_time(plan.ends)[:10]}",
        trade_rows=_trade_rows(plan, trades),
        settings=_settings(plan),
        **values,
    )


def _trade_rows(plan: Plan, trades: Sequence[Trade]) -> list[tuple[str, ...]]:
    digits = {track.bars.symbol: track.recording.contract.digits for track in plan.tracks}
    return [
        (
            *(trade.symbol, f"{'Buy' if trade.lots > 0 else 'Sell'} {abs(trade.lots):g}"),
            *(f"{trade.profit:+z,.2f}", trade.exit),
            *(format_minute(trade.open_time), f"{trade.open_price:.{digits[trade.symbol]}f}"),
            "" if trade.close_time is None else format_minute(trade.close_time),
            "" if trade.close_price is None else f"{trade.close_price:.{digits[trade.symbol]}f}",
        )
        for trade in reversed(trades[-_TRADES_SHOWN:])
    ]


def _settings(plan: Plan) -> dict[str, str]:
    """Only the groups that decide trades. The others hold the account's login and this machine's paths."""
    settings = plan.settings
    own = {f"Strategy of {track.chosen}": track.chosen.strategy for track in plan.played}
    described = {}
    for title, group in ({"Strategy": settings.strategy} | own | {"Risk": settings.risk}).items():
        if group is not None:
            values = group.model_dump(mode="json", exclude_none=True)
            if "name" in values:
                values["name"] = Path(values["name"]).name
            if (cutoff := values.get("flat_before_weekend")) is not None:
                values["flat_before_weekend"] = f"{cutoff // 3600:02}:{cutoff // 60 % 60:02}"
            described[title] = ", ".join(f"{key} {_plain(value)}" for key, value in values.items())
    return described


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return f"({', '.join(f'{key} {_plain(part)}' for key, part in value.items())})"
    return f"{value:g}" if isinstance(value, float) else str(value)
