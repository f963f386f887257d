"""Retries, the rate limit, lengths and markup. Apprise's own plugins send, to servers on loopback."""

import html
import re

import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram
from apprise.url import URLBase
from hypothesis import given
from hypothesis import strategies as st

from bridge.home import Health
from bridge.reporting.alerts.notifications import Kind, Notice
from bridge.reporting.alerts.sender import Outbox, Sender, compose, title_of
from bridge.reporting.alerts.service import Service
from config.monitoring import SecretUrl
from config.schema import Settings
from tests.bridge.live.test_commands import wait_for
from tests.bridge.reporting.alerts.servers import TOKEN
from tests.stopwatch import FakeStopwatch

HOSTILE = "<b>X</b> *bold* [a](http://example.com) @everyone <!channel> <@1>\r\nBcc: thief@example.com\u202e"
HALT = Notice.of(Kind.HALT, 0, "Trading is halted")


def fills(count, start=0):
    words = "Bought 0.25 EURUSD at 1.09512, stop 1.0921. Why: the median is 0.31 deviations up, after costs"
    return [Notice.of(Kind.FILL, 0, f"{words} #{number}#") for number in range(start, start + count)]


class Post:
    def __init__(self, url, patience=5):
        self.stopwatch, self.patience = FakeStopwatch("2024-01-09"), patience
        self.sender = Sender(Service(SecretUrl(url), 1), Outbox(), Settings(model="garch"), self.stopwatch)

    def send(self, notices, seconds=10, every=5):
        self.sender.post(notices)
        for _ in range(seconds // every):
            self.stopwatch.sleep(every)
            self.sender.dispatch("[PAPER] Barcast paper")
            self.sender.collect(self.patience)
        return self


@pytest.fixture
def chats(web, monkeypatch):
    """URLs of real services, whose plugins are pointed at the local server."""
    monkeypatch.setattr(URLBase, "throttle", lambda *_, **__: None)
    monkeypatch.setattr(NotifyTelegram, "notify_url", f"http://{web.address}/bot")
    monkeypatch.setattr(NotifyDiscord, "notify_url", f"http://{web.address}/webhooks")
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{web.address}/services")
    return {
        "telegram": f"tgram://123456789:{TOKEN}/42",
        "discord": f"discord://{'1' * 18}/{'a' * 64}",
        "slack": "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
    }


def telegram_shows(body):
    assert body["parse_mode"] == "HTML"
    assert set(re.findall(r"&(\w+);", body["text"])) <= {"lt", "gt", "amp", "quot"}  # all that Telegram knows
    return html.unescape(re.sub("</?b>", "", body["text"]))


def test_a_fill_every_ten_seconds_keeps_to_the_rate_and_none_is_lost(web):
    post = Post(web.url)
    for number in range(360):
        post.send(fills(1, number))
    assert 30 <= len(web.bodies) <= 35
    post.send([], 120)
    assert re.findall(r"#(\d+)#", web.text) == [str(number) for number in range(360)]


def test_a_failing_service_is_tried_at_growing_intervals_and_then_gets_everything_once(web, caplog):
    web.status = 503
    post = Post(web.url).send(fills(2), 3600)
    assert 10 <= web.tries <= 16
    web.status = 200
    post.send(fills(1, 2), 600)
    assert web.headlines == ["3 fills"]
    assert caplog.text.count("Cannot send alerts to JSON (URL 1). It answered with HTTP status 503") == 1


def test_a_long_outage_keeps_the_halt_and_counts_what_it_drops(web):
    web.status = 500
    post = Post(web.url).send([HALT, *fills(600)]).send([], 90_000, 9000)
    web.status = 200
    post.send([], 600)
    assert web.headlines == ["HALTED"]
    assert "600 earlier could not be sent" in web.text


def test_a_hung_service_is_given_up_on_and_holds_few_threads(web):
    web.hangs = True
    post = Post(web.url, patience=0.05).send([HALT], 300, 30)
    post.send([], 900, 30)
    wait_for(lambda: web.tries >= 3)
    assert (web.tries, web.bodies) == (3, [])
    web.hangs = False
    web.closing.set()
    post.patience = 5
    wait_for(lambda: post.send([], 30, 30) and web.bodies)
    assert web.headlines == ["HALTED"]


def test_one_bad_recipient_does_not_flood_the_good_one_for_long(mail, chats):
    Post(mail.url.replace("to=", "to=nobody@example.com,")).send(fills(1), 7200, 60)
    assert len(mail.mails) == 5


def test_telegram_gets_28_fills_whole_and_200_cut_to_its_limit_with_the_halt_first(web, chats):
    Post(chats["telegram"]).send(fills(28)).send([*fills(200), HALT])
    few, many = map(telegram_shows, web.bodies)
    assert few.startswith("[PAPER] Barcast paper: 28 fills")
    assert few.splitlines()[-28:] == [fill.text for fill in fills(28)]
    assert len(many) <= 4096
    assert many.index(HALT.text) < many.index("Bought")
    assert many.endswith(f"And {200 - many.count('Bought')} more.")


def test_discord_gets_at_most_2000_characters(web, chats):
    Post(chats["discord"]).send([Notice.of(Kind.FILL, 60 * minute, "Bought 1 EUR_USD*") for minute in range(200)])
    [body] = web.bodies
    assert 1500 < len(body["content"]) <= 2000


def test_a_brokers_text_stays_text_in_chats(web, chats):
    notice = Notice.of(Kind.REJECTION, 0, HOSTILE)
    for url in chats.values():
        Post(url).send([notice])
    telegram, discord, slack = web.bodies
    assert "<b>X</b> *bold*" in telegram_shows(telegram)
    assert not re.search(r"@\w|\]\(|(?<!\\)\*bold|\u202e|\nBcc", discord["content"])
    assert not re.search(r"<[!@b]|@\w", str(slack))


def test_a_brokers_text_stays_text_in_mail(mail):
    Post(mail.url).send([Notice.of(Kind.REJECTION, 0, HOSTILE)])
    [letter] = mail.mails
    assert (letter["Subject"], letter["Bcc"]) == ("[PAPER] Barcast paper: 1 rejection", None)
    assert letter.get_content_type() == "text/plain"
    assert "<b>X</b> *bold*" in letter.get_content()


@pytest.mark.parametrize(
    ("settings", "reported", "title"),
    [
        ({"allow_real_money": True}, "real", "[PAPER] Barcast paper"),
        ({"mode": "expert", "instance": "ftmo"}, "contest", "[LIVE, DEMO ACCOUNT] Barcast ftmo"),
        ({"mode": "direct", "allow_real_money": True}, "demo", "[LIVE, DEMO ACCOUNT] Barcast live"),
        ({"mode": "direct", "allow_real_money": True}, "real", "[REAL MONEY] Barcast live"),
        ({"mode": "direct"}, "", "[REAL MONEY] Barcast live"),
    ],
)
def test_the_title_says_whose_money_it_is_as_the_broker_reports_it(settings, reported, title):
    assert title_of(Settings(model="garch", **settings), Health(account_kind=reported)) == title


@given(st.lists(st.tuples(st.sampled_from(Kind), st.text(max_size=300)), min_size=1, max_size=12), st.integers(60, 900))
def test_every_message_fits_and_every_halt_is_shown(drawn, limit):
    waiting = [Notice.of(kind, None, f"<{number}> {text}") for number, (kind, text) in enumerate(drawn)]
    shown = ""
    while waiting:
        message, places = compose("[PAPER]", waiting, 0, lambda message: len(message.body.encode()) <= limit)
        assert places and len(message.body.encode()) <= limit
        shown += message.body
        waiting = [notice for place, notice in enumerate(waiting) if place not in places]
    assert all(f"<{number}>" in shown for number, (kind, _) in enumerate(drawn) if kind is Kind.HALT)
