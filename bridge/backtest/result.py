"""A result as a table for people, and as plain values for programs.

All that a backtest found.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from bridge.backtest.performance import Performance, Sharpe, equity_curve, measure, read_trades
from bridge.backtest.plan import Plan
from bridge.backtest.sweep import Sweep
from bridge.backtest.verdict import Verdict, find_cautions, judge
from bridge.journal import Journal
from bridge.reporting.metrics import Curve, Summary, summarise
from core.market.clock import ServerTime, format_time
from strategies.account import Account

TRIAL_COLUMNS = ("Trial", "Trades", "Return", "Drawdown", "Sharpe")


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


def conclude(plan: Plan, journal: Journal, account: Account, sweep: Sweep | None) -> Result:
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
