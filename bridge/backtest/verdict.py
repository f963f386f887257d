"""What a replay comes to, in plain words.

The cautions say what its figures do not show: bars that cannot be trusted, and entries that a limit or halt refused.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from bridge.backtest.performance import FEWEST_DAYS, RANDOM_RUNS, Performance
from bridge.backtest.plan import Plan
from bridge.engine.decisions import PASSING_REFUSALS
from bridge.engine.guard import GuardState
from bridge.journal import Journal
from bridge.journal.history import WantedPosition, halts, wanted_positions
from core.evaluation.verdict import name_suspects
from core.market.bars import suspect_bars
from core.market.clock import DAY, format_time

FEWEST_TRADES = 30
MOST_RANDOM_BETTER = 0.01

# A spell of refusals is worth telling if it has so many entries, and lasts so long or such a share of the replay.
_FEWEST_REFUSALS = 5
_LONG_SPELL_SECONDS, _LONG_SPELL_SHARE = 14 * DAY, 0.1
_NOTABLE_SHARE = 0.25  # of the signals that wanted a position
_MOST_MARKETS_TOLD = 3
_AMOUNT = re.compile(r"-?\d[\d,.]*")


@dataclass(frozen=True)
class Cautions:
    """Each is in whole sentences."""

    suspects: tuple[str, ...]
    is_spoilt: bool  # by a suspect bar among those that were played
    limits: tuple[str, ...]
    has_ended: bool  # the trading of the whole account, before the bars did

    def __iter__(self) -> Iterator[str]:
        return iter((*self.suspects, *self.limits))


def find_cautions(plan: Plan, journal: Journal) -> Cautions:
    suspects, is_spoilt = [], False
    for track in plan.tracks:
        found = suspect_bars(track.bars)
        if played := [bar for bar in found if bar.time >= plan.begins]:
            is_spoilt = True
            suspects.append(f"{name_suspects(track.bars, played)} Correct the file, or leave out that period.")
        if earlier := [bar for bar in found if bar.time < plan.begins]:
            suspects.append(f"{name_suspects(track.bars, earlier)} That is before the first trade.")
    limits, has_ended = _on_limits(plan, journal)
    return Cautions(tuple(suspects), is_spoilt, tuple(limits), has_ended)


def _on_limits(plan: Plan, journal: Journal) -> tuple[list[str], bool]:
    last_opens = {track.bars.symbol: track.bars.last_time for track in plan.tracks}  # no later signal can be filled
    wanted = [one for one in wanted_positions(journal) if one.time <= last_opens[one.symbol]]
    spell, has_ended = _longest_spell(wanted, plan, "Trading")
    # No one resumes a replay, so every halt but one that lasts was the daily loss limit's, and ended at the reset.
    days, said, guard = halts(journal), [], journal.recall(GuardState.NAME, GuardState) or GuardState()
    daily = plan.settings.risk.daily_loss
    if guard.latch and not (guard.latch_is_daily and daily and daily.resume_at_reset):
        time, why = days.pop()
        said.append(f"Trading stopped at {format_time(time)}, because {why}. Live, it would wait for `barcast resume`.")
        has_ended = True
    if days:
        said.append(f"The daily loss floor stopped trading on {len(days):,} day{'s' * (len(days) > 1)}.")
    if spell:
        return [*said, spell], has_ended
    markets = defaultdict(list)
    for one in wanted:
        markets[one.symbol].append(one)
    told = (
        _longest_spell(own, plan, f"Trading in {symbol}")[0] or _share_refused(own, f"A position in {symbol}")
        for symbol, own in markets.items()
    )
    each = list(filter(None, told))
    if (more := len(each) - _MOST_MARKETS_TOLD) > 0:
        each[_MOST_MARKETS_TOLD:] = [f"Entries were often refused in {more} more of the markets. See signals.csv."]
    return [*said, *each], has_ended


def _longest_spell(wanted: Sequence[WantedPosition], plan: Plan, subject: str) -> tuple[str, bool]:
    """Tell of the refusals that the trading ended in, or else of their longest spell. Return which it is."""
    lasting = [one for one in wanted if one.refusal not in PASSING_REFUSALS]
    long = min(_LONG_SPELL_SECONDS, _LONG_SPELL_SHARE * (plan.ends - plan.begins))
    spells = [
        spell
        for is_refused, group in groupby(lasting, lambda one: bool(one.refusal))
        if is_refused and len(spell := list(group)) >= _FEWEST_REFUSALS and spell[-1].time - spell[0].time >= long
    ]
    if not spells:
        return "", False
    if (last := spells[-1])[-1] is lasting[-1]:
        how, since = "never began" if len(last) == len(lasting) else "ended", format_time(last[0].time)
        return f"{subject} {how}: all {len(last):,} entries from {since} on were refused, {_why(last)}.", True
    spell = max(spells, key=lambda spell: spell[-1].time - spell[0].time)
    span = f"from {format_time(spell[0].time)} to {format_time(spell[-1].time)}"
    paused = f"{subject} paused {span}: all {len(spell):,} entries were refused, {_why(spell)}."
    return f"{paused} {_share_refused(wanted, 'In all, a position')}".rstrip(), False


def _share_refused(wanted: Sequence[WantedPosition], subject: str) -> str:
    refused = [one for one in wanted if one.refusal]
    is_notable = len(refused) >= max(_FEWEST_REFUSALS, _NOTABLE_SHARE * len(wanted))
    if not (is_notable or 0 < len(refused) == len(wanted)):
        return ""
    return (
        f"{subject} was refused on {len(refused):,} of the {len(wanted):,} signals that wanted one, "
        f"from {format_time(refused[0].time)} to {format_time(refused[-1].time)}, {_why(refused)}."
    )


def _why(refused: Sequence[WantedPosition]) -> str:
    """Give the commonest reason. Reasons that differ only in their amounts are one."""
    kinds = [_AMOUNT.sub("", one.refusal) for one in refused]
    [(kind, count)] = Counter(kinds).most_common(1)
    return f"{f'{count:,} of them ' * (count < len(refused))}because {refused[kinds.index(kind)].refusal}"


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
