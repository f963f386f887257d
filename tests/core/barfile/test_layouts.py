"""The same bars, laid out as each platform and vendor does."""

import gzip

import numpy as np
import pandas as pd
import pytest

from core.barfile import inspect_bars, read_bars, write_bars
from core.errors import BarcastError
from core.market.timeframes import Timeframe
from tests.core.barfile.conftest import zipped
from tests.synthetic import random_bars

HOURLY = random_bars(400, price=2000, digits=2)
DAILY = random_bars(60, Timeframe.D1, price=2000, digits=2)
OHLC = "{o},{h},{l},{c}"
INVESTING = '"{t:%d.%m.%Y}","{c:de}","{o:de}","{h:de}","{l:de}","{k:de}K","-0,5%"'


class Number(float):
    def __format__(self, spec):
        return f"{self:,}".translate(str.maketrans(",.", ".,")) if spec == "de" else super().__format__(spec)


def lay_out(bars, header, row):
    lines = [header] if header else []
    for at, time in enumerate(pd.DatetimeIndex(bars.time)):
        columns = {"o": bars.open, "h": bars.high, "l": bars.low, "c": bars.close, "k": bars.volume / 1000}
        cells = {name: Number(column[at]) for name, column in columns.items()}
        volume, spread = int(bars.volume[at]), int(bars.spread[at])
        cells |= {"v": volume, "s": spread, "a": Number(round(volume * bars.close[at], 2)), "hms": time.hour * 10000}
        lines.append(row.format(t=time, e=int(bars.seconds[at]), i=at, **cells))
    return "\n".join(lines) + "\n"


def assert_same(found, bars):
    assert found.timeframe is bars.timeframe
    for name in ("time", "open", "high", "low", "close", "volume"):
        np.testing.assert_array_equal(getattr(found, name), getattr(bars, name), name)


INTRADAY = {
    "mt4": ("", f"{{t:%Y.%m.%d,%H:%M}},{OHLC},{{v}}"),
    "histdata": ("", "{t:%Y%m%d %H%M%S};{o};{h};{l};{c};{v}"),
    "HHMM": ("", f"{{t:%Y%m%d,%H%M}},{OHLC},{{v}}"),
    "row numbers, no header": ("", f"{{i}},{{t}},{OHLC},{{v}}"),
    "numbered columns": (",0,1,2,3,4,5", f"{{i}},{{e}},{OHLC},{{v}}"),
    "aligned with spaces": ("date time  open high low close volume", "{t}  {o:9} {h:9} {l:9} {c:9} {v:6}"),
    "dukascopy": ("Local time,Open,High,Low,Close,Volume", f"{{t:%d.%m.%Y %T}}.000 GMT+0300,{OHLC},{{v}}"),
    "tradingview": ("time,open,high,low,close,Volume MA,Volume", f"{{t:%FT%T}}-05:00,{OHLC},NaN,{{v}}"),
    "binance": ("", f"{{e}}000000,{OHLC},{{v}},{{e}}999999,{{a}},7,1.5,3000.5,0"),
    "finam": (
        "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>",
        f"X,60,{{t:%y%m%d}},{{hms}},{OHLC},{{v}}",
    ),
    "finam, no header": ("", f"SBER,60,{{t:%Y%m%d,%H%M%S}},{OHLC},{{v}}"),
    "profitchart": ("", "PETR4;{t:%d/%m/%Y;%T};{o:de};{h:de};{l:de};{c:de};{a:de};{v}"),
    "excel, US": ("Date,Time,Open,High,Low,Close,Vol", f"{{t.month}}/{{t.day}}/{{t:%y,%I:%M:%S %p}},{OHLC},{{v}}"),
    "excel, German": ("sep=;\nZeit;Open;High;Low;Close;Volumen", "{t:%d.%m.%y %H:%M};{o:de};{h:de};{l:de};{c:de};{v}"),
    "excel, one column": ('"time,open,high,low,close,volume"', f'"{{t}},{OHLC},{{v}}"'),
    "cryptodatadownload": (
        "https://example.com\nunix,date,symbol,open,high,low,close,Volume USD,Volume BTC",
        f"{{e}},{{t:%F %I-%p}},BTC/USD,{OHLC},{{a}},{{v}}",
    ),
    "bid and ask": (
        "date,askopen,askhigh,asklow,askclose,bidopen,bidhigh,bidlow,bidclose,volume",
        f"{{t}},1,1,1,1,{OHLC},{{v}}",
    ),
    "weekday and a date column": ("day,date,timestamp,o,h,l,c,v", f"{{t:%a,%F,%F %T}},{OHLC},{{v}}"),
}
END_OF_DAY = {
    "investing, English": (
        '"Date","Price","Open","High","Low","Vol.","Change %"',
        '"{t:%m/%d/%Y}","{c:,}","{o:,}","{h:,}","{l:,}","{k}K","0.5%"',
    ),
    "investing, older": ("Date,Price,Open,High,Low,Vol.", '"{t:%b %d, %Y}",{c},{o},{h},{l},{k}K'),
    "investing, Spanish": ('"Fecha","Último","Apertura","Máximo","Mínimo","Vol.","% var."', INVESTING),
    "investing, French": ('"Date","Dernier","Ouv."," Plus Haut","Plus Bas","Vol.","Variation %"', INVESTING),
    "nasdaq": ("Date, Close/Last, Volume, Open, High, Low", "{t:%m/%d/%Y}, ${c}, {v}, ${o}, ${h}, ${l}"),
    "stooq": ("<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>", f"{{t:%Y%m%d}},000000,{OHLC},{{v}},0"),
    "yahoo, no header": ("", f"{{t:%F}},{OHLC},{{c}},{{v}}"),
    "nse": ("Date,Prev Close,Open Price,High Price,Low Price,Last Price,Close Price,Volume",
            "{t:%d-%b-%y},1,{o},{h},{l},2,{c},{v}"),
    "alpha vantage": ("date,1. open,2. high,3. low,4. close,5. volume", f"{{t:%F}},{OHLC},{{v}}"),
    "quantmod": ("IBM.Open,IBM.High,IBM.Low,IBM.Close,IBM.Volume", f"{{t:%F}},{OHLC},{{v}}"),
    "yfinance by ticker": ("Ticker,X,X,X,X,X\nPrice,Open,High,Low,Close,Volume\nDate,,,,,", f"{{t:%F}},{OHLC},{{v}}"),
    "a dated title": ("Gold,2024-04-01\n\nDate,Open,High,Low,Close,Volume", f"{{t:%F}},{OHLC},{{v}}"),
    "akshare": ("日期,开盘,收盘,最高,最低,成交量", "{t:%Y年%m月%d日},{o},{c},{h},{l},{v}"),
}  # fmt: skip


@pytest.mark.parametrize("name", INTRADAY)
def test_intraday_layouts_give_the_same_bars(read, name):
    assert_same(read(lay_out(HOURLY, *INTRADAY[name])), HOURLY)


@pytest.mark.parametrize("name", END_OF_DAY)
def test_daily_layouts_give_the_same_bars(read, name):
    assert_same(read(lay_out(DAILY, *END_OF_DAY[name])), DAILY)


@pytest.mark.parametrize("count", [20, 60])
@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Data,Último,Abertura,Máxima,Mínima,Vol.,Var%", "cp1252"),
        ("Datum,Zuletzt,Eröffn.,Hoch,Tief,Vol.,+/- %", "cp1252"),
        ("Дата,Цена,Откр.,Макс.,Мин.,Объём,Изм. %", "cp1251"),
        ("Date,Clôture,Ouv.,Plus Haut,Plus Bas,Vol.,%", "cp1252"),
        *[("日期,收盘价,开盘价,最高价,最低价,成交量,涨跌幅", name) for name in ("gbk", "utf-8")],
        *[("日付,終値,始値,高値,安値,出来高,変化率", name) for name in ("shift_jis", "utf-8")],
        *[("Date,Price,Open,High,Low,Vol.,%", name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")],
    ],
)
def test_encodings_give_the_same_bars(read, header, encoding, count):
    assert_same(read(lay_out(DAILY[:count], header, INVESTING).encode(encoding)), DAILY[:count])


@pytest.mark.parametrize("indent", [0, 220, 221, 222, 253, 254, 255, 256])
def test_utf_8_is_read_wherever_its_first_letters_stand(read, indent):
    text = "x" * indent + "\n" + lay_out(DAILY[:9], *END_OF_DAY["akshare"])
    assert_same(read(text), DAILY[:9])


@pytest.mark.parametrize(
    ("layout", "name", "others"),
    [
        ("histdata", "DAT_ASCII_XAUUSD_H1_2024.csv", ["DAT_ASCII_XAUUSD_H1_2024.txt"]),
        ("binance", "XAUUSD-1h-2024-01.csv", []),
        ("mt4", "mine/XAUUSD60.txt", ["mine/", "mine/.DS_Store", "__MACOSX/mine/._XAUUSD60.txt"]),
    ],
)
def test_a_zip_file_gives_the_bars_and_the_symbol_of_the_file_inside(read, layout, name, others):
    bars = read(zipped(dict.fromkeys(others, "") | {name: lay_out(HOURLY, *INTRADAY[layout])}), "download.zip")
    assert_same(bars, HOURLY)
    assert (bars.symbol, bars.digits) == ("XAUUSD", 2)


@pytest.mark.parametrize("form", ["times that drift", "date and time", "text in one column", "zipped"])
def test_a_workbook_gives_its_first_sheet_of_bars(tmp_path, form):
    frame, path = HOURLY[:60].to_frame().reset_index(), tmp_path / "XAUUSD_H1.xlsx"
    if form == "times that drift":
        frame["time"] -= pd.Timedelta(milliseconds=4)
    elif form == "date and time":
        frame = frame.assign(date=frame["time"].dt.date, time=frame["time"].dt.time)
    elif form == "text in one column":
        header, *lines = frame.to_csv(index=False).splitlines()
        frame = pd.DataFrame({header: lines})
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame(["Exported 2024-02-01 10:30:00, in USD"]).to_excel(workbook, sheet_name="Notes")
        frame.to_excel(workbook, sheet_name="Bars", index=False, startrow=2)
    if form == "zipped":
        path.write_bytes(zipped({path.name: path.read_bytes(), "report.txt": ""}))
    bars = read_bars(path)
    assert_same(bars, HOURLY[:60])
    assert (bars.symbol, bars.digits) == ("XAUUSD", None)


def test_a_parquet_file_gives_its_bars_unless_it_is_cut_short(tmp_path):
    pytest.importorskip("pyarrow")
    path = tmp_path / "XAUUSD_H1.parquet"
    HOURLY.to_frame().to_parquet(path)
    assert_same(read_bars(path), HOURLY)
    assert read_bars(path).symbol == "XAUUSD"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(BarcastError, match="Parquet file is cut short"):
        read_bars(path)


@pytest.mark.parametrize("ending", ["\r\n", "\r", "\r\r\n", ",\n"])
def test_line_endings_and_gzip_change_nothing(read, ending):
    text = lay_out(HOURLY, *INTRADAY["dukascopy"]).replace("\n", ending)
    assert_same(read(gzip.compress(text.encode())), HOURLY)


@pytest.mark.parametrize("name", ["binance", "profitchart", "cryptodatadownload"])
def test_turnover_is_the_amount(read, name):
    np.testing.assert_allclose(read(lay_out(HOURLY, *INTRADAY[name])).amount, HOURLY.volume * HOURLY.close)


def test_amount_is_otherwise_volume_times_the_mean_price(read):
    bars = read("time,open,high,low,close,volume\n2024-01-02,2,5,1,4,10\n2024-01-03,4,9,3,8,2")
    assert (bars.amount.tolist(), bars.spread) == ([30, 12], None)


@pytest.mark.parametrize("extras", ["{v},0,{s}", "{v},{s},0", "{v},{s},{v}00"])
def test_spread_is_found_in_either_of_mt5s_orders(read, extras):
    np.testing.assert_array_equal(read(lay_out(HOURLY, "", f"{{t}},{OHLC},{extras}")).spread, HOURLY.spread)


def test_thousands_points_are_known_by_another_columns_decimal_comma(read):
    bars = read(
        "Ativo;Data;Hora;Abertura;Máximo;Mínimo;Fechamento;Volume;Quantidade\n"
        "WIN;20/03/2024;10:05:00;125.100;125.300;125.000;125.200;50.040.000,00;2.000\n"
        "WIN;20/03/2024;10:00:00;125.000;125.200;124.900;125.100;25.010.000,00;1.000\n"
    )
    assert (bars.symbol, bars.close.tolist(), bars.volume.tolist()) == ("WIN", [125100, 125200], [1000, 2000])


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("EURUSD_H1_202101030000_202312292100.csv", "EURUSD"),
        ("EURUSDH1.csv", "EURUSD"),
        ("EURUSDmH1.csv", "EURUSDm"),
        ("EURUSD.pro_H1 (2).CSV", "EURUSD.pro"),
        ("EURUSDDaily.csv", "EURUSD"),
        ("EURUSD60.csv", "EURUSD"),
        ("US3060.csv", "US30"),
        ("US30.csv", "US30"),
        ("GER30.csv", "GER30"),
        ("US500_H1.csv.gz", "US500"),
        ("DAT_ASCII_EURUSD_M1_201701.csv", "EURUSD"),
        ("BINANCE_BTCUSDT, 1D.csv", "BTCUSDT"),
        ("BTCUSDT-1m-2021-01-01.csv", "BTCUSDT"),
        ("EURUSD_Candlestick_1_D_BID_15.12.2017-15.12.2020.csv", "EURUSD"),
        ("BTC-USD.csv", "BTC-USD"),
        ("my prices.txt", "my prices"),
    ],
)
def test_symbol_comes_from_the_file_name(read, name, symbol):
    assert read(lay_out(HOURLY[:5], *INTRADAY["mt4"]), name).symbol == symbol


def test_a_symbol_in_the_file_beats_its_name_and_a_given_one_beats_both(read):
    text = lay_out(DAILY, *END_OF_DAY["yfinance by ticker"])
    assert [read(text, "IBM.csv", symbol=given).symbol for given in (None, "Y")] == ["X", "Y"]


def frame_of(bars):
    return pd.DataFrame(
        {name.title(): getattr(bars, name) for name in ("time", "open", "high", "low", "close", "volume")}
    )


FRAMES = {
    "a column": lambda frame: frame,
    "an index": lambda frame: frame.set_index("Time"),
    "an unnamed index": lambda frame: frame.set_index("Time").rename_axis(None),
    "a zoned index": lambda frame: frame.set_index("Time").tz_localize("Asia/Tokyo"),
    "numbered columns": lambda frame: frame.set_axis(range(6), axis=1),
    "text": lambda frame: frame.astype(str),
    "nullable types": lambda frame: frame.convert_dtypes(),
    "epochs": lambda frame: frame.assign(Time=HOURLY.seconds * 1000.0),
    "date and time objects": lambda frame: frame.assign(Date=frame.Time.dt.date, Time=frame.Time.dt.time),
    "a shuffled index": lambda frame: frame.sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("name", FRAMES)
def test_frames_give_the_same_bars_and_are_left_as_they_were(name):
    frame = FRAMES[name](frame_of(HOURLY))
    before = frame.copy()
    assert_same(read_bars(frame), HOURLY)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("level", [0, 1])
def test_yfinance_frames_carry_their_ticker_and_may_hold_only_one(level):
    frame = frame_of(DAILY).set_index("Time")
    one, two = (
        pd.concat(frames, axis=1).swaplevel(0, level, axis=1) for frames in ({"A": frame}, {"A": frame, "B": frame * 2})
    )
    assert_same(read_bars(one), DAILY)
    assert read_bars(one).symbol == "A"
    with pytest.raises(BarcastError, match="one symbol"):
        read_bars(two)


def test_mt5s_array_gives_tick_volume_and_spread():
    rates = np.rec.fromarrays(
        [
            HOURLY.seconds,
            HOURLY.open,
            HOURLY.high,
            HOURLY.low,
            HOURLY.close,
            HOURLY.volume,
            HOURLY.spread,
            HOURLY.volume * 7,
        ],
        formats="i8,f8,f8,f8,f8,u8,i4,u8",
        names="time,open,high,low,close,tick_volume,spread,real_volume",
    )
    reading = inspect_bars(np.asarray(rates), symbol="XAUUSD")
    assert_same(reading.bars, HOURLY)
    np.testing.assert_array_equal(reading.bars.spread, HOURLY.spread)
    assert (reading.bars.symbol, reading.columns["volume"]) == ("XAUUSD", "tick_volume")


@pytest.mark.parametrize(
    ("prices", "digits"),
    [
        ("5012.500;5013.000;5011.500;5012.000", 3),
        ("5.012,50;5.013,00;5.011,50;5.012,00", 2),
        ("1.1;1.10025;1.09;1.1", 5),
        ("5012;5015;5010;5011", 0),
        ("1.100000023841858;1.2;1.0;1.1", None),
    ],
)
def test_digits_are_those_written_and_outlast_slicing_and_saving(read, tmp_path, prices, digits):
    bars = read("time;open;high;low;close\n" + "".join(f"2024-01-0{day};{prices}\n" for day in range(1, 6)))
    write_bars(bars[1:], tmp_path / "saved.csv")
    assert [one.digits for one in (bars, bars[1:], read_bars(tmp_path / "saved.csv"))] == [digits] * 3
    assert read_bars(bars.to_frame()).digits is None
