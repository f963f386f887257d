"""The page in Chromium. Any error in its console, and any request to another origin, fails the test."""

import re
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from werkzeug.serving import make_server

from bridge.expert.envelope import file_name, seal
from bridge.home import Health
from bridge.journal import Journal
from bridge.reporting.dashboard.access import Access
from bridge.reporting.dashboard.app import create_app
from tests.trading import Scripted, momentum

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;"
SYMBOL = "EURUSD<img src=x>\"'&lt;%{x}#$"  # as long as an order allows
COMMENT = f"</td></table><script>alert(2)</script>{MARKUP}{{{{7*7}}}}" + "W" * 200
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True, "color_scheme": "dark"}

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=20_000)


@contextmanager
def serving(app):
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server.port
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def visiting(chromium, port, allowed="\0", **options):
    origin, faults = f"http://127.0.0.1:{port}/", []
    with chromium.new_context(**options) as context:
        page = context.new_page()
        page.on("console", lambda message: allowed in message.text or faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.goto(origin)
        yield page
    assert faults == []


def newest_candle(page, label):
    page.wait_for_function("label => document.getElementById('chart').data?.[0].x.at(-1) === label", arg=label)


def test_it_draws_follows_each_bar_and_goes_back_to_any_forecast(chromium, watched):
    rig = watched(settings={"markets": ["EURUSD H1", "XAUUSD H1"]}, model=Scripted(momentum)).start().play(34)
    access = {"http_credentials": {"username": "", "password": "a long enough secret"}}
    app = create_app(rig.subject, Access(password="a long enough secret"))
    with serving(app) as port, visiting(chromium, port, **access) as page:
        newest_candle(page, "2024-01-10 19:00")
        expect(page.locator("#chart .boxlayer path.box")).to_have_count(96)
        for plot in ("outcomes", "scores", "equity"):
            expect(page.locator(f"#{plot} .scatterlayer path.js-line").first).to_be_attached()
        expect(page).to_have_title("Paper · Running · Barcast")

        rig.play(1)
        newest_candle(page, "2024-01-10 20:00")
        page.get_by_role("button", name="2024-01-10 12:00").click()
        newest_candle(page, "2024-01-10 15:00")
        expect(page.locator("#outlook")).to_contain_text("Earlier forecast")

        page.locator("[data-market='XAUUSD H1']").click()
        newest_candle(page, "2024-01-10 20:00")
        [close] = rig.column("SELECT close FROM bars WHERE symbol = 'XAUUSD' ORDER BY time DESC LIMIT 1")
        assert page.evaluate("document.getElementById('chart').data[0].close.at(-1)") == close
        page.get_by_role("button", name="50% band").click()
        expect(page.locator("#chart .scatterlayer .js-fill")).to_have_count(1)

        for width in (360, 760, 1024, 1200):
            page.set_viewport_size({"width": width, "height": 720})
            table, profit = (page.locator(what).bounding_box() for what in ("#trades", "#trades th:text('Profit')"))
            assert profit["x"] + profit["width"] <= table["x"] + table["width"] + 1


def test_hostile_names_and_comments_stay_text_and_fit_a_dark_phone(chromium, watched):
    scenario = {"symbols": [SYMBOL, "GBPUSD"], "server": MARKUP, "account_fields": {"trade_mode": 2}}
    settings = {"markets": [f"{SYMBOL} H1"], "allow_real_money": True}
    rig = watched("direct", settings, **scenario).start().play(2)
    assert rig.positions
    with Journal(rig.home.journal) as journal:
        journal.query("UPDATE orders SET status = 'refused', message = ?", [COMMENT])
        journal.query("UPDATE signals SET reason = reason || ?", [MARKUP])
        journal.query("UPDATE forecasts SET model = ?", [MARKUP])
        journal.commit()
    rig.start(mode="expert")
    answer = {"sequence": 1, "status": "refused", "message": COMMENT, "retcode": 10006, "lots": 0}
    (rig.runner.health.signal_folder / f"{file_name(SYMBOL)}.ack").write_bytes(seal("ack", answer.items()))
    rig.tick(40, every=2)
    with serving(rig.app) as port, visiting(chromium, port, **PHONE) as page:
        newest_candle(page, "2024-01-09 11:00")
        texts = {"markets": SYMBOL, "positions": SYMBOL, "badge": MARKUP, "outlook": MARKUP, "market": SYMBOL}
        for piece, text in (texts | {"events": COMMENT, "decisions": COMMENT}).items():
            expect(page.locator(f"#{piece}")).to_contain_text(text)
        assert page.locator("main img, main script, #badge img, #alarms img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        page.locator("footer").scroll_into_view_if_needed()
        expect(page.get_by_text("Real money")).to_be_in_viewport(ratio=1)
        expect(page.locator("header")).to_have_css("background-color", "rgb(179, 22, 14)")
        expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 24)")
        page.locator("#theme").click()
        expect(page.locator("body")).to_have_css("background-color", "rgb(243, 245, 248)")


@pytest.mark.parametrize("loss", ["refuses", "hangs"])
def test_a_page_that_loses_its_server_says_so_until_it_is_back(chromium, watched, loss):
    rig = watched().start()
    with serving(rig.app) as port, visiting(chromium, port, allowed="net::ERR_CONNECTION_REFUSED") as page:
        expect(page.locator("#pulse")).to_contain_text("Running")
        waiting = []
        page.route(
            "**/panels/overview", waiting.append if loss == "hangs" else lambda it: it.abort("connectionrefused")
        )
        if loss == "hangs":
            with page.expect_request("**/panels/overview"):
                pass
            page.clock.set_system_time(time.time() + 20)
        expect(page.get_by_role("alert")).to_contain_text("No contact since")
        expect(page.locator("#pulse")).to_be_hidden()
        expect(page.locator(".tile").first).to_have_css("filter", "grayscale(1)")

        rig.stop()
        for route in waiting:
            route.continue_()
        page.unroute("**/panels/overview")
        expect(page.locator("#alarms")).to_contain_text("Barcast is not running")
        expect(page.locator("#lost")).to_be_hidden()
        expect(page.locator(".tile").first).to_have_css("filter", "grayscale(1)")


@pytest.mark.parametrize("loss", ["refuses", "hangs"])
def test_a_market_chosen_without_contact_shows_nothing_of_the_last_one(chromium, watched, loss):
    rig = watched(settings={"markets": ["EURUSD H1", "XAUUSD H1", "GBPUSD H1"]}).start()
    with serving(rig.app) as port, visiting(chromium, port, allowed="net::ERR_CONNECTION_REFUSED") as page:
        stop = page.locator("#chart .annotation", has_text="Stop")
        expect(stop).to_contain_text("Stop 1.")
        waiting = []
        page.route("**/*XAUUSD*", waiting.append if loss == "hangs" else lambda it: it.abort("connectionrefused"))
        page.locator("#market").select_option("XAUUSD H1")
        assert page.locator("#chart .annotation, #chart .boxlayer path, #decisions *, #outlook *").count() == 0

        page.locator("#market").select_option("EURUSD H1")  # which must not queue behind the other
        expect(stop).to_contain_text("Stop 1.")
        expect(page.locator("#decisions")).to_contain_text("Long")
        for route in waiting:
            route.abort()


def test_a_phone_keeps_the_age_of_the_last_look_in_view_with_or_without_contact(chromium, watched):
    rig = watched().start()
    rig.standin.disconnect()
    rig.tick(6, 600).stop()
    looked = datetime.fromtimestamp(Health.read(rig.home.health).looked_utc, UTC)
    options = PHONE | {"timezone_id": "UTC", "locale": "en-GB"}
    with serving(rig.app) as port, visiting(chromium, port, "net::ERR_CONNECTION_REFUSED", **options) as page:
        page.locator("footer").scroll_into_view_if_needed()
        expect(page.get_by_text("seen 1 h 0 min ago")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.route("**/panels/overview", lambda it: it.abort("connectionrefused"))
        expect(page.get_by_role("alert")).to_contain_text("as it was at")
        shown = re.search(r"as it was at (.*?)\.", page.get_by_role("alert").inner_text())[1]
        assert -60 < (datetime.strptime(f"{shown}Z", "%d/%m/%Y, %H:%M:%S%z") - looked).total_seconds() <= 1
        expect(page.locator("#alarms .age")).to_be_hidden()


def test_the_longest_header_fits_a_phone(chromium, watched):
    with serving(watched("expert").start().app) as port, visiting(chromium, port, **PHONE) as page:
        expect(page).to_have_title("Demo account · Needs attention · Barcast")
        badge, pulse = (page.locator(what).bounding_box() for what in ("#badge strong", "#pulse"))
        assert badge["x"] + badge["width"] <= pulse["x"]
