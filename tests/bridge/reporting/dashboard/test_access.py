"""Who gets an answer, and what comes with it."""

import gzip
import mimetypes
from itertools import count

import pytest
from pydantic import ValidationError

from bridge.home import Home
from bridge.reporting.dashboard.access import Access, Answer, PasswordCheck
from bridge.reporting.dashboard.app import create_app
from bridge.reporting.dashboard.subject import Subject
from config.markets import MarketSettings
from config.monitoring import DashboardSettings
from core.errors import BarcastError

PASSWORD = "grüne Pferde: 12"
PATHS = ("/", "/static/page.js", "/panels/overview", "/panels/account", "/panels/market?name=EURUSD+H1")


@pytest.fixture
def client_for(tmp_path):
    subject = Subject(Home(tmp_path), "paper", (MarketSettings(symbol="EURUSD", timeframe="H1"),))
    return lambda **access: create_app(subject, Access(**access)).test_client()


@pytest.mark.parametrize(
    ("host", "without_password", "with_names"),
    [
        ("127.0.0.1:8421", 200, 200),
        ("LOCALHOST:9000", 200, 200),  # the near end of a tunnel
        ("[::1]:8421", 200, 200),
        ("192.168.1.20:8421", 421, 200),
        ("vps.example.org", 421, 200),
        ("vps.example.org.:443", 421, 200),
        ("other.example.org", 421, 421),
        ("localhost.example.org", 421, 421),
        ("127.0.0.1.example.org", 421, 421),
        ("example.org@localhost", 421, 421),
        ("", 421, 421),
    ],
)
def test_it_answers_only_to_its_own_names(client_for, host, without_password, with_names):
    named = client_for(password=PASSWORD, names=("vps.example.org",))
    ask = {"environ_overrides": {"HTTP_HOST": host}, "auth": ("", PASSWORD)}
    assert client_for().get("/panels/account", **ask).status_code == without_password
    assert named.get("/panels/account", **ask).status_code == with_names


def test_a_proxy_cannot_publish_a_page_that_has_no_password(client_for):
    response = client_for().get("/", headers={"X-Forwarded-For": "192.0.2.1"})
    assert (response.status_code, "BARCAST_DASHBOARD_PASSWORD" in response.text) == (403, True)


@pytest.mark.parametrize("path", PATHS)
def test_every_path_needs_the_password_only_reads_and_has_the_policy(client_for, path):
    client = client_for(password=PASSWORD)
    refusals = [client.get(path), client.get(path, auth=("me", "wrong")), client.get(path, auth=(PASSWORD, ""))]
    assert [response.status_code for response in refusals] == [401] * 3
    with client.get(path, auth=("anyone", PASSWORD)) as response:
        assert response.status_code == 200
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert "unsafe" not in response.headers["Content-Security-Policy"]
    assert {client.open(path, method=method).status_code for method in ("POST", "PUT", "DELETE", "OPTIONS")} == {405}


def test_five_wrong_guesses_shut_out_even_the_right_one(client_for):
    client = client_for(password=PASSWORD)
    assert {client.get("/").status_code for _ in range(9)} == {401}  # a browser asks without one first
    assert [client.get("/", auth=("", f"guess {n}")).status_code for n in range(6)] == [401] * 5 + [429]
    assert client.get("/", auth=("", PASSWORD)).status_code == 429
    assert client.get("/", auth=("", PASSWORD), environ_base={"REMOTE_ADDR": "192.0.2.7"}).status_code == 200


def test_guesses_from_many_addresses_add_up_and_lapse_after_a_minute():
    now, clients = 0, map(str, count())
    password_check = PasswordCheck(PASSWORD, lambda: now)
    assert [password_check.judge("no", next(clients)) for _ in range(51)] == [Answer.WRONG] * 50 + [Answer.TOO_MANY]
    now = 60
    assert password_check.judge(PASSWORD, "0") is Answer.RIGHT


@pytest.mark.parametrize("given", [{"address": "0.0.0.0"}, {"address": "::"}, {"names": ["VPS.example.org"]}])
def test_settings_that_let_others_in_need_a_long_password(monkeypatch, given):
    settings = DashboardSettings(**given)
    for password, cause in (("", "needs a password"), ("hunter2", "too short")):
        monkeypatch.setenv("BARCAST_DASHBOARD_PASSWORD", password)
        with pytest.raises(BarcastError, match=cause):
            Access.read(settings, "paper")
    monkeypatch.setenv("BARCAST_DASHBOARD_PASSWORD", PASSWORD)
    assert PASSWORD not in repr(Access.read(settings, "paper"))


def test_by_default_paper_and_live_listen_on_loopback_at_their_own_ports(monkeypatch):
    monkeypatch.delenv("BARCAST_DASHBOARD_PASSWORD", raising=False)
    places = [Access.read(DashboardSettings(), mode) for mode in ("paper", "expert")]
    assert [(place.address, place.port) for place in places] == [("127.0.0.1", 8421), ("127.0.0.1", 8422)]


@pytest.mark.parametrize("given", [{"address": "my-pc"}, {"names": ["https://a.example.org"]}, {"names": ["*"]}])
def test_an_address_or_a_name_in_the_wrong_form_is_refused(given):
    with pytest.raises(ValidationError, match="name"):
        DashboardSettings(**given)


def test_scripts_are_served_as_scripts_whatever_the_system_calls_them(client_for):
    mimetypes.add_type("text/plain", ".js")
    with client_for().get("/static/page.js") as response:
        assert response.mimetype == "text/javascript"


def test_plotly_comes_compressed_and_is_kept_while_figures_are_not(client_for):
    client = client_for()
    path = "/plotly-" + client.get("/").text.split('src="plotly-')[1].split('"')[0]
    response = client.get(path, headers={"Accept-Encoding": "gzip"})
    assert gzip.decompress(response.data) == client.get(path).data
    assert "immutable" in response.headers["Cache-Control"]
    assert client.get("/panels/overview").headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    ("query", "status"), [("name=x", 404), ("name=EURUSD+H1&at=-1", 400), ("name=EURUSD+H1&before=" + "9" * 30, 400)]
)
def test_a_bad_query_gets_a_plain_refusal(client_for, query, status):
    response = client_for().get(f"/panels/market?{query}")
    assert (response.status_code, response.mimetype) == (status, "text/plain")
