"""What a backtest comes to, in plain words."""

from dataclasses import dataclass, replace

from bridge.backtest.cautions import Cautions
from bridge.backtest.curves import FEWEST_DAYS
from bridge.backtest.performance import RANDOM_RUNS, Performance

FEWEST_TRADES = 30
MOST_RANDOM_BETTER = 0.01


@dataclass(frozen=True)
class Verdict:
    has_edge: bool
    headline: str
    text: str


def judge(unseen: Performance | None, currency: str, cautions: Cautions) -> Verdict:
    """A suspect bar leaves nothing to judge, and an account that stopped trading has shown no edge."""
    if cautions.is_spoilt:
        return Verdict(False, "No verdict", " ".join(["The figures rest on suspect prices.", *cautions.suspects]))
    if cautions.has_ended and unseen and unseen.trades:
        return Verdict(False, "Trading ended early", " ".join([*cautions.limits, _made(unseen, currency)]))
    verdict = _judge_trades(unseen, currency)
    return replace(verdict, text=" ".join([verdict.text, *cautions.limits]))


def _made(period: Performance, currency: str) -> str:
    count = len(period.trades)
    return (
        f"{count:,} trade{'s' * (count > 1)} in {period.days:,} trading days {'made' if period.profit > 0 else 'lost'} "
        f"{abs(period.profit):,.2f} {currency} after costs of {sum(period.costs):,.2f}."
    )


def _judge_trades(unseen: Performance | None, currency: str) -> Verdict:
    """Judge the bars that no model was trained on. An edge has to beat both not trading and random entries."""
    if unseen is None:
        return Verdict(False, "No evidence", "The model was trained on all of these bars. Give later ones.")
    count, sharpe, better = len(unseen.trades), unseen.sharpe, unseen.random_better
    if better is None:
        return Verdict(False, "No trades", "No position was opened. Each decision's reason is in signals.csv.")
    made = _made(unseen, currency)
    if sharpe is None or count < FEWEST_TRADES:
        needed = f"It takes {FEWEST_TRADES} trades and {FEWEST_DAYS} days to tell skill from luck."
        return Verdict(False, "Too little to judge", f"{made} {needed}")
    facts = (
        f"{made} The Sharpe ratio is {sharpe.value:z.2f} (95% interval {sharpe.low:z.2f} to {sharpe.high:z.2f}), and "
        f"{round(better * RANDOM_RUNS):,} of {RANDOM_RUNS:,} runs with random entries did better."
    )
    has_timing = better <= MOST_RANDOM_BETTER
    if sharpe.low > 0 and has_timing:
        caution = "Luck is an unlikely cause, unless these settings were picked on these bars. Confirm it on paper."
        return Verdict(True, "An edge on these bars", f"{facts} {caution}")
    if sharpe.low > 0:
        why = (
            "The timing is not clearly better than chance. The gain may come from the way the market went, "
            "or from stops that fill better in bars than they would live."
        )
    elif sharpe.high < 0:
        why = "The timing beats chance, but costs eat it." if has_timing else "The loss is more than bad luck."
    else:
        why = "The result is within what luck gives."
    return Verdict(False, "No edge", f"{facts} {why}")
