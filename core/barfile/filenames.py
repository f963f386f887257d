"""What a file's name says about the bars in it."""

import re

from core.timeframes import Timeframe

_PERIODS = (
    dict(Timeframe.__members__)
    | {"DAILY": Timeframe.D1, "WEEKLY": Timeframe.W1, "MONTHLY": Timeframe.MN1, "MN": Timeframe.MN1}
    | {str(timeframe.seconds // 60): timeframe for timeframe in Timeframe}
)
_MT5 = "|".join(name for name in _PERIODS if not name.isdigit())
_MT4 = "1|5|15|30|60|240|1440|10080|43200"
_END = r"(?![a-z0-9])"
_FORMS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?:[a-z_]+_)?(?P<symbol>[^_,]+), \d*[DWM]?",  # TradingView: BINANCE_BTCUSDT, 1D
        rf"(?:DAT_[a-z0-9]+_)?(?P<symbol>.+?)[-_ ,]+(?P<period>{_MT5}){_END}",  # MT5's export, HistData
        rf"(?P<symbol>.+?)[-_ ](?:\d+(?:m|min|h|d|w|mo){_END}|Candlestick|\d{{4}}-\d\d|\d{{6}})",  # most vendors
        rf"(?P<symbol>.{{3,}}?)(?-i:(?P<period>{_MT5}|Daily|Weekly|Monthly))$",  # MT5's chart
        rf"(?P<symbol>[a-z]{{6}}[a-z.]*|.{{4,}}?(?<=\d0))_?(?P<period>{_MT4})$",  # MT4: EURUSD60, US50060
        r"(?P<symbol>.+?) (?:Historical Data|Dados Hist|Historische Daten)",  # Investing.com
    )
]


def read_name(name: str) -> tuple[str, Timeframe | None]:
    """Return the symbol, or else the stem, and the timeframe if MetaTrader's naming gives one."""
    stem = re.sub(r"( \(\d+\))?(\.(csv|tsv|txt|dat|prn|xlsx|parquet|zip))?(\.gz)?$", "", name, flags=re.IGNORECASE)
    for form in _FORMS:
        if match := form.match(stem):
            return match["symbol"], _PERIODS.get(match.groupdict().get("period", "").upper())
    return stem, None
