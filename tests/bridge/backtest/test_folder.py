"""Carrying on after a kill, and what else may be in the folder."""

import pytest

from bridge.backtest import backtest, make_plan, playing
from bridge.backtest.run import OUTPUTS
from bridge.backtest.sweep import candidates_from
from bridge.engine.loop import Engine
from bridge.home import Home
from bridge.journal import Journal
from config.loader import load_settings
from core import BarcastError, Timeframe, load_model
from tests.bridge.backtest.conftest import outputs, plan_for
from tests.bridge.backtest.test_replay import Killed, everything
from tests.bridge.backtest.test_replay import run as run_demo
from tests.synthetic import random_bars
from tests.trading import Scripted

EURUSD, GBPUSD = random_bars(150), random_bars(150, price=1.3, seed=1, symbol="GBPUSD")


def test_a_run_that_is_killed_at_every_few_steps_ends_like_an_unbroken_one(tmp_path, monkeypatch):
    markets = [{"symbol": "EURUSD", "timeframe": "H1", "model": "scripted"}]
    risk = {"daily_loss": {"percent": 0.9, "resume_at_reset": True}, "flat_before_weekend": "20:00"}
    plan = plan_for(EURUSD[10:], GBPUSD[:100], markets=markets, risk=risk, start=int(EURUSD.seconds[60]))
    expected = backtest(plan, tmp_path / "unbroken")
    assert len(expected.whole.trades) > 5

    step, times = Engine.step, []

    def dying_step(engine):
        account = step(engine)
        times.append(engine._terminal.time)
        if len(times) % 3 == 0:
            raise Killed
        return account

    monkeypatch.setattr(playing, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(Engine, "step", dying_step)
    for kills in range(100):  # noqa: B007
        try:
            result = backtest(plan, tmp_path / "killed")
            break
        except Killed:
            pass
    assert kills > 40
    assert len(times) == len(set(times)) + kills  # only the step that was killed is played again
    assert (result.account, result.verdict, result.summary) == (expected.account, expected.verdict, expected.summary)
    assert outputs(tmp_path / "killed") == outputs(tmp_path / "unbroken")


@pytest.mark.parametrize(
    ("bars", "options"),
    [(EURUSD[:90], {}), (EURUSD, {"start": int(EURUSD.seconds[50])}), (EURUSD, {"risk": {"max_lots": 0.01}})],
)
def test_other_inputs_in_the_same_folder_start_afresh(run, bars, options):
    used = run(EURUSD).folder
    before = outputs(used)
    (used / "notes.txt").write_text("mine")
    assert before != outputs(run(bars, folder=used, **options).folder) == outputs(run(bars, **options).folder)
    assert (used / "notes.txt").read_text() == "mine"


def test_a_home_is_refused_and_left_as_it_is(run, tmp_path):
    run_demo(tmp_path, bars=EURUSD[:50])
    before = everything(tmp_path), sorted(tmp_path.iterdir())
    with pytest.raises(BarcastError, match="is the home of"):
        run(EURUSD, folder=tmp_path)
    assert (everything(tmp_path), sorted(tmp_path.iterdir())) == before


def test_a_folder_serves_one_backtest_at_a_time(run, tmp_path):
    with Home(tmp_path).locked(), pytest.raises(BarcastError, match="Another Barcast"):
        run(EURUSD, folder=tmp_path)


@pytest.mark.parametrize("name", [*OUTPUTS, "backtest.sqlite"])
@pytest.mark.parametrize("is_used", [False, True])
def test_a_users_file_with_the_name_of_an_output_is_refused_before_any_work(run, tmp_path, name, is_used):
    if is_used:
        run(EURUSD[:30], folder=tmp_path)
    (tmp_path / name).write_text("symbol,side,lots,open_time,my notes")
    before, model = {path: path.read_bytes() for path in tmp_path.iterdir()}, Scripted()
    with pytest.raises(BarcastError, match=f"{name} exists, and Barcast did not write it"):
        run(EURUSD[:40], folder=tmp_path, model=model)
    assert ({path: path.read_bytes() for path in tmp_path.iterdir()}, model.shown) == (before, [])


SIDED = """
from pathlib import Path

from strategies import Strategy
from helper import SIDE

FLIP = int(Path(__file__).with_name("flip.txt").read_text())


class Sided(Strategy):
    unused: int = 0

    def decide(self, outlook):
        return SIDE * FLIP, "always"
"""


@pytest.fixture
def sided(tmp_path):
    """Write the files of a strategy, which buys if `side` and `flip` agree, and return the settings' path."""

    def write(side=1, flip=1):
        settings = "model: {name: random-walk, lookback: 32, calibrate: false}\nstrategy: sided.py:Sided"
        files = {"sided.py": SIDED, "helper.py": f"SIDE = {side:+}", "flip.txt": str(flip), "mine.yaml": settings}
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return tmp_path / "mine.yaml"

    return write


@pytest.fixture(params=["backtest", "demo"])
def sides(request, tmp_path):
    """Play the settings into one folder, and return the sides that its journal has wanted."""

    def play(path):
        settings, folder, name = load_settings(path), tmp_path / "out", "journal.sqlite"
        if request.param == "demo":
            run_demo(folder, bars=EURUSD[:60], settings=settings)
        else:
            backtest(make_plan([EURUSD[:60]], settings, lambda _: Scripted()), folder)
            name = "backtest.sqlite"
        with Journal(folder / name, read_only=True) as journal:
            return {view for (view,) in journal.query("SELECT view FROM signals")}

    return play


def kill_late(monkeypatch, play):
    step = Engine.step

    def dying_step(engine):
        if engine._terminal.time > EURUSD.seconds[50]:
            raise Killed
        return step(engine)

    with monkeypatch.context() as patched:
        patched.setattr(playing, "SECONDS_BETWEEN_SAVES", 0)
        patched.setattr(Engine, "step", dying_step)
        with pytest.raises(Killed):
            play()


def test_a_finished_run_is_played_again_whatever_file_its_strategy_reads(sided, sides):
    assert [sides(sided()), sides(sided(side=-1)), sides(sided(side=-1, flip=-1))] == [{1}, {-1}, {1}]


def test_a_killed_run_is_not_carried_on_once_a_file_beside_its_strategy_is_edited(sided, sides, monkeypatch):
    kill_late(monkeypatch, lambda: sides(sided()))
    assert sides(sided(side=-1)) == {-1}


def test_a_killed_run_is_not_carried_on_by_another_barcast(sided, sides, monkeypatch):
    kill_late(monkeypatch, lambda: sides(sided()))
    monkeypatch.setattr("bridge.backtest.replay.code_digest", lambda *packages: "upgraded")
    assert sides(sided(flip=-1)) == {-1}


def test_a_finished_sweeps_trials_are_played_again_whatever_file_their_strategy_reads(sided, tmp_path):
    def best_gain(path):
        plan = make_plan([random_bars(100, Timeframe.D1)], load_settings(path), lambda _: load_model("random-walk"))
        return backtest(plan, tmp_path / "out", candidates_from(path, ["strategy.unused=1"])).sweep.trials[0].gain

    assert best_gain(sided()) != best_gain(sided(flip=-1))
