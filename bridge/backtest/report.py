"""The demo's report. It has no Sharpe ratio and no test against chance, since its bars are no evidence.

A backtest's report.

The tables that the reports of a backtest and of the demo share.
"""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

from bridge.backtest.performance import equity_curve, holding_curve, total_costs
from bridge.backtest.plan import Plan
from bridge.backtest.result import TRIAL_COLUMNS, Result, period_rows, trial_rows
from bridge.backtest.result import as_json as as_json
from bridge.backtest.verdict import find_cautions
from bridge.journal import Journal
from bridge.journal.history import decisions
from bridge.reporting.metrics import Summary, Trade
from bridge.reporting.pages import render
from bridge.reporting.plots import growth_plot, random_plot
from bridge.reporting.wording import format_holding, format_minute
from core.market.clock import format_time
from core.models.charts import forecast_figure
from strategies.account import Account

_TRADES_SHOWN = 20

_DECISIONS_SHOWN = 8


def replay_values(plan: Plan, trades: Sequence[Trade]) -> dict[str, object]:
    """Return what the template `replay.html` reads of the plan and its trades."""
    return {
        "plan": plan,
        "markets": [str(track.chosen) for track in plan.played],
        "models": dict.fromkeys(track.model.name for track in plan.played),
        "span": f"{format_time(plan.begins)[:10]} to {format_time(plan.ends)[:10]}",
        "trade_rows": _trade_rows(plan, trades),
        "settings": _settings(plan),
    }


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


def backtest_page(result: Result) -> str:
    plan, judged = result.plan, result.unseen or result.whole
    plots = {"growth": growth_plot(result.whole.equity, result.whole.holding, plan.trained_until)}
    if judged.trades:
        plots["random"] = random_plot(judged.profit_at_opens, judged.random_profits, plan.currency)
    return render(
        "backtest.html",
        plots,
        **replay_values(plan, result.whole.trades),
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
    [track] = plan.tracks
    equity = equity_curve(journal, plan).since(plan.begins)
    holding = holding_curve(plan, equity.times)
    plots = {"growth": growth_plot(equity, holding, plan.trained_until)}
    signal = journal.last_signal(track.bars.symbol, track.bars.timeframe)
    if signal and (forecast := journal.forecast_behind(signal)):
        plots["forecast"] = forecast_figure(forecast, track.bars, history=60, title="")
    latest = reversed(deque(decisions(journal), _DECISIONS_SHOWN))
    return render(
        "demo.html",
        plots,
        **replay_values(plan, trades),
        summary=summary,
        account=account,
        is_seen=is_seen,
        cautions=find_cautions(plan, journal),
        equity=equity,
        holding=holding,
        costs=sum(total_costs(trades)),
        decisions=[(format_minute(one.bar_time), format_holding(one.lots), one.reason) for one in latest],
    )
