"""All that a backtest found."""

from collections.abc import Iterator
from dataclasses import dataclass

from bridge.backtest.cautions import find_cautions
from bridge.backtest.curves import equity_curve
from bridge.backtest.performance import Performance, measure
from bridge.backtest.plan import Plan
from bridge.backtest.sweep import Sweep
from bridge.backtest.trades import read_trades
from bridge.backtest.verdict import Verdict, judge
from bridge.journal import Journal
from bridge.journal.summary import Summary, summarise
from core.servertime import ServerTime, format_time
from strategies.account import Account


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
