"""A broker may close a position and open it again in its own name. It is still Barcast's."""

import pytest

from tests.standin.server import serving

# By their places in MQL5's ENUM_DEAL_REASON.
REASONS = {"rollover": 7, "variation margin": 8, "split": 9, "corporate action": 10}


def reopen(standin, held, reason):
    deal = {"position_id": held.identifier, "reason": reason, "symbol": held.symbol, "magic": 0, "comment": ""}
    with serving(standin.world) as dealer:
        for entry, side in ((1, 1 - held.type), (0, held.type)):
            dealer._add_deal(entry=entry, type=side, volume=held.volume, price=held.price_current, profit=0.0, **deal)


@pytest.mark.parametrize("account", ["netting"])  # where the deals must vouch for a position
@pytest.mark.parametrize("reason", REASONS)
def test_a_reopened_position_is_still_managed_and_was_not_closed_by_hand(staged, reason):
    stage = staged().next_bar(1)
    stage.judged = False
    reopen(stage.standin, stage.position, REASONS[reason])
    if stage.expert:
        stage.expert.restart()
    stage.wait(10)
    assert stage.column("SELECT cause FROM fills ORDER BY ticket") == ["signal", "rollover", "rollover"]
    assert stage.next_bar(-1).wait(10).held == [-0.3]
