"""One forecast as a page."""

from collections.abc import Sequence

from bridge.web.pages import render
from bridge.wording import format_minute
from core.bars import Bars
from core.charts import forecast_figure, price_decimals
from core.forecast import Forecast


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
