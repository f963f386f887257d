import sys
import time

import pytest

from bridge.live import retraining
from bridge.live import retraining_worker as worker
from bridge.live.retraining_worker import Request, RetrainingJob
from core import Timeframe, load_model
from core.barfile import write_bars
from core.models.options import ForecastOptions
from core.training import train
from tests.checkpoints import write_random_checkpoint
from tests.rig import Rig
from tests.synthetic import random_bars

OPTIONS = {"lookback": 24, "horizon": 3, "paths": 8}
RETRAIN = {"cron": "40 10 * * *", "bars": 1000, "held_out_bars": 100, "minutes": 0.05}

# Stands in for the worker: it waits to be let go, then offers a copy of another checkpoint.
SCRIPTED_WORKER = """
import pathlib, shutil, sys, time
from bridge.live.retraining_worker import RetrainingJob, RetrainingResult
gate, job = pathlib.Path(sys.argv[1]), RetrainingJob(pathlib.Path(sys.argv[2]))
while not gate.exists():
    time.sleep(0.01)
shutil.copytree(gate.with_name("other"), job.candidate)
job.write({"better": RetrainingResult(True, "won"), "worse": RetrainingResult(False, "lost")}[gate.read_text()])
"""


@pytest.fixture
def rig(tmp_path):
    write_random_checkpoint(tmp_path / "kronos")
    model = {"name": str(tmp_path / "kronos"), "retrain": RETRAIN} | OPTIONS
    rig = Rig(tmp_path, settings={"model": model}, model=load_model(tmp_path / "kronos"), loading_seconds=0)
    yield rig
    rig.stop()


def news(rig):
    return rig.column("SELECT message FROM events WHERE kind = 'retraining'")


def await_verdict(rig):
    deadline = time.monotonic() + 120
    while len(news(rig)) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.05)
        rig.tick(every=0.01)
    return news(rig)[1]


def model_at(rig, server_time):
    rig.skip_to(server_time).tick(3)
    return rig.column("SELECT model FROM forecasts ORDER BY bar_time")[-1]


@pytest.mark.parametrize(
    ("verdict", "model"), [("better", "retrained-20240109"), ("worse", "kronos"), ("crash", "kronos")]
)
def test_trading_goes_on_while_it_trains_and_only_a_winner_takes_over(rig, tmp_path, monkeypatch, verdict, model):
    write_random_checkpoint(tmp_path / "other", seed=1)
    monkeypatch.setattr(retraining, "WORKER", (sys.executable, "-c", SCRIPTED_WORKER, tmp_path / "gate"))
    assert news(rig.start()) == []
    assert len(news(rig.skip_to("2024-01-09 10:40").tick(3))) == 1
    assert model_at(rig, "2024-01-09 11:00") == "kronos"
    assert rig.signal_times()[-1] == "09 10:00"

    (tmp_path / "draft").write_text(verdict)
    (tmp_path / "draft").rename(tmp_path / "gate")
    assert {"better": "now uses", "worse": "lost", "crash": "worker.log"}[verdict] in await_verdict(rig)
    assert model_at(rig, "2024-01-09 12:00").startswith(model)
    assert model_at(rig.start(), "2024-01-09 13:00").startswith(model)
    assert len(news(rig)) == 2


def test_the_real_worker_reports_through_the_loop_whatever_lies_in_the_users_folder(rig, tmp_path, monkeypatch):
    (tmp_path / "core.py").write_text("raise SystemExit('the file of the user was imported')")
    monkeypatch.chdir(tmp_path)
    assert "unseen origins" in await_verdict(rig.start().skip_to("2024-01-09 10:40").tick(3))


def job_for(folder, model, bars, tau=1.0):
    job = RetrainingJob(folder)
    write_bars(bars, job.bars)
    job.write(Request(str(model), None, ForecastOptions(**OPTIONS), "EURUSD", Timeframe.H1, 100, 0.02, tau))
    return job


def test_a_candidate_never_trains_on_the_bars_that_judge_it_and_must_beat_a_tie(tmp_path):
    write_random_checkpoint(tmp_path / "kronos")
    bars = random_bars(1000)
    job = job_for(tmp_path, tmp_path / "kronos", bars, tau=0.0)
    verdict = worker.retrain(job)
    assert (verdict.is_better, "98 unseen origins" in verdict.detail) == (False, True)
    assert load_model(tmp_path / "trained").trained_until == bars.seconds[899]


def test_bars_that_the_old_weights_saw_judge_nothing(tmp_path):
    write_random_checkpoint(tmp_path / "kronos")
    bars = random_bars(1000)
    train(str(tmp_path / "kronos"), [bars[:990]], tmp_path / "seen", steps=2)
    assert "has not seen" in worker.retrain(job_for(tmp_path, tmp_path / "seen", bars)).detail
