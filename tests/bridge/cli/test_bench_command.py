"""What `barcast bench` counts and concludes. No test here depends on how fast the machine is."""

import pytest
from safetensors.numpy import load_file

from bridge.cli.machine import _row
from core import load_model
from core.models.options import ForecastOptions, Window
from core.models.speed import Machine, Timing, Work, work_of, write_stand_in
from tests.checkpoints import write_random_checkpoint


def test_it_reports_each_model_and_needs_no_hub(barcast):
    found = barcast.json("bench", "--model", "Kronos-Mini", "--model", "random-walk", "--horizon", 2, "--paths", 3)
    rows = [(row["model"], row["horizon"], row["paths"], row["matrix_share"] is None) for row in found["rows"]]
    assert rows == [("Kronos-Mini", 2, 3, False), ("random-walk", 2, None, True)]
    assert found["machine"]["threads"] == 1  # as the tests' environment asks


def test_mistakes_are_named(barcast):
    assert "H7" in barcast.error("bench", "--timeframe", "H7")
    assert "paths must be" in barcast.error("bench", "--paths", 0)


@pytest.mark.parametrize(("alone", "markets"), [(0.3, 20), (5.1, 0)])
def test_markets_are_those_that_fit_in_the_time(alone, markets):
    window, machine = Window(80, 12), Machine(2, "", matrix_gflops=100, memory_gb_per_second=10)
    row = _row("m", Timing(window, 1, alone, None), Timing(window, 8, 2.0, Work(50e9, 0)), 32, 5, machine)
    assert (row.together_ms, row.markets, row.matrix_share) == (250, markets, 0.25)


def test_a_stand_in_has_the_published_number_of_parameters(tmp_path):
    write_stand_in("kronos-mini", tmp_path)
    learned = ("weight", "bias")
    counts = [
        sum(x.size for name, x in load_file(tmp_path / part / "model.safetensors").items() if name.endswith(learned))
        for part in ("model", "tokenizer")
    ]
    assert counts == [4_108_032, 3_958_042]


def test_work_is_as_counted_by_hand(tmp_path):
    sizes = {"n_layers": 1, "d_model": 8, "ff_dim": 4, "s1_bits": 2, "s2_bits": 3, "n_enc_layers": 1, "n_dec_layers": 1}
    model = load_model(write_random_checkpoint(tmp_path, **sizes))
    token, heads, pair = 4 * 64 + 3 * 32 + 2 * 64, 64 + 8 * 4 + 8 * 8, 16  # multiplications
    history, draws = 3 * token + (1 + 2 + 3) * pair, 5 * (2 * heads + (3 + 4) * pair)
    growing = work_of(model, Window(3, 2), ForecastOptions(paths=5), markets=7)
    assert growing == (2 * 7 * (history + 5 * (token + 4 * pair) + draws), 4 * 2 * (token + heads))

    again, draws = 2 * token + (1 + 2) * pair, 5 * (2 * heads + (3 + 3) * pair)
    sliding = work_of(model, Window(3, 2), ForecastOptions(paths=5, context=3))
    assert sliding.flops == 2 * (history + again + 5 * (token + 3 * pair) + draws)
