"""The web server: its routes, whom it refuses, and the limits on what it takes.

Each panel comes as pieces of HTML and Plotly figures, by the id of the element that shows them.
"""

import gzip
import hashlib
import logging
import mimetypes
import os
import re
import socket
from collections.abc import Callable
from functools import cache
from ipaddress import ip_address
from typing import Any

from flask import Flask, Response, abort, get_template_attribute, jsonify, render_template, request
from plotly.offline import get_plotlyjs, get_plotlyjs_version
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from bridge.reporting.dashboard import figures
from bridge.reporting.dashboard.access import GUESSING_SECONDS, Access, Answer, PasswordCheck
from bridge.reporting.dashboard.account import read_history
from bridge.reporting.dashboard.market import MOST_CANDLES, ROLLING, Choice, read_market
from bridge.reporting.dashboard.overview import read_overview
from bridge.reporting.dashboard.subject import Subject
from config.monitoring import DASHBOARD_PASSWORD_VARIABLE
from core.errors import BarcastError

# Plotly adds an empty <style>, and fills it through the DOM. This is the hash of nothing.
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")

MOST_HEADER_BYTES = 32_768  # cookies that other programs have set for localhost come too
MOST_CONNECTIONS = 100


def create_app(subject: Subject, access: Access) -> Flask:
    # On Windows these come from the registry, which may call a script plain text. A browser would then refuse it.
    for suffix, kind in {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}.items():
        mimetypes.add_type(kind, suffix)
    app, password_check = Flask(__name__), PasswordCheck(access.password)
    app.jinja_env.filters.update(figures.FILTERS)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.before_request(lambda: _refusal(access, password_check))
    app.after_request(_finished)
    app.register_error_handler(BarcastError, lambda error: _text(503, str(error)))
    app.register_error_handler(HTTPException, lambda error: _text(error.code, error.description))
    markets = {str(market): market for market in subject.markets}

    @app.get("/")
    def page() -> str:
        return render_template(
            "page.html",
            markets=list(markets),
            rolling=ROLLING,
            plotly=get_plotlyjs_version(),
            unwanted_styles=_plotly_style_ids(),
        )

    @app.get(f"/plotly-{get_plotlyjs_version()}.js")
    def plotly() -> Response:
        headers = {"Cache-Control": "private, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
        if not request.accept_encodings["gzip"]:
            return Response(get_plotlyjs(), headers=headers, mimetype="text/javascript")
        return Response(_packed_plotly(), headers=headers | {"Content-Encoding": "gzip"}, mimetype="text/javascript")

    @app.get("/panels/overview")
    def overview() -> Response:
        seen = read_overview(subject)
        html = _pieces("overview.html", seen, "badge pulse alarms money floors health markets positions events")
        # The other panels are fetched again only when these change.
        revisions = {
            "market": {row.name: _short_digest(row.revision) for row in seen.markets},
            "account": _short_digest(seen.revision),
        }
        return jsonify(
            html=html,
            revisions=revisions,
            markets=list(markets),
            balance=seen.health.account and seen.health.account.balance,
            money=seen.money.name.lower(),
            label=seen.money.label,
            state=seen.state,
            stale=seen.is_stale,
            look_seconds=seen.look_seconds,
        )

    @app.get("/panels/market")
    def market() -> Response:
        if (chosen := markets.get(request.args.get("name", ""))) is None:
            abort(404, "There is no such market. Load the page again.")
        choice = Choice(
            candles=min(_number("candles") or Choice.candles, MOST_CANDLES),
            is_to_horizon=request.args.get("ahead") == "horizon",
            bar_time=_number("at"),
            before=_number("before"),
        )
        seen = read_market(subject, chosen, choice)
        drawn = {
            "chart": figures.prices(seen, choice.candles),
            "outcomes": figures.outcomes(seen.record, choice.candles),
            "scores": figures.scores(seen.record),
        }
        return jsonify(html=_pieces("market.html", seen, "outlook record verdict decisions"), figures=drawn)

    @app.get("/panels/account")
    def account() -> Response:
        seen = read_history(subject)
        html = _pieces("account.html", seen, "results drawdown trades")
        return jsonify(html=html, figures={"equity": figures.equity(seen)})

    return app


def _refusal(access: Access, password_check: PasswordCheck) -> Response | None:
    if not access.answers_to(request.headers.get("Host", "")):
        return _text(421, "Barcast does not answer to this name. If it is yours, list it under `dashboard.names`.")
    if request.method not in ("GET", "HEAD"):
        return _text(405, "The dashboard is read-only.", {"Allow": "GET, HEAD"})
    if not access.password:
        is_proxied = any(name in request.headers for name in _PROXY_HEADERS)
        remedy = f"Behind a proxy the dashboard needs a password. Put one in {DASHBOARD_PASSWORD_VARIABLE}."
        return _text(403, remedy) if is_proxied else None
    given = request.authorization
    answer = (
        password_check.judge(given.password, request.remote_addr or "") if given and given.password else Answer.WRONG
    )
    if answer is Answer.TOO_MANY:
        return _text(429, "Too many wrong passwords. Wait a minute.", {"Retry-After": str(GUESSING_SECONDS)})
    challenge = {"WWW-Authenticate": 'Basic realm="Barcast", charset="UTF-8"'}
    return None if answer is Answer.RIGHT else _text(401, "Give the dashboard's password, with any name.", challenge)


def _finished(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    if response.is_json and request.accept_encodings["gzip"]:
        response.set_data(gzip.compress(response.get_data(), 5))
        response.content_encoding = "gzip"
    return response


def _pieces(template: str, seen: object, names: str) -> dict[str, Any]:
    return {name: get_template_attribute(template, name)(seen) for name in names.split()}


def _number(name: str) -> int | None:
    text = request.args.get(name, "")
    if text and not (text.isascii() and text.isdigit() and len(text) <= 12):
        abort(400, f"`{name}` should be a whole number.")
    return int(text) if text else None


def _text(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return Response(message, status, headers, mimetype="text/plain")


def _short_digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:10]


@cache
def _plotly_style_ids() -> list[str]:
    return re.findall(r'getElementById\("([0-9a-f]{64})"\)', get_plotlyjs())


@cache
def _packed_plotly() -> bytes:
    return gzip.compress(get_plotlyjs().encode(), 6)


def serve(subject: Subject, access: Access, on_listening: Callable[[str], None]) -> None:
    """Serve until Ctrl-C."""
    address = ip_address(access.address)
    try:
        # Waitress's own socket has SO_REUSEADDR, which on Windows would share a taken port instead of failing.
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        listener = socket.create_server((access.address, access.port), family=family)
    except OSError as error:
        raise BarcastError(
            f"The dashboard cannot listen on {address}, port {access.port}: {os.strerror(error.errno or 0)}. "
            "If `barcast run` serves it already, just open it. Otherwise choose another port or address."
        ) from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with listener:
        server = create_server(
            create_app(subject, access),
            sockets=[listener],
            ident="Barcast",
            max_request_header_size=MOST_HEADER_BYTES,
            max_request_body_size=1,
            connection_limit=MOST_CONNECTIONS,
            channel_timeout=20,
            cleanup_interval=5,
            clear_untrusted_proxy_headers=False,  # never trusted, but they give away a proxy that has no password
        )
        host = "localhost" if address.is_unspecified else f"[{address}]" if address.version == 6 else address
        on_listening(f"http://{host}:{listener.getsockname()[1]}/")
        server.run()
