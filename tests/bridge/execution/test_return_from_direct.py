"""The EA back in charge after a spell of direct orders, which it has watched from its chart or missed altogether."""

import pytest

pytestmark = pytest.mark.parametrize("mode", ["expert"])


@pytest.fixture(params=["on its chart", "removed"])
def leave_to_direct_orders(request):
    def leave(stage):
        if request.param == "removed":
            stage.expert.kill()
        stage.launch(mode="direct").wait(100)

    return leave


def give_back(stage):
    stage.launch(mode="expert").tick(5)
    if not stage.expert.is_running:
        stage.expert.restart()
    return stage


def test_it_does_not_restore_a_stop_that_direct_orders_have_since_tightened(staged, leave_to_direct_orders):
    stage = staged().next_bar(1)
    first = stage.position
    leave_to_direct_orders(stage)
    stage.model.deviation = 0.001
    assert stage.next_bar().position.sl > first.sl
    stage.standin.remove_stop(first.ticket)
    give_back(stage).wait(30)
    assert [position.sl for position in stage.standin.positions()] != [first.sl]
    assert all(position.sl for position in stage.wait(40 * stage.is_netting).standin.positions())


def test_it_does_not_close_what_a_direct_order_is_still_closing(staged, leave_to_direct_orders):
    stage = staged().next_bar(1)
    leave_to_direct_orders(stage)
    stage.standin.fail_order("timeout", 10012, fills=True, after=30)
    stage.standin.remove_stop(stage.next_bar(0).position.ticket)
    assert give_back(stage).wait(40).held == []
    assert len(stage.standin.deals()) == 2
