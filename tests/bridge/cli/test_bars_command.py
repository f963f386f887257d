import pytest

HEADER = "Date,Open,High,Low,Close\n"


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "IBM.csv"
    path.write_text(
        f"{HEADER}2024-01-17,5,8,4,7.5\n2024-01-16,null,null,null,null\n2024-01-15,2,4,1,3\n2024-01-14,1,3,1,2"
    )
    return path


def test_json_says_how_the_file_reads(barcast, path):
    absent = {"volume": None, "amount": None, "spread": None}
    assert barcast.json("bars", path) == {
        "symbol": "IBM",
        "timeframe": "D1",
        "count": 3,
        "digits": 1,
        "suspect_bars": [],
        "order": "newest first",
        "skipped_rows": 1,
        "duplicate_rows": 0,
        "first": {"time": "2024-01-14 00:00:00", "open": 1, "high": 3, "low": 1, "close": 2, **absent},
        "last": {"time": "2024-01-17 00:00:00", "open": 5, "high": 8, "low": 4, "close": 7.5, **absent},
        "columns": {"date": "Date", "open": "Open", "high": "High", "low": "Low", "close": "Close"},
    }


def test_text_shows_each_column_beside_its_source(barcast, path):
    lines = [line.split() for line in barcast("bars", path).stdout.splitlines()]
    assert ["Timeframe", "D1"] in lines
    assert ["close", "Close", "2", "7.5"] in lines


def test_a_refusal_names_the_line_and_an_option_settles_it(barcast, path):
    path.write_text(f"{HEADER}01/02/2024,2,4,1,3\n01/03/2024,2,4,1,3\n")
    assert 'IBM.csv, line 2: the date "01/02/2024" is ambiguous' in barcast.error("bars", path)
    assert barcast.json("bars", path, "--date-order", "mdy")["first"]["time"] == "2024-01-02 00:00:00"


def test_a_price_ten_times_off_is_named(barcast, path):
    path.write_text(f"{HEADER}2024-01-15,20,21,19,20\n2024-01-16,200,200,19,21\n2024-01-17,21,22,20,21\n")
    assert (
        "The bar of 2024-01-16 00:00:00 has its open at 200, where prices are near 20." in barcast("bars", path).stdout
    )
    assert [bar["time"] for bar in barcast.json("bars", path)["suspect_bars"]] == ["2024-01-16 00:00:00"]
