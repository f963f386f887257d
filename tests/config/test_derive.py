import pytest

from config.derive import derive_live
from config.loader import load_settings

PAPER = r"""
markets:
  - XAUUSD.r M15
  - {symbol: "US100#", timeframe: H1, hours: 16:30-23:00, cron: "*/30 * * * mon-fri"}
model: {name: garch, horizon: 6}
strategy: {enter_edge: 0.4}
risk: {risk_per_trade_percent: 2, max_lots: 0.05, cooldown_bars: 0, min_stop_ranges: 3,
       daily_loss: {percent: 1, reset: 22:00}}
terminal: {path: "C:\MT5\terminal64.exe"}
home: elsewhere
"""


def test_live_keeps_the_papers_model_and_takes_the_stricter_limits(barcast, tmp_path):
    (tmp_path / "paper.yaml").write_text(PAPER)
    assert barcast("init", tmp_path, "--live", "--commission", 3).returncode == 0
    paper, live = (load_settings(tmp_path / name) for name in ("paper.yaml", "live.yaml"))
    same = {"markets", "model", "strategy", "terminal"}
    assert live.model_dump(include=same) == paper.model_dump(include=same)
    assert (live.mode, live.allow_real_money, live.instance, live.home) == ("expert", False, "live", None)
    assert (live.risk.risk_per_trade_percent, live.risk.max_lots, live.risk.cooldown_bars) == (0.25, 0.05, 3)
    assert (live.risk.min_stop_ranges, live.risk.daily_loss, live.commission_per_lot) == (3, paper.risk.daily_loss, 3)


def test_live_does_not_run_until_account_and_commission_are_given(barcast, tmp_path):
    assert "barcast init" in barcast.error("init", tmp_path, "--live")
    barcast("init", tmp_path)
    barcast("init", tmp_path, "--live")
    message = barcast.error("run", tmp_path / "live.yaml")
    for key in ("terminal.login", "terminal.server", "commission_per_lot"):
        assert f"{key}: give" in message
    assert message.count("live.yaml, line") == 3


def test_loose_floors_and_a_symbols_own_lots_are_tightened_too(tmp_path):
    loose = "risk: {daily_loss: 20, drawdown: {percent: 50, trailing: true}}\nsymbols: {EURUSD: {max_lots: 10}}"
    (tmp_path / "paper.yaml").write_text(f"markets: [EURUSD H1]\nmodel: garch\n{loose}")
    (tmp_path / "live.yaml").write_text(derive_live(tmp_path / "paper.yaml"))
    limits = load_settings(tmp_path / "live.yaml").limits_for("EURUSD")
    assert (limits.daily_loss.percent, limits.drawdown.percent, limits.drawdown.trailing, limits.max_lots) == (
        2,
        6,
        True,
        0.1,
    )


@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        ("", ["edge", "edge"]),
        ("strategy: follow", ["edge", "edge"]),
        ("strategy: {name: follow, enter_edge: 0.25}", ["edge", "edge"]),
        ("strategy: {name: follow, enter_edge: 0.3}", ["follow", "follow"]),
        ("strategy: trend", ["trend", "trend"]),
        ("  - {symbol: US500, timeframe: H1, strategy: follow}\nstrategy: trend", ["trend", "trend", "edge"]),
        ("  - {symbol: US500, timeframe: H1, model: {name: garch, calibrate: false}}", ["edge", "edge", "follow"]),
    ],
)
def test_an_untouched_follow_becomes_edge_wherever_that_demands_evidence(tmp_path, lines, wanted):
    (tmp_path / "paper.yaml").write_text(f"model: garch\nmarkets:\n  - EURUSD H1\n  - GBPUSD M15\n{lines}")
    (tmp_path / "live.yaml").write_text(derive_live(tmp_path / "paper.yaml"))
    live = load_settings(tmp_path / "live.yaml")
    assert [(market.strategy or live.strategy).name for market in live.markets] == wanted
    assert [str(market) for market in live.markets[:2]] == ["EURUSD H1", "GBPUSD M15"]


def test_init_says_why_it_wrote_edge(barcast, tmp_path):
    barcast("init", tmp_path)
    said = barcast("init", tmp_path, "--live").stdout
    assert "EURUSD H1 is now `edge`" in said
    assert "has shown that it can predict direction" in said
    assert load_settings(tmp_path / "live.yaml").strategy.name == "edge"
