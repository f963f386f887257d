import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from filelock import FileLock
from safetensors.numpy import load_file

torch = pytest.importorskip("torch")

from core import BarcastError, Timeframe, load_model  # noqa: E402
from core.market.hours import calendar_stamps  # noqa: E402
from core.models.kronos.checkpoint import read_stored  # noqa: E402
from core.models.kronos.config import Manifest, write_manifest  # noqa: E402
from core.models.kronos.folding import fold_predictor  # noqa: E402
from core.models.kronos.forecaster import normalise  # noqa: E402
from core.models.kronos.predictor import forced_logits  # noqa: E402
from core.models.kronos.tokenizer import Tokens  # noqa: E402
from core.models.kronos.verification import trace  # noqa: E402
from core.models.options import ForecastOptions  # noqa: E402
from core.training import kronos as stages  # noqa: E402
from core.training import loop, train  # noqa: E402
from core.training.job import split_by_time  # noqa: E402
from core.training.kronos import GAP, Windows, _Tensors  # noqa: E402
from tests.checkpoints import write_random_checkpoint  # noqa: E402
from tests.core.training.test_loop import KilledError  # noqa: E402
from tests.synthetic import random_bars  # noqa: E402

BARS = random_bars(900)


@pytest.fixture(autouse=True)
def small_batches_on_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setitem(stages._BATCH_BARS, "cpu", (512, 1 << 22))


def same(first, second, part):
    ours, theirs = (load_file(folder / part / "model.safetensors") for folder in (first, second))
    return ours.keys() == theirs.keys() and all((ours[name] == theirs[name]).all() for name in ours)


def windows_of(*series, mirror=False):
    return Windows(split_by_time(series, GAP), context=128, batch_bars=4_096, mirror=mirror)


def test_training_logits_are_those_of_the_forecast(base):
    model, lookback = load_model(base), 70
    options = ForecastOptions(lookback=lookback, horizon=9, paths=3)
    paths = trace(model, BARS[:lookback], BARS.time[lookback : lookback + 9], options)
    tokens = Tokens(
        *(torch.tensor(np.array([[np.append(path.history[i], path.future[i])] for path in paths])) for i in range(2))
    )
    predictor = fold_predictor(_Tensors.of(read_stored(base / "model").weights), model.checkpoint.predictor.config)
    coarse, fine = forced_logits(tokens, torch.tensor(paths[0].stamps)[None, None], lookback, predictor)
    np.testing.assert_allclose(coarse.flatten(0, 2), np.concatenate([path.coarse_logits for path in paths]), atol=1e-4)
    np.testing.assert_allclose(fine.flatten(0, 2), np.concatenate([path.fine_logits for path in paths]), atol=1e-4)


def test_window_is_scaled_as_its_forecast_would_be_and_by_nothing_later():
    [batch] = windows_of(BARS).validation
    origin = 809 + GAP
    assert (batch.lookback, *batch.bars.shape) == (80, (900 - origin) // 12, 1, 92, 6)
    window, history = batch.bars[0, 0].numpy(), BARS[origin - 80 : origin]
    np.testing.assert_allclose(window[:80], normalise(history, raw=False).values, atol=1e-6)
    later = (BARS.close[origin : origin + 12] - history.close.mean()) / history.close.std()
    np.testing.assert_allclose(window[80:, 3], later.clip(-5, 5), atol=1e-5)
    assert (batch.stamps[0, 0].numpy() == calendar_stamps(BARS.time[origin - 80 : origin + 12])).all()


def test_training_windows_stay_inside_one_series_and_before_the_split():
    hourly, quarterly = random_bars(300, seed=1), random_bars(1_200, Timeframe.M15, seed=2)
    # Every bar from 16 January on validates or lies in the gap, and the hourly bars end on the 17th.
    windows, rng, seen = windows_of(hourly, quarterly), np.random.default_rng(0), set()
    for _ in range(30):
        minute, hour, _, day, _ = windows.sample(rng).stamps[:, 0].numpy().transpose(2, 0, 1)
        minutes = (day * 24 + hour) * 60 + minute
        assert (np.diff(minutes) > 0).all()
        assert minutes.max() < (16 * 24 + 6) * 60
        seen |= set(np.diff(minutes).min(axis=1))
    assert seen == {15, 60}


def test_some_windows_lose_their_volume_and_mirrored_ones_are_still_candles():
    rising = BARS.with_columns(lambda name: getattr(BARS, name) + (np.arange(900) if name != "time" else 0))
    rng = np.random.default_rng(0)
    batches = [windows_of(rising, mirror=True).sample(rng) for _ in range(10)]
    silent = np.concatenate([(batch.bars[..., 4:] == 0).flatten(1).all(dim=1) for batch in batches])
    falling = np.concatenate([batch.bars[:, 0, -1, 3] < 0 for batch in batches])
    assert 0.08 < silent.mean() < 0.25
    assert 0.4 < falling.mean() < 0.6

    plain, mirrored = (windows_of(BARS, mirror=flag).sample(np.random.default_rng(0)).bars for flag in (False, True))
    turned = plain[:, 0, 0, 3] != mirrored[:, 0, 0, 3]
    assert turned.any()
    assert torch.equal(mirrored[turned][..., 1], -plain[turned][..., 2])


def test_kronos_from_scratch_learns_and_agrees_with_the_reference(tmp_path):
    pytest.importorskip("sktime")
    from core.models.kronos.verification import Reference, verify

    sizes = write_random_checkpoint(tmp_path / "sizes", learn_te=False)
    outcome = train(str(sizes), [BARS], tmp_path / "out", from_scratch=True, steps=40)
    assert [fit.stage for fit in outcome.fits] == ["tokenizer", "predictor"]
    assert all(fit.best.score < 0.7 * fit.checks[0].score for fit in outcome.fits)
    model = load_model(tmp_path / "out")
    assert model.trained_until == BARS.last_time
    assert [stage for stage in verify(model, BARS[:120]) if not stage.passed] == []
    # The reference would load a checkpoint that lacks tensors, and make them up.
    reference = Reference(model.checkpoint.model_folder, model.checkpoint.tokenizer_folder)
    for part, network in (("model", reference.model), ("tokenizer", reference.tokenizer)):
        assert load_file(tmp_path / "out" / part / "model.safetensors").keys() == network.state_dict().keys()


@pytest.mark.parametrize("tune_tokenizer", [False, True])
def test_fine_tuning_changes_the_tokenizer_only_if_asked(base, tmp_path, tune_tokenizer):
    without_volume = replace(BARS, volume=None, amount=None)
    assert train(str(base), [without_volume], tmp_path, steps=10, tune_tokenizer=tune_tokenizer).improved
    assert not same(base, tmp_path, "model")
    assert same(base, tmp_path, "tokenizer") != tune_tokenizer
    assert json.loads((tmp_path / "model/config.json").read_text()) == json.loads(
        (base / "model/config.json").read_text()
    )


def test_fine_tuning_that_never_helps_keeps_the_starting_pair(base, tmp_path, monkeypatch):
    monkeypatch.setitem(stages._FINE_TUNING, "predictor", 1e4)
    outcome = train(str(base), [BARS], tmp_path, steps=10, tune_tokenizer=True)
    assert (outcome.fits[0].improved, outcome.improved) == (True, False)
    assert same(base, tmp_path, "model")
    assert same(base, tmp_path, "tokenizer")


@pytest.mark.parametrize("ahead", [-3_600, 3_600])
def test_fine_tuning_keeps_the_context_and_the_later_date(base, tmp_path, ahead):
    write_manifest(shutil.copytree(base, tmp_path / "base") / "model", Manifest(2_048, BARS.last_time + ahead))
    train(str(tmp_path / "base"), [BARS], tmp_path / "out", steps=1)
    model = load_model(tmp_path / "out")
    assert (model.context, model.trained_until) == (2_048, BARS.last_time + max(ahead, 0))


def test_interrupted_run_resumes_to_the_same_files_and_admits_no_other_run(base, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_SAVES", 0)
    out, told = tmp_path / "out", []

    def run(folder=out, bars=BARS, **changes):
        train(str(base), [bars], folder, **{"from_scratch": True, "steps": 10} | changes)

    def kill(stage, done, remark):
        if (stage, done) == ("predictor", 0.7):
            raise KilledError

    with pytest.raises(KilledError):
        run(progress=kill)
    with pytest.raises(BarcastError, match="differs in: bars"):
        run(bars=BARS[1:])
    with pytest.raises(BarcastError, match="differs in: steps, seed"):
        run(steps=11, seed=1)
    with FileLock(out / "unfinished/lock"), pytest.raises(BarcastError, match="Another run"):
        run()
    run(progress=lambda stage, done, remark: told.append(done))
    run(tmp_path / "unbroken")
    assert told == [0.8, 0.9, 1]
    assert all(same(out, tmp_path / "unbroken", part) for part in ("model", "tokenizer"))
    assert sorted(path.name for path in out.iterdir()) == ["loss.svg", "model", "tokenizer", "training.json"]
    with pytest.raises(BarcastError, match="overwrites nothing"):
        run()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"bars": [BARS[:300]]}, "too few bars"),
        ({"bars": [BARS[:1]]}, "too few bars"),
        ({"bars": []}, "there are 0"),
        ({"model": "garch"}, "no weights to train"),
        ({"model": "kronos-nanno"}, "Did you mean kronos-nano"),
        ({"steps": 0}, "steps must be"),
        ({"minutes": float("nan")}, "minutes must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_request_is_explained_and_leaves_nothing(base, tmp_path, changes, cause):
    with pytest.raises(BarcastError, match=cause):
        train(**{"model": str(base), "bars": [BARS], "out": tmp_path / "out"} | changes)
    assert not list(tmp_path.iterdir())


def test_frozen_prices_train_without_a_division_by_zero(base, tmp_path):
    flat = BARS.with_columns(lambda name: BARS.time if name == "time" else np.ones(900))
    outcome = train(str(base), [flat[:400]], tmp_path, from_scratch=True, steps=5)
    assert [fit.ending for fit in outcome.fits] == ["steps", "steps"]
