"""The package's constants that a trading program needs, its record types and its error texts."""

from operator import itemgetter

from core.market.timeframes import Timeframe


def _numbered(prefix, names, first=0):
    """A dash stands for a number that has no name."""
    return {f"{prefix}_{name}": number for number, name in enumerate(names.split(), first) if name != "-"}


_RETCODES = """
    REQUOTE - REJECT CANCEL PLACED DONE DONE_PARTIAL ERROR TIMEOUT INVALID INVALID_VOLUME INVALID_PRICE INVALID_STOPS
    TRADE_DISABLED MARKET_CLOSED NO_MONEY PRICE_CHANGED PRICE_OFF INVALID_EXPIRATION ORDER_CHANGED TOO_MANY_REQUESTS
    NO_CHANGES SERVER_DISABLES_AT CLIENT_DISABLES_AT LOCKED FROZEN INVALID_FILL CONNECTION ONLY_REAL LIMIT_ORDERS
    LIMIT_VOLUME INVALID_ORDER POSITION_CLOSED - INVALID_CLOSE_VOLUME CLOSE_ORDER_EXIST LIMIT_POSITIONS REJECT_CANCEL
    LONG_ONLY SHORT_ONLY CLOSE_ONLY FIFO_CLOSE
"""

CONSTANTS = {
    **{f"TIMEFRAME_{timeframe.name}": timeframe.value for timeframe in Timeframe},
    **_numbered("ORDER_TYPE", "BUY SELL BUY_LIMIT SELL_LIMIT BUY_STOP SELL_STOP"),
    **_numbered("ORDER_FILLING", "FOK IOC RETURN BOC"),
    **_numbered("ORDER_TIME", "GTC DAY SPECIFIED SPECIFIED_DAY"),
    **_numbered("ORDER_STATE", "STARTED PLACED CANCELED PARTIAL FILLED REJECTED EXPIRED"),
    **_numbered("POSITION_TYPE", "BUY SELL"),
    **_numbered("DEAL_TYPE", "BUY SELL BALANCE"),
    **_numbered("DEAL_ENTRY", "IN OUT INOUT OUT_BY"),
    **_numbered("DEAL_REASON", "CLIENT MOBILE WEB EXPERT SL TP SO"),
    **_numbered("TRADE_ACTION", "DEAL - - - PENDING SLTP MODIFY REMOVE - CLOSE_BY", 1),
    **_numbered("TRADE_RETCODE", _RETCODES, 10004),
    **_numbered("ACCOUNT_TRADE_MODE", "DEMO CONTEST REAL"),
    **_numbered("ACCOUNT_MARGIN_MODE", "RETAIL_NETTING EXCHANGE RETAIL_HEDGING"),
    **_numbered("RES_E", "AUTO_TRADING_DISABLED UNSUPPORTED AUTH_FAILED INVALID_VERSION NOT_FOUND", -8),
    **_numbered("RES_E", "NO_MEMORY INVALID_PARAMS FAIL", -3),
    **_numbered("RES_E_INTERNAL_FAIL", "TIMEOUT CONNECT INIT RECEIVE SEND", -10005),
    "RES_E_INTERNAL_FAIL": -10000,
    "RES_S_OK": 1,
}

RETCODE_TEXTS = {code: name.replace("_", " ").capitalize() for code, name in enumerate(_RETCODES.split(), 10004)}
RETCODE_TEXTS |= {0: "Done", 10009: "Request executed", 10027: "AutoTrading disabled by client"}

ERROR_TEXTS = {
    -1: "Terminal: Call failed",
    -2: "Terminal: Invalid params",
    -3: "Terminal: Out of memory",
    -4: "Terminal: Not found",
    -5: "Terminal: Incompatible versions, please install the latest version of Terminal and Python module",
    -6: "Terminal: Authorization failed",
    -7: "Terminal: Unsupported function",
    -8: "Auto-Trading using Python API disabled in Terminal",
    -10000: "IPC call failed",
    -10001: "IPC send failed",
    -10002: "IPC recv failed",
    -10003: "IPC initialize failed, MetaTrader 5 x64 not found",
    -10004: "No IPC connection",
    -10005: "IPC timeout",
}

_FIELDS = {
    "Tick": "time bid ask last volume time_msc flags volume_real",
    "TerminalInfo": """
        community_account community_connection connected dlls_allowed trade_allowed tradeapi_disabled email_enabled
        ftp_enabled notifications_enabled mqid build maxbars codepage ping_last community_balance retransmission
        company name language path data_path commondata_path
    """,
    "AccountInfo": """
        login trade_mode leverage limit_orders margin_so_mode trade_allowed trade_expert margin_mode currency_digits
        fifo_close balance credit profit equity margin margin_free margin_level margin_so_call margin_so_so
        margin_initial margin_maintenance assets liabilities commission_blocked name server currency company
    """,
    "SymbolInfo": """
        custom chart_mode select visible session_deals session_buy_orders session_sell_orders volume volumehigh
        volumelow time digits spread spread_float ticks_bookdepth trade_calc_mode trade_mode start_time
        expiration_time trade_stops_level trade_freeze_level trade_exemode swap_mode swap_rollover3days
        margin_hedged_use_leg expiration_mode filling_mode order_mode order_gtc_mode option_mode option_right bid
        bidhigh bidlow ask askhigh asklow last lasthigh lastlow volume_real volumehigh_real volumelow_real
        option_strike point trade_tick_value trade_tick_value_profit trade_tick_value_loss trade_tick_size
        trade_contract_size trade_accrued_interest trade_face_value trade_liquidity_rate volume_min volume_max
        volume_step volume_limit swap_long swap_short margin_initial margin_maintenance session_volume
        session_turnover session_interest session_buy_orders_volume session_sell_orders_volume session_open
        session_close session_aw session_price_settlement session_price_limit_min session_price_limit_max
        margin_hedged price_change price_volatility price_theoretical price_greeks_delta price_greeks_theta
        price_greeks_gamma price_greeks_vega price_greeks_rho price_greeks_omega price_sensitivity basis category
        currency_base currency_profit currency_margin bank description exchange formula isin name page path
    """,
    "TradePosition": """
        ticket time time_msc time_update time_update_msc type magic identifier reason volume price_open sl tp
        price_current swap profit symbol comment external_id
    """,
    "TradeOrder": """
        ticket time_setup time_setup_msc time_done time_done_msc time_expiration type type_time type_filling state
        magic position_id position_by_id reason volume_initial volume_current price_open sl tp price_current
        price_stoplimit symbol comment external_id
    """,
    "TradeDeal": """
        ticket order time time_msc type entry magic position_id reason volume price commission swap profit fee symbol
        comment external_id
    """,
    "TradeRequest": """
        action magic order symbol volume price stoplimit sl tp deviation type type_filling type_time expiration
        comment position position_by
    """,
    "OrderSendResult": "retcode deal order volume price bid ask comment request_id retcode_external request",
    "OrderCheckResult": "retcode balance equity profit margin margin_free margin_level comment request",
}


def _record_type(name, fields):
    """Like a C struct sequence: attributes and `_asdict`, but no `_fields` or `_replace`, and no pickling."""

    def refuse_pickling(self):
        raise TypeError(f"cannot pickle {name}")

    members = {field: property(itemgetter(index)) for index, field in enumerate(fields)}
    members |= {"_asdict": lambda self: dict(zip(fields, self, strict=True)), "__reduce__": refuse_pickling}
    return type(name, (tuple,), members | {"__slots__": ()})


_BLANKS = {name: dict.fromkeys(fields.split(), 0) for name, fields in _FIELDS.items()}
RECORDS = {name: _record_type(name, list(blank)) for name, blank in _BLANKS.items()}


def record(kind, /, **values):
    """Build a record whose other fields are zero."""
    filled = _BLANKS[kind] | values
    assert len(filled) == len(_BLANKS[kind]), f"{kind} has no {values.keys() - _BLANKS[kind].keys()}"
    return RECORDS[kind](filled.values())
