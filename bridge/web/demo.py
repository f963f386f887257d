"""The demo's report. It has no Sharpe ratio and no test against chance, since its bars are no evidence."""

from collections.abc import Sequence

from bridge.backtest.cautions import find_cautions
from bridge.backtest.curves import equity_curve, holding_curve
from bridge.backtest.plan import Plan
from bridge.backtest.trades import total_costs
from bridge.journal import Journal
from bridge.journal.summary import Summary
from bridge.trades import Trade
from bridge.web.pages import render
from bridge.web.plots import growth_plot
from bridge.web.replays import replay_values
from bridge.wording import format_holding, format_minute
from core.charts import forecast_figure
from strategies.account import Account

_DECISIONS_SHOWN = 8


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
    decisions = journal.query(
        "SELECT bar_time, lots, reason FROM signals ORDER BY sequence DESC LIMIT ?", (_DECISIONS_SHOWN,)
    )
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
        costs=sum(total_costs(list(trades))),
        decisions=[(format_minute(time), format_holding(lots), reason) for time, lots, reason in decisions],
    )
