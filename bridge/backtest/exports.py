"""The CSV files of a replay."""

from collections.abc import Iterable
from pathlib import Path

from bridge.backtest.plan import Plan
from bridge.exports import Described, export_journal
from bridge.journal import Journal
from bridge.trades import Trade


def export_replay(journal: Journal, plan: Plan, trades: Iterable[Trade], folder: Path) -> dict[str, int]:
    markets = {}
    for track in plan.tracks:
        window = track.model.window(track.bars.timeframe, (track.chosen.model or plan.settings.model).options)
        markets[track.bars.symbol] = Described(track.model, track.recording.contract.digits, window.horizon)
    return export_journal(journal, trades, markets, folder)
