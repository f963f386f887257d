"""The tables that the reports of a backtest and of the demo share."""

from collections.abc import Sequence
from pathlib import Path

from bridge.backtest.plan import Plan
from bridge.trades import Trade
from bridge.wording import format_minute
from core.servertime import format_time

_TRADES_SHOWN = 20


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
