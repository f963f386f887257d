import pytest

from config.loader import load_settings
from config.markets import Cron
from core import BarcastError
from core.market.clock import format_time
from strategies.parameters import Session
from tests.stopwatch import utc


def markets(tmp_path, text):
    (tmp_path / "my.yaml").write_text(f"model: garch\nmarkets:\n{text}")
    return load_settings(tmp_path / "my.yaml").markets


def test_markets_are_read_in_their_short_and_long_forms(tmp_path):
    found = markets(tmp_path, "- Volatility 75 Index h1\n- symbol: BTCUSD#\n  timeframe: m15\n  hours: 22:00-6:00")
    assert list(map(str, found)) == ["Volatility 75 Index H1", "BTCUSD# M15"]
    assert found[1].hours == Session(22 * 3600, 8 * 3600)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- EURUSD", 'line 3: markets: give a timeframe too, as in "EURUSD H1"'),
        ("- EURUSD H1\n- GBPUSD H5", 'line 4: markets.timeframe: "H5" is not a timeframe'),
        ("- EURUSD H1\n- EURUSD H1", "EURUSD H1 is listed twice"),
        ("- EURUSD H1\n- EURUSD H4", "Give one `trade: false`"),
        ("- {symbol: A, timeframe: H1, evry: 2}", "Did you mean every?"),
        ("- #US500 H1", "Quote a symbol that starts with #"),
        ("- {symbol: A, timeframe: D1, hours: 9:00-17:00}", "use `cron`"),
        ("- {symbol: A, timeframe: H1, hours: 9-5}", "not a time of day"),
        ("- {symbol: A, timeframe: H1, cron: 0 9 * * 1-5}", "write weekdays as names"),
        ("- {symbol: A, timeframe: H1, cron: 0 9 1 * mon}", "not both"),
        ("- {symbol: A, timeframe: H1, cron: 0 9 30 2 *}", "never comes"),
        ("- {symbol: A, timeframe: H1, cron: 0 25 * * *}", "not a cron expression"),
        ("- {symbol: A, timeframe: H1, cron: 0 9 * * *, every: 2}", "`every` or `cron`"),
    ],
)
def test_mistakes_in_markets_are_explained(tmp_path, text, message):
    with pytest.raises(BarcastError) as caught:
        markets(tmp_path, text)
    assert message in str(caught.value)


@pytest.mark.parametrize(("days", "fires"), [("mon-fri", "12"), ("Sun-Thu", "14"), ("sat,tuesday", "13")])
def test_cron_weekdays_mean_what_they_say(days, fires):
    friday = int(utc("2024-01-12 09:00"))
    assert format_time(Cron(f"0 9 * * {days}").first_from(friday)) == f"2024-01-{fires} 09:00:00"


@pytest.mark.parametrize(("hour", "deadline"), [(21, None), (22, 26), (27, 30), (30, None)])
def test_a_session_over_midnight_cuts_the_time_to_enter(hour, deadline):
    assert Session.parse("22:00-06:00").deadline(hour * 3600, (hour + 4) * 3600) == (deadline and deadline * 3600)
