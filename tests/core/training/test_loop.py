from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from core.errors import BarcastError  # noqa: E402
from core.training import loop  # noqa: E402
from core.training.run import loss_plot  # noqa: E402
from core.training.task import Schedule  # noqa: E402

TRUTH = np.array([[1.0, -2.0, 0.5]], dtype=np.float32)
START = {"weight": np.zeros((1, 3), dtype=np.float32), "bias": np.zeros(1, dtype=np.float32)}
SCHEDULE = Schedule(steps=200, learning_rate=0.1, weight_decay=0)


class Regression:
    """Trains towards TRUTH with noise from both generators, and validates against `held_out`."""

    def __init__(self, held_out=TRUTH):
        self.held_out = torch.tensor(held_out, device=loop.device())

    def loss(self, parameters, rng):
        x = torch.tensor(rng.normal(size=(3, 16)), dtype=torch.float32)
        y = torch.tensor(TRUTH) @ x + 0.01 * torch.randn(16)
        return (parameters["weight"] @ x.to(loop.device()) + parameters["bias"] - y.to(loop.device())).square().mean()

    def validate(self, parameters):
        return (parameters["weight"] - self.held_out).square().sum()


class KilledError(Exception):
    pass


def kill_at(share):
    def progress(stage, done, remark):
        if done >= share:
            raise KilledError

    return progress


def test_fit_finds_the_coefficients_of_a_regression():
    fit = loop.fit(Regression(), START, SCHEDULE)
    np.testing.assert_allclose(fit.weights["weight"], TRUTH, atol=0.01)
    assert fit.improved
    assert not START["weight"].any()


def test_seed_decides_the_weights_and_torchs_generator_is_left_alone():
    before = torch.get_rng_state()
    first, again, other = (loop.fit(Regression(), START, replace(SCHEDULE, seed=seed)) for seed in (1, 1, 2))
    assert (first.weights["weight"] == again.weights["weight"]).all()
    assert (first.weights["weight"] != other.weights["weight"]).any()
    assert torch.equal(before, torch.get_rng_state())


def test_run_that_only_gets_worse_stops_early_and_keeps_the_start():
    fit = loop.fit(Regression(held_out=-TRUTH), START, replace(SCHEDULE, checks=20, patience=3))
    assert (fit.ending, fit.improved) == ("no progress", False)
    assert [check.step for check in fit.checks] == [0, 10, 20, 30]
    assert not fit.weights["weight"].any()


def test_best_weights_are_kept_rather_than_the_last():
    fit = loop.fit(Regression(held_out=TRUTH / 2), START, replace(SCHEDULE, learning_rate=0.03))
    assert np.square(fit.weights["weight"] - TRUTH / 2).sum() == pytest.approx(fit.best.score)
    assert fit.best.score < fit.checks[-1].score / 2


def test_minutes_end_a_run_with_steps_to_spare(monkeypatch):
    seconds = iter(range(1_000))
    monkeypatch.setattr(loop, "time", type("Clock", (), {"monotonic": lambda: next(seconds)}))
    fit = loop.fit(Regression(), START, replace(SCHEDULE, steps=10**6, minutes=0.5))
    assert (fit.ending, fit.checks[-1].step) == ("minutes", 30)


def test_diverging_run_keeps_finite_weights():
    class Exploding(Regression):
        def loss(self, parameters, rng):
            return super().loss(parameters, rng) * (np.nan if parameters["weight"][0, 0] > 0.7 else 1)

    fit = loop.fit(Exploding(), START, replace(SCHEDULE, learning_rate=0.02))
    assert (fit.ending, fit.improved) == ("diverged", True)
    assert np.isfinite(fit.weights["weight"]).all()


@pytest.mark.parametrize("averaging", [0, 0.9])
def test_resumed_run_ends_like_an_unbroken_one(tmp_path, monkeypatch, averaging):
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_SAVES", 0)
    schedule, state = replace(SCHEDULE, steps=30, checks=4, averaging=averaging), tmp_path / "state.safetensors"
    with pytest.raises(KilledError):
        loop.fit(Regression(), START, schedule, state_file=state, progress=kill_at(0.4))
    shares = []
    resumed = loop.fit(Regression(), START, schedule, state_file=state, progress=lambda *told: shares.append(told[1]))
    unbroken = loop.fit(Regression(), START, schedule)
    assert len(shares) == 18
    assert resumed.checks == unbroken.checks
    assert (resumed.weights["weight"] == unbroken.weights["weight"]).all()


def test_state_of_other_starting_weights_or_a_damaged_one_is_refused(tmp_path):
    schedule, state = replace(SCHEDULE, steps=2), tmp_path / "state.safetensors"
    loop.fit(Regression(), START, schedule, state_file=state)
    with pytest.raises(BarcastError, match="other starting weights"):
        loop.fit(Regression(), START | {"weight": TRUTH}, schedule, state_file=state)
    cut = state.read_bytes()[:-9]
    for damaged in (cut, cut + bytes(9)):
        state.write_bytes(damaged)
        with pytest.raises(BarcastError, match="Delete it"):
            loop.fit(Regression(), START, schedule, state_file=state)


def test_plot_draws_a_falling_score_downwards_with_a_point_for_each_check():
    fit = loop.fit(Regression(), START, replace(SCHEDULE, steps=25, checks=5))
    training, validation = (
        np.array([point.split(",") for point in line.get("points").split()], dtype=float)
        for line in ElementTree.fromstring(loss_plot([fit])).findall(".//{*}polyline")
    )
    assert (len(training), len(validation)) == (5, 6)
    assert (np.diff(validation, axis=0) > 0).all()
