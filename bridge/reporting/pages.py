"""HTML pages that need no other file and no network: rendering and saving them, and the page of one forecast."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from bridge.reporting.sheets import refuse_stranger
from bridge.reporting.wording import format_minute
from core.errors import BarcastError
from core.market.bars import Bars
from core.models.charts import Figure, forecast_figure, price_decimals
from core.models.forecast import Forecast


def render(template: str, plots: Mapping[str, Figure], **values: object) -> str:
    """Each of `plots` is drawn in the element whose id is its key."""
    pages = Environment(loader=PackageLoader("bridge.reporting"), autoescape=True, undefined=StrictUndefined)
    return pages.get_template(template).render(plots=plots, plotly=get_plotlyjs(), **values)


def refuse_other_page(path: Path) -> None:
    refuse_stranger(path, r"<!doctype html>.*?<title>[^<]* · Barcast \w+</title>".encode())


def save_as(page: str, path: Path) -> Path:
    refuse_other_page(path)
    with _writing(path):
        path.write_bytes(_encoded(page))
    return path


def save_new(page: str, wanted: Path) -> Path:
    """Save as NAME.html, NAME-2.html and so on: the first that is free, or that holds this very page already."""
    data = _encoded(page)
    for number in count(1):
        path = wanted.with_stem(f"{wanted.stem}-{number}") if number > 1 else wanted
        with _writing(path), suppress(FileExistsError), path.open("xb") as file:
            file.write(data)
            break
        with suppress(OSError):
            if path.stat().st_size == len(data) and path.read_bytes() == data:
                break
    return path


def _encoded(page: str) -> bytes:
    return page.encode(errors="replace")  # a symbol comes from a file's name, which need not be valid text


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise BarcastError(f"Cannot write {path.absolute()}: {error.strerror}.") from None


def forecast_page(forecast: Forecast, bars: Bars, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    order = sorted(range(len(header)), key=lambda at: header[at].startswith("mean"))  # a phone shows the first few
    return render(
        "forecast.html",
        {"forecast": forecast_figure(forecast, bars, history=max(60, 2 * forecast.horizon), title="")},
        forecast=forecast,
        market=bars.market,
        since=format_minute(bars.last_time),
        price=f"{{:,.{price_decimals(forecast.last_close)}f}}".format,
        header=[header[at].capitalize() for at in order],
        rows=[[row[at] for at in order] for row in rows],
    )
