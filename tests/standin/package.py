"""The package's functions, as strict and as odd as the real ones."""

from datetime import datetime
from fnmatch import fnmatchcase
from functools import wraps
from pathlib import Path, PureWindowsPath

from bridge.simulation.broker import STOP_OUT_MARGIN_LEVEL, RejectedError
from core.market.timeframes import Timeframe
from tests.standin.arguments import CallFailedError, options, positional, request, typed
from tests.standin.checks import RefusedError, check, check_permission, retcode_of
from tests.standin.constants import ERROR_TEXTS, RECORDS, RETCODE_TEXTS, record
from tests.standin.exchange import LEVERAGE, Exchange, symbol_fields
from tests.standin.orders import send
from tests.standin.server import serving
from tests.standin.shown import Shown

FUNCTIONS = ["last_error"]
BUILD = 5430
_BARS_WHILE_LOADING = 10
_TIMEFRAMES = {timeframe.value: timeframe for timeframe in Timeframe}


class Hang(BaseException):
    pass


class Crash(BaseException):
    pass


def _exported(failure=None):
    def export(method):
        name = method.__name__

        @wraps(method)
        def call(self, *arguments, **keywords):
            self._scenario, self._now = self._world.look()
            self._error = (1, "Success")
            try:
                if self._scenario.faults:
                    self._strike(name, arguments)
                return method(self, *arguments, **keywords)
            except CallFailedError as failed:
                self._error = (failed.code, failed.text or ERROR_TEXTS[failed.code])
                return failure

        FUNCTIONS.append(name)
        return call

    return export


class Package:
    """One process's copy. `terminal` holds what outlasts it: which history has loaded."""

    def __init__(self, world, terminal):
        self._world, self._terminal = world, terminal
        self._error, self._attached = (0, ""), False

    @property
    def broker(self):
        """The simulated broker itself, for a world in memory."""
        with serving(self._world) as dealer:
            return dealer.broker

    def last_error(self):
        return self._error

    @_exported(False)
    def initialize(self, *arguments, **keywords):
        keywords |= {"path": arguments[0]} if arguments else {}
        given = options(keywords, path=str, login=int, password=str, server=str, timeout=int, portable=int)
        self._attached = False
        self._world.record("initialize", {name: value for name, value in given.items() if name != "password"})
        if not self._scenario.installed:
            raise CallFailedError(-10003, "IPC initialize failed, Process create failed" if "path" in given else None)
        if not self._scenario.running:
            raise CallFailedError(-10005)
        if "login" in given:
            self._log_in(given)
        elif self._scenario.login is None:
            raise CallFailedError(-6)
        self._attached = True
        return True

    @_exported(False)
    def login(self, login, **keywords):
        given = options(keywords, password=str, server=str, timeout=int) | {"login": typed("login", login, int)}
        self._need_terminal()
        self._log_in(given)
        return True

    @_exported()
    def shutdown(self):
        self._attached = False

    @_exported((0, 0, ""))
    def version(self):
        self._need_terminal()
        return (500, BUILD, "01 Jan 2024")

    @_exported()
    def terminal_info(self):
        self._need_terminal()
        scenario = self._scenario
        folder = (Path if scenario.folder.startswith("/") else PureWindowsPath)(scenario.folder)
        return record(
            "TerminalInfo",
            connected=scenario.connected,
            trade_allowed=scenario.algo_trading,
            tradeapi_disabled=scenario.tradeapi_disabled,
            build=BUILD,
            maxbars=scenario.maxbars,
            path=scenario.folder,
            data_path=str(folder / "Data"),
            commondata_path=str(folder / "Common"),
        )

    @_exported()
    def account_info(self):
        self._need_terminal()
        account, scenario = self._shown("account"), self._scenario
        fields = {"login": scenario.login, "server": scenario.server, "company": "Stand-in Ltd", "currency": "USD"}
        fields |= {"leverage": LEVERAGE, "margin_mode": 2, "trade_allowed": True, "trade_expert": True}
        fields |= {"fifo_close": False, "currency_digits": 2, "margin_so_so": 100 * STOP_OUT_MARGIN_LEVEL}
        return record("AccountInfo", **_money(account) | fields | scenario.account_fields)

    @_exported()
    def symbols_get(self, group="*"):
        typed("group", group, str)
        self._need_terminal()
        names = [name for name in self._scenario.symbols if _in_group(name, group)]
        return tuple(record("SymbolInfo", **symbol_fields(name, self._scenario)) for name in names)

    @_exported()
    def symbol_info(self, *arguments):
        symbol = self._known(*positional(arguments, str), -4)
        fields = symbol_fields(symbol, self._scenario)
        if symbol in self._scenario.market_watch:
            time, bid, ask = self._tick(symbol)
            fields |= {"select": True, "visible": True, "time": int(time), "bid": bid, "ask": ask}
            fields["spread"] = round((ask - bid) / fields["point"])
        return record("SymbolInfo", **fields)

    @_exported(False)
    def symbol_select(self, symbol, enable=True, /):
        symbol, watched = self._known(*positional([symbol], str), -1), self._scenario.market_watch
        others = {name: since for name, since in watched.items() if name != symbol}
        self._world.change(market_watch={symbol: self._now} | watched if enable else others)
        return True

    @_exported()
    def symbol_info_tick(self, *arguments):
        symbol = self._known(*positional(arguments, str), -4)
        if symbol not in self._scenario.market_watch:
            raise CallFailedError(-4)
        time, bid, ask = self._tick(symbol)
        return RECORDS["Tick"]((int(time), bid, ask, 0.0, 0, round(time * 1000), 6 if time else 0, 0.0))

    @_exported()
    def copy_rates_from_pos(self, *arguments):
        symbol, code, skip, count = positional(arguments, str, int, int, int)
        scenario = self._scenario
        self._known(symbol, -1)
        if code not in _TIMEFRAMES or count >= scenario.maxbars:
            raise CallFailedError(-2)
        asked = self._terminal.setdefault("asked", {})
        reach = scenario.maxbars
        if scenario.loading_seconds and (symbol, code) not in asked:
            asked[symbol, code], reach = self._now, 0
        elif self._now < asked.get((symbol, code), 0) + scenario.loading_seconds:
            reach = _BARS_WHILE_LOADING
        if skip >= reach:
            raise CallFailedError(-1)
        moment = min(self._moment(symbol), scenario.bars_frozen_at.get(symbol, self._now))
        rates = self._world.feed(scenario, self._now).rates(
            symbol, _TIMEFRAMES[code], moment, skip, min(count, reach - skip)
        )
        if not len(rates):
            raise CallFailedError(-1)
        return rates

    @_exported()
    def order_calc_profit(self, *arguments):
        side, symbol, volume, open_price, close_price = positional(arguments, int, str, float, float, float)
        return Exchange(self._scenario).profit(symbol, self._lots(side, symbol, volume), open_price, close_price)

    @_exported()
    def order_calc_margin(self, *arguments):
        side, symbol, volume, price = positional(arguments, int, str, float, float)
        return Exchange(self._scenario).margin(symbol, self._lots(side, symbol, volume), price)

    @_exported()
    def positions_get(self, *arguments, **keywords):
        return self._current("positions", arguments, keywords)

    @_exported()
    def orders_get(self, *arguments, **keywords):
        return self._current("orders", arguments, keywords)

    @_exported()
    def history_deals_get(self, *arguments, **keywords):
        return self._history("deals", "time", "order", arguments, keywords)

    @_exported()
    def history_orders_get(self, *arguments, **keywords):
        return self._history("done_orders", "time_setup", "ticket", arguments, keywords)

    @_exported()
    def order_check(self, *arguments, **keywords):
        fields = request(arguments, keywords)
        self._need_terminal()
        with serving(self._world) as dealer:
            try:
                check_permission(dealer.scenario)
                retcode, money = 0, _money(check(dealer, fields))
            except (RefusedError, RejectedError) as error:
                retcode, money = retcode_of(error), {}
        return record("OrderCheckResult", **_answer(retcode, fields), **money)

    @_exported()
    def order_send(self, *arguments, **keywords):
        fields = request(arguments, keywords)
        self._need_terminal()
        self._world.record("order_send", fields)
        with serving(self._world) as dealer:
            sent, number = send(dealer, fields), len(dealer.books.requests)
            is_quoted = (sent.price or sent.retcode == 10004) and fields["symbol"] in dealer.scenario.symbols
            _, bid, ask = dealer.quote(fields["symbol"]) if is_quoted else (0, 0.0, 0.0)
        if isinstance(sent.retcode, str):
            raise {"hang": Hang, "crash": Crash}[sent.retcode]
        if sent.retcode < 0:
            raise CallFailedError(sent.retcode)
        told = {name: getattr(sent, name) for name in ("order", "deal", "volume", "price")}
        return record("OrderSendResult", **_answer(sent.retcode, fields), **told, bid=bid, ask=ask, request_id=number)

    def _strike(self, name, arguments):
        faults = self._scenario.faults
        for index, fault in enumerate(faults):
            if fault["function"] == name and fault["symbol"] in (None, *arguments):
                if fault["times"]:
                    rest = [fault | {"times": fault["times"] - 1}] * (fault["times"] > 1)
                    self._world.change(faults=[*faults[:index], *rest, *faults[index + 1 :]])
                    self._world.record(fault["effect"], name)
                raise {"hang": Hang(), "crash": Crash(), "none": CallFailedError(fault["code"])}[fault["effect"]]

    def _log_in(self, given):
        scenario = self._scenario
        self._world.record("login", given["login"])
        password = given.get("password", scenario.password if scenario.password_saved else None)
        if password != scenario.password or given.get("server", scenario.server) != scenario.server:
            raise CallFailedError(-6)
        self._world.change(login=given["login"], algo_trading=False)

    def _need_terminal(self):
        if not self._attached:
            raise CallFailedError(-10004)
        if not self._scenario.running:
            self._attached = False
            raise CallFailedError(-10001)

    def _known(self, symbol, code):
        self._need_terminal()
        if symbol not in self._scenario.symbols:
            raise CallFailedError(code)
        return symbol

    def _moment(self, symbol):
        scenario = self._scenario
        return min(self._now, scenario.frozen_at or self._now, scenario.ticks_frozen_at.get(symbol, self._now))

    def _tick(self, symbol):
        scenario = self._scenario
        is_new = scenario.first_tick_seconds and self._now < scenario.market_watch[symbol] + scenario.first_tick_seconds
        return (not is_new and self._world.feed(scenario, self._now).tick(symbol, self._moment(symbol))) or (
            0,
            0.0,
            0.0,
        )

    def _shown(self, part):
        with serving(self._world) as dealer:
            return Shown(dealer).read(part)

    def _lots(self, side, symbol, volume):
        fields = symbol_fields(self._known(symbol, -1), self._scenario)
        if side > 1 or not fields["volume_min"] <= volume <= fields["volume_max"]:
            raise CallFailedError(-2)
        return -volume if side else volume

    def _current(self, part, arguments, keywords):
        if arguments:
            raise CallFailedError(-2, "Unnamed arguments not allowed")
        given = options(keywords, ticket=int, symbol=str, group=str)
        self._need_terminal()
        for name in ("ticket", "symbol"):
            if name in given:
                return tuple(row for row in self._shown(part) if getattr(row, name) == given[name])
        return _of_group(self._shown(part), given)

    def _history(self, part, time_field, order_field, arguments, keywords):
        given = options(keywords, ticket=int, position=int, group=str)
        if arguments or not given.keys() & {"ticket", "position"}:
            start, end = positional(arguments, datetime, datetime)
        self._need_terminal()
        if arguments:
            return _of_group((row for row in self._shown(part) if start <= getattr(row, time_field) <= end), given)
        name, wanted = (order_field, given["ticket"]) if "ticket" in given else ("position_id", given["position"])
        return tuple(row for row in self._shown(part) if getattr(row, name) == wanted)


def _answer(retcode, fields):
    return {"retcode": retcode, "comment": RETCODE_TEXTS.get(retcode, ""), "request": record("TradeRequest", **fields)}


def _money(account):
    equity, margin = account.equity, round(account.margin, 2) + 0.0
    fields = {"balance": account.balance, "equity": equity, "profit": round(equity - account.balance, 2)}
    level = 100 * equity / margin if margin else 0.0
    return fields | {"margin": margin, "margin_free": round(equity - margin, 2), "margin_level": level}


def _of_group(rows, given):
    return tuple(row for row in rows if "group" not in given or _in_group(row.symbol, given["group"]))


def _in_group(symbol, group):
    is_in = False
    for mask in group.split(","):
        if fnmatchcase(symbol, mask.strip().removeprefix("!")):
            is_in = not mask.strip().startswith("!")
    return is_in
