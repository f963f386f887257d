from types import SimpleNamespace

from bridge.live.history import _save
from config.markets import MarketSettings
from core.barfile import read_bars
from tests.synthetic import random_bars

BARS = random_bars(30, price=5000, digits=1, symbol="WDO")
MARKET = MarketSettings(symbol="WDO", timeframe="H1")


def terminal_with(bars):
    return SimpleNamespace(history=lambda *_: bars, contract=lambda _: SimpleNamespace(digits=3))


def test_prices_are_saved_in_the_digits_that_the_spread_counts(tmp_path):
    _save(terminal_with(BARS[:20]), MARKET, tmp_path)
    saved = read_bars(_save(terminal_with(BARS[10:]), MARKET, tmp_path).path)
    assert (len(saved), saved.digits) == (30, 3)


def test_a_users_own_file_of_the_same_name_is_kept(tmp_path):
    own = BARS[:20].to_frame().assign(note="mine").to_csv().encode()
    (tmp_path / "WDO_H1.csv").write_bytes(own)
    assert "is not as Barcast saved it" in _save(terminal_with(BARS), MARKET, tmp_path).problem
    assert (tmp_path / "WDO_H1.csv").read_bytes() == own
