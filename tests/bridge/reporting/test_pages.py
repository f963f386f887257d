"""Each kind of page in real Chromium, with hostile names among its data."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from bridge.backtest import backtest
from bridge.backtest.report import backtest_page
from bridge.reporting.evaluation import evaluation_page
from bridge.reporting.pages import save_as
from bridge.reporting.plots import outline
from core import evaluate
from tests.bridge.backtest.conftest import plan_for
from tests.synthetic import bars_with_momentum, random_bars
from tests.trading import Scripted, momentum

SYMBOL = """</script><img src=x onerror="document.title='run'">{{7*7}}&amp;"""
MODEL = '<a href="x">%{y}$a$</a><!--<script>'
LOUD = f"""
from strategies import Strategy

class Loud(Strategy):
    def decide(self, outlook):
        return 1, {"<b>" + SYMBOL + "x" * 60!r}
"""
PLOTS = {"backtest": 2, "demo": 2, "evaluation": 2, "forecast": 1}
DRAWN = "() => [...document.querySelectorAll('.plot')].every(plot => plot.querySelector('.trace path'))"


def hostile_model():
    model = Scripted(momentum)
    model.name = MODEL
    return model


@pytest.fixture(scope="module")
def pages(barcast, tmp_path_factory):
    folder, bars = tmp_path_factory.mktemp("pages"), replace(random_bars(420), symbol=SYMBOL)
    save_as(backtest_page(backtest(plan_for(bars, model=hostile_model()), folder)), folder / "backtest.html")
    save_as(evaluation_page(evaluate(bars, hostile_model(), horizon=3)), folder / "evaluation.html")
    bars[:280].to_frame().assign(symbol=SYMBOL).to_csv(folder / "bars.csv")
    (folder / "loud.py").write_text(LOUD)
    (folder / "loud.yaml").write_text("strategy: loud.py:Loud")
    given = ["--bars", folder / "bars.csv", "--model", "random-walk"]
    barcast.json("demo", *given, "--settings", folder / "loud.yaml", "--report", folder / "demo.html")
    barcast.json("forecast", *given, "--plot", folder / "forecast.html")
    return folder


@contextmanager
def opened(chromium, path, **options):
    """Yield the page once it is drawn. It must print nothing to the console and request nothing but itself."""
    page, faults = chromium.new_page(**options), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_function(DRAWN)
    yield page
    page.close()
    assert faults == []


@pytest.mark.parametrize("kind", PLOTS)
def test_a_page_draws_on_a_phone_verdict_first_and_shows_hostile_names_as_text(chromium, pages, kind):
    phone = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "color_scheme": "dark"}
    with opened(chromium, pages / f"{kind}.html", **phone) as page:
        assert page.locator(".plot").count() == PLOTS[kind]
        assert (page.inner_text("h1"), page.title()) == (f"{SYMBOL} H1", f"{SYMBOL} H1 · Barcast {kind}")
        assert page.locator("main img, main a, td b").count() == 0
        assert page.locator("section").first.get_attribute("class").startswith("verdict")
        assert page.locator(".verdict h2").bounding_box()["y"] < 400
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("document.querySelector('.plot').layout.dragmode") is False
        assert "Drag to zoom" not in page.inner_text("main")
        if kind == "evaluation":
            assert page.locator(".legendtext").first.text_content() == MODEL
        if kind == "demo":
            assert page.locator(".words td").nth(1).inner_text().startswith(f"<b>{SYMBOL}")


def test_the_page_and_its_plots_follow_a_switch_to_dark_mode(chromium, pages):
    def brightness(selector, colour):
        value = page.evaluate(f"getComputedStyle(document.querySelector('{selector}')).{colour}")
        return np.mean([int(part) for part in value.strip("rgb()").split(",")])

    with opened(chromium, pages / "demo.html", color_scheme="light") as page:
        assert brightness("section", "backgroundColor") - brightness(".ytick text", "fill") > 120
        page.emulate_media(color_scheme="dark")
        page.wait_for_function("() => document.querySelector('.plot').layout.font.color == '#9aa6b8'")
        assert brightness(".ytick text", "fill") - brightness("section", "backgroundColor") > 120


def test_the_demos_verdict_claims_nothing(chromium, pages):
    with opened(chromium, pages / "demo.html") as page:
        assert "no evidence of an edge" in page.inner_text(".verdict h2")
        assert "Sharpe" not in page.inner_text("main")


@pytest.mark.parametrize(
    ("count", "carry", "trained_until", "headline"),
    [
        (1200, 0.4, None, "An edge in direction, before costs"),
        (1200, 0.4, 1 << 32, "No evidence"),
        (800, 0, None, "No edge in direction"),
        (300, 0.4, None, "Too little to judge"),
    ],
)
def test_an_evaluations_headline_says_no_more_than_its_scores(count, carry, trained_until, headline):
    model = Scripted(lambda bars: float(np.log(bars.close[-1] / bars.close[-2]) / 1e-3), deviation=1e-3)
    model.trained_until = trained_until
    page = evaluation_page(evaluate(bars_with_momentum(count, carry), model, horizon=1, include_training=True))
    assert f"<h2>{headline}</h2>" in page
    assert ('class="verdict edge"' in page) == headline.startswith("An edge")


def test_ten_years_of_hours_thin_to_a_screens_width_and_keep_their_extremes():
    values = np.random.default_rng(0).normal(size=62_000).cumsum()
    kept = outline(values)
    assert len(kept) <= 3002
    assert {0, 61_999, values.argmin(), values.argmax()} <= set(kept)
