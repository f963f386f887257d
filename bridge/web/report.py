"""A backtest's report."""

from bridge.backtest.figures import TRIAL_COLUMNS, period_rows, trial_rows
from bridge.backtest.result import Result
from bridge.backtest.trades import total_costs
from bridge.web.pages import render
from bridge.web.plots import growth_plot, random_plot
from bridge.web.replays import replay_values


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
