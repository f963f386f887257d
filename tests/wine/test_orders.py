"""Every call that direct execution makes is one that the real package takes."""

import json

from bridge.mt5.link import ChildLink
from config.schema import TerminalSettings
from tests.bridge.execution.stage import ACCOUNTS, FILLINGS, Stage

NO_TERMINAL = -10004  # what a well-formed call gets. A malformed one gets -2, or raises.


def calls_of_direct_execution(folder):
    """Open, tighten, close in part, reverse and close, in each filling mode and on both kinds of account."""
    calls = []
    for account in ACCOUNTS:
        for filling, fields in FILLINGS.items():
            (home := folder / f"{account}-{filling}").mkdir()
            stage = Stage(home, "direct", account, "2024-01-09 10:33", symbol_fields={"EURUSD": fields})
            stage.standin.calls = calls
            strategy = {"name": "follow", "trailing_stop": True, "reward_to_risk": 2 if account == "hedging" else None}
            stage.begin(strategy=strategy).next_bar(1)
            stage.model.deviation = 0.001
            stage.next_bar().standin.change(symbol_fields={"EURUSD": fields | {"volume_max": 0.2}})
            assert stage.begin().next_bar(-1).held == [-0.2]
            assert stage.next_bar(0).held == []
            stage.close()
    return calls


def test_every_order_and_trading_call_passes_the_packages_own_checks(windows, tmp_path):
    calls = [call for call in calls_of_direct_execution(tmp_path) if call[0] not in ("initialize", "symbols_get")]
    calls = list({json.dumps(call): call for call in calls}.values())
    requests = [arguments[0] for name, arguments, _ in calls if name == "order_send"]
    deals = {(r["type_filling"], r["type"], "position" in r, r["volume"]) for r in requests if r["action"] == 1}
    # A buy and a sell to open, the first closed in two parts and the second whole.
    kinds = [(0, False, 0.3), (1, True, 0.2), (1, True, 0.1), (1, False, 0.2), (0, True, 0.2)]
    assert deals == {(filling, *kind) for filling in (0, 1, 2) for kind in kinds}
    assert {bool(request["tp"]) for request in requests if request["action"] == 6} == {False, True}
    assert {name for name, _, _ in calls} >= {"positions_get", "orders_get", "history_deals_get", "order_calc_profit"}

    real = ChildLink(TerminalSettings(wine=windows.settings), trading=True)
    try:
        for name, arguments, keywords in calls:
            reply = real.call(name, arguments, keywords, 60)
            assert reply.code == NO_TERMINAL, (name, arguments, keywords, reply)
        assert real.call("order_send", [requests[0] | {"volume": 1}], {}, 60).code == -2
    finally:
        real.close()
