from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest
from arch.bootstrap import StationaryBootstrap
from distributed import LocalCluster, get_task_stream
from scipy.stats import spearmanr

from bridge.reporting.evaluation import evaluation_page
from core import BarcastError, evaluate, load_model
from core.evaluation import ForecastCache, choose_origins, crps, judge, study, walk_forward
from core.evaluation.request import score_cells
from core.evaluation.scores import Resampler, score, stationary_bootstrap
from core.evaluation.walk import Walk, walk
from core.models.forecast import LEVELS
from core.models.options import ForecastOptions
from tests.checkpoints import write_random_checkpoint
from tests.synthetic import bars_with_momentum, random_bars, weekday_times, with_split, with_wild_open, write_export
from tests.trading import Scripted

BARS = random_bars(400)
THREE = ForecastOptions(horizon=3)


def test_crps_of_a_point_forecast_is_its_absolute_error():
    assert crps(np.full((2, 19), 5.0), np.array([2.0, 7.0])) == pytest.approx([3, 2])


def test_crps_of_a_right_gaussian_is_its_formula():
    # The pinball loss at a level is then the density at its quantile.
    normal = NormalDist()
    quantiles = np.array([normal.inv_cdf(level) for level in LEVELS])
    outcomes = np.array([normal.inv_cdf((k + 0.5) / 5000) for k in range(5000)])
    assert crps(quantiles, outcomes).mean() == pytest.approx(2 * np.mean([normal.pdf(q) for q in quantiles]), rel=1e-3)


def test_each_forecast_sees_only_earlier_bars_and_meets_the_next_ones():
    model = Scripted(lambda bars: 0.0, deviation=1e-12)
    origins = choose_origins(BARS, [model], THREE, int(BARS.seconds[100]), stride=7)
    losses = walk_forward(model, BARS, origins, THREE)
    assert [bars.last_time for bars in model.shown] == BARS.seconds[99:397:7].tolist()
    assert losses.crps[0] == pytest.approx(1e4 * np.abs(np.log(BARS.close[100:103] / BARS.close[99])), abs=1e-6)


def test_what_cannot_be_scored_is_refused():
    with pytest.raises(BarcastError, match="Nothing to score"):
        choose_origins(BARS, [Scripted()], THREE, BARS.last_time)
    with pytest.raises(BarcastError, match="bar of 2024-01-23 15:00:00 has a price that is not above zero"):
        choose_origins(replace(BARS, close=-BARS.close), [Scripted()], THREE, None)
    with pytest.raises(BarcastError, match="no usable forecast"):
        walk_forward(Scripted(lambda bars: np.nan), BARS, range(50, 60), THREE)


def last_move(bars):
    return float(np.log(bars.close[-1] / bars.close[-2]) / 1e-3)


@pytest.mark.parametrize(("carry", "seed"), [(0, 0), (0, 1), (0, 2), (0.15, 0)])
def test_the_verdict_finds_a_planted_edge_and_none_in_a_random_walk(carry, seed):
    model = Scripted(last_move, deviation=1e-3)
    [[finding, *_]] = study([bars_with_momentum(2500, carry, seed)], [model], horizon=2)
    verdict = judge(finding)
    assert verdict.has_edge == bool(carry)
    assert verdict.text.startswith("An edge" if carry else "No edge")


@pytest.mark.parametrize(
    ("count", "stride", "headline"), [(650, 1, "Too little"), (1500, 4, "Too little"), (700, 1, "An edge")]
)
def test_few_forecasts_are_too_little_to_judge_however_well_they_did(count, stride, headline):
    found = evaluate(bars_with_momentum(count, 0.6), Scripted(last_move, deviation=1e-3), horizon=1, stride=stride)
    [verdict] = found.verdicts.values()
    assert (verdict.text.startswith(headline), verdict.has_edge) == (True, headline == "An edge")
    assert f"<h2>{headline}" in evaluation_page(found)
    [own] = (row for row in found.rows() if row["model"] == "scripted (uncalibrated)")
    assert (f"{own['hit_rate']:.1%}" in score_cells(own)) == verdict.has_edge


def test_outcomes_that_overlap_count_once():
    found = evaluate(random_bars(256 + 12 + 599), Scripted(), horizon=12)
    first, *_, last = (row for row in found.rows() if row["model"] == "scripted (uncalibrated)")
    assert (first["origins"], last["calls"], last["hit_rate"]) == (600, 50, None)
    assert first["hit_rate"] is not None
    assert "Step 12 has too few calls to judge." in repr(found)


def test_a_handful_of_calls_gives_no_hit_rate_and_no_edge():
    bars = bars_with_momentum(1500, 0.9)
    seldom = Scripted(lambda known: last_move(known) * (known.last_time in bars.seconds[300::100]), deviation=1e-3)
    found = evaluate(bars, seldom, horizon=1)
    [own] = (row for row in found.rows() if row["model"] == "scripted (uncalibrated)")
    assert (own["calls"], own["hit_rate"], own["rank_correlation"], own["direction_gain"]) == (12, None, None, None)
    assert [verdict.headline for verdict in found.verdicts.values()] == ["Too little to judge"]


@pytest.mark.parametrize("spoil", [with_wild_open, with_split])
@pytest.mark.parametrize(("start", "headline"), [(0, "No verdict"), (400, "No verdict"), (700, "An edge")])
def test_a_suspect_bar_is_named_and_makes_no_verdict_while_a_forecast_reads_it(spoil, start, headline):
    bars = spoil(bars_with_momentum(1500, 0.5), 300)
    found = evaluate(bars, Scripted(last_move, deviation=1e-3), horizon=1, start=str(bars.time[start]))
    page = evaluation_page(found)
    assert (f"<h2>{headline}" in page, found.has_edge) == (True, headline == "An edge")
    assert page.count("The bar of 2024-01-17 12:00:00") == repr(found).replace("\n", " ").count("The bar of") == 1


def test_a_price_below_zero_well_before_the_start_is_named_and_not_read():
    bars = random_bars(900)
    bad = replace(bars, **{name: np.where(np.arange(900) == 300, -1, getattr(bars, name)) for name in ("low", "close")})
    found, clean = (evaluate(one, Scripted(), horizon=1, start=str(bars.time[600])) for one in (bad, bars[301:]))
    assert found.rows() == clean.rows()
    assert "The bar of 2024-01-17 12:00:00 has a price of -1" in found.cautions[0]


def test_an_edge_on_training_bars_is_no_evidence():
    model = Scripted(last_move, deviation=1e-3)
    model.trained_until = 1 << 40
    [[finding, *_]] = study([bars_with_momentum(1500, 0.3)], [model], horizon=1)
    assert (judge(finding).has_edge, "none of this is evidence" in judge(finding).text) == (False, True)
    assert np.isnan(finding.published.hit_rate.value[0])  # and it earned no drift


def test_scores_agree_with_their_definitions_and_intervals_with_theory():
    random = np.random.default_rng(0)
    medians, noise = random.normal(size=(2, 4000, 1))
    outcomes, shape = 0.3 * medians + noise, np.array([NormalDist().inv_cdf(level) for level in LEVELS])
    forecasts, flat = 0.3 * medians[..., None] + shape, np.broadcast_to(shape, (4000, 1, 19))
    scores = score(forecasts, outcomes, flat, flat, Resampler(4000, overlap=1))
    assert scores.rank_correlation.value == pytest.approx(spearmanr(medians[:, 0], outcomes[:, 0]).statistic)
    assert scores.hit_rate.value == pytest.approx(np.mean(medians * outcomes > 0))
    assert scores.error_ratio.value == pytest.approx(np.abs(noise).sum() / np.abs(outcomes).sum())
    assert scores.volatility_loss.value == pytest.approx(0, abs=1e-9)
    assert scores.coverage_80.high - scores.coverage_80.low == pytest.approx(2 * 1.96 * (0.16 / 4000) ** 0.5, rel=0.2)


@pytest.mark.parametrize(("count", "mean_block"), [(1, 1), (5, 9), (300, 1), (300, 7)])
def test_the_bootstrap_makes_the_draws_of_arch(count, mean_block):
    expected = [drawn[0] for drawn, _ in StationaryBootstrap(mean_block, np.arange(count), seed=0).bootstrap(50)]
    np.testing.assert_array_equal(list(stationary_bootstrap(count, mean_block, 50)), expected)


@pytest.fixture(scope="module")
def kronos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kronos")
    write_random_checkpoint(folder)
    return load_model(folder)


def kronos_walk(kronos, bars, stop):
    return Walk(kronos, bars, range(24, stop), ForecastOptions(lookback=24, horizon=2, paths=4))


def test_later_bars_change_no_digit_of_an_earlier_batch(kronos):
    other = BARS[:60].followed_by(random_bars(400, seed=5)[60:])
    short, long = walk([kronos_walk(kronos, BARS[:61], 61), kronos_walk(kronos, other, 90)])
    assert (short.quantiles == long.quantiles[:37]).all()


def test_the_cache_resumes_and_never_answers_for_other_bars(kronos, tmp_path):
    cache, one = ForecastCache(tmp_path), kronos_walk(kronos, BARS, 300)
    [first] = walk([one], cache)
    kept, cut, lost = sorted(tmp_path.iterdir())
    cut.write_bytes(cut.read_bytes()[:100])
    lost.unlink()
    inode = kept.stat().st_ino
    assert (walk([one], cache)[0].quantiles == first.quantiles).all()
    assert kept.stat().st_ino == inode
    assert (walk([replace(one, bars=random_bars(400, seed=1))], cache)[0].quantiles != first.quantiles).any()


def test_all_cores_and_a_real_cluster_give_the_results_of_one_process(kronos):
    walks = [kronos_walk(kronos, BARS, 300)] * 2
    expected = walk(walks, here=True)[0].quantiles
    assert (walk(walks)[1].quantiles == expected).all()
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        with cluster.get_client() as client, get_task_stream(client) as stream:
            assert (walk(walks, cluster=cluster.scheduler_address)[1].quantiles == expected).all()
        assert len(stream.data) >= 6


def test_the_command_leaves_training_bars_out_unless_asked(barcast, tmp_path):
    early = write_export(random_bars(times=weekday_times(400, start="2019-01-01")), tmp_path / "EURUSD_H1.csv")
    arguments = ["evaluate", "--bars", early, "--model", "hidformer", "--stride", 9]
    assert "--include-training" in barcast.error(*arguments)
    result = barcast.json(*arguments, "--include-training")
    assert "although hidformer was trained" in result["period"]
    assert {(row["model"], row["saw_these_bars"]) for row in result["rows"]} == {
        ("hidformer", True),
        ("hidformer (uncalibrated)", True),
        ("random-walk", False),
        ("garch", False),
    }


def test_the_command_scores_every_file_and_step_beside_both_baselines(barcast, tmp_path):
    files = [write_export(BARS, tmp_path / f"{symbol}_H1.csv") for symbol in ("EURUSD", "GBPUSD")]
    arguments = ["--bars", files[0], "--bars", files[1], "--model", "garch", "--start", "2024-01-22", "--horizon", 2]
    rows = barcast.json("evaluate", *arguments)["rows"]
    assert [(row["symbol"], row["model"], row["step"], row["origins"]) for row in rows] == [
        (symbol, model, step, 39)
        for symbol in ("EURUSD", "GBPUSD")
        for model in ("random-walk", "garch")
        for step in (1, 2)
    ]


def test_garch_scores_its_known_crps_on_real_bars(barcast, shared):
    known = {"EURUSD_H1.csv": 5.98, "XAUUSD_H1.csv": 9.22, "BTCUSD_H1.csv": 27.47, "US500_H1.csv.gz": 13.42}
    files = [part for name in known for part in ("--bars", shared / "market/test" / name)]
    rows = barcast.json("evaluate", *files, "--start", "2022-01-01", "--horizon", 1)["rows"]
    assert [row["crps"] for row in rows if row["model"] == "garch"] == pytest.approx(list(known.values()), rel=0.01)
