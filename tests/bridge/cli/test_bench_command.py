"""What `barcast bench` counts and concludes. No test here depends on how fast the machine is."""

import pytest
from safetensors.numpy import load_file

from bridge.cli.machine import _row
from core.evaluation.speed import Machine, Timing, write_stand_in
from core.models.options import Window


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
    row = _row("m", Timing(window, 1, alone, None), Timing(window, 8, 2.0, 50e9), 32, 5, machine)
    assert (row.together_ms, row.markets, row.matrix_share) == (250, markets, 0.25)


def test_a_stand_in_has_the_published_number_of_parameters(tmp_path):
    write_stand_in("kronos-mini", tmp_path)
    learned = ("weight", "bias")
    counts = [
        sum(x.size for name, x in load_file(tmp_path / part / "model.safetensors").items() if name.endswith(learned))
        for part in ("model", "tokenizer")
    ]
    assert counts == [4_108_032, 3_958_042]
