"""Each position of a replay, with the costs that only its bars can tell."""

from dataclasses import replace

from bridge.backtest.plan import Plan
from bridge.journal import Journal
from bridge.terminal.replay import ReplayTerminal
from bridge.trades import Costs, Trade, fills_by_position, trade_of
from core.servertime import ServerTime
from strategies.account import Account, Cause, Fill, money_per_price

FILE_ENDED = "file ended"


def read_trades(journal: Journal, plan: Plan, account: Account) -> list[Trade]:
    """Return the positions in the order in which they opened."""
    terminal = ReplayTerminal([track.recording for track in plan.tracks], plan.settings.paper.leverage)
    last_quotes = {
        track.bars.symbol: track.bars.timeframe.close_time(track.bars.last_time) - 1 for track in plan.tracks
    }
    still_open, trades = {position.ticket: position for position in account.positions}, []

    def money(fill: Fill, distance: float) -> float:
        terminal.time = fill.time
        return distance * abs(fill.lots) * money_per_price(fill.symbol, fill.price, terminal)

    def spread_at(symbol: str, time: ServerTime) -> float:
        terminal.time = time
        quote = terminal.quote(symbol)
        return quote.ask - quote.bid

    def slippage_of(fill: Fill) -> float:
        terminal.time = fill.time
        return terminal.contract(fill.symbol).slippage(plan.settings.paper.slippage_points)

    for fills in fills_by_position(journal):
        entry, last, symbol = fills[0], fills[-1], fills[0].symbol
        held = still_open.get(entry.position)
        # Bars are bid prices, so the spread is paid by the buy. An open short is valued as if it had made that buy.
        spread = sum(money(fill, spread_at(symbol, fill.time)) for fill in fills if fill.lots > 0)
        if held and held.lots < 0:
            spread += money(entry, spread_at(symbol, last_quotes[symbol]))
        slippage = sum(money(fill, slippage_of(fill)) for fill in fills if fill.cause != Cause.TAKE_PROFIT)
        trade = trade_of(fills, held)
        is_cut_short = trade.exit == Cause.SIGNAL and last.time == last_quotes[symbol]
        trades.append(
            replace(
                trade,
                exit=FILE_ENDED if is_cut_short else trade.exit,
                costs=trade.costs._replace(spread=round(spread, 2) + 0.0, slippage=round(slippage, 2) + 0.0),
                value=money(entry, entry.price if entry.lots > 0 else -entry.price),
            )
        )
    return trades


def total_costs(trades: list[Trade]) -> Costs:
    return Costs(*(round(sum(kind), 2) for kind in zip(*(trade.costs for trade in trades), strict=True)))
