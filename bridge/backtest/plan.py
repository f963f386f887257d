"""From settings and bar files to the markets of a backtest, with all that had to be assumed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from bridge.backtest.replay import Track
from bridge.engine.market import history_depth
from bridge.simulation.contracts import assume_contract, describe, natural_currency, record, unused_settings
from bridge.simulation.replay import Recording
from config.markets import MAX_MARKETS, MarketSettings, ModelSettings
from config.schema import Settings
from core.errors import BarcastError
from core.forecaster import Forecaster
from core.market.bars import Bars
from core.market.clock import ServerTime, format_time
from core.market.hours import without_weekend_strays


@dataclass(frozen=True, eq=False)
class Plan:
    tracks: tuple[Track, ...]
    settings: Settings
    currency: str
    remarks: tuple[str, ...]

    @property
    def played(self) -> list[Track]:
        """The markets that have a signal to give. In one part of a sweep, the others may give exchange rates."""
        return [track for track in self.tracks if self.first_signal(track) < len(track.bars)]

    def first_signal(self, track: Track) -> int:
        """Return the index of the first bar whose close can bring a signal."""
        return max(track.first, history_depth(track.chosen, self.settings, track.model)[0] - 1)

    @property
    def begins(self) -> ServerTime:
        return min(int(track.bars.seconds[self.first_signal(track)]) for track in self.played)

    @property
    def ends(self) -> ServerTime:
        return max(track.bars.last_time for track in self.tracks)

    @property
    def models(self) -> list[Forecaster]:
        """Each market's model, with a blend's members in its place."""
        return [member for track in self.tracks for member in track.model.members or (track.model,)]

    @property
    def trained_until(self) -> ServerTime | None:
        """The last bar that any model is known to have been trained on."""
        return max((model.trained_until for model in self.models if model.trained_until is not None), default=None)

    def before(self, time: ServerTime) -> "Plan":
        cut = ((track, track.bars[: int(track.bars.seconds.searchsorted(time))]) for track in self.tracks)
        tracks = (replace(track, recording=replace(track.recording, bars=bars)) for track, bars in cut if len(bars))
        return replace(self, tracks=tuple(tracks))

    def since(self, time: ServerTime) -> "Plan":
        tracks = (replace(track, first=int(track.bars.seconds.searchsorted(time))) for track in self.tracks)
        return replace(self, tracks=tuple(tracks))


def make_plan(
    files: Sequence[Bars],
    settings: Settings,
    load: Callable[[ModelSettings], Forecaster],
    start: ServerTime | None = None,
) -> Plan:
    """The files replace the configured markets. One of the same symbol and timeframe lends a file its options."""
    _check_files(files, start)
    files = sorted(files, key=lambda bars: bars.symbol)  # when a limit binds, the order decides
    tracks = []
    for bars in map(without_weekend_strays, files):
        chosen, first = _market_for(bars, settings), 0 if start is None else int(bars.seconds.searchsorted(start))
        unconverted = Recording(bars, assume_contract(bars, settings, first), 1.0)
        tracks.append(Track(chosen, unconverted, load(chosen.model or settings.model), first))
        tracks[-1].check(settings)
    tracks.sort(key=lambda track: _rank(track.chosen, settings))
    currency, tracks = _in_one_currency(tracks, settings)
    sizes = {bars.symbol: len(bars) for bars in files}
    remarks = (
        *(
            describe(one.recording, currency, settings, sizes[one.bars.symbol] - len(one.bars), one.first)
            for one in tracks
        ),
        f"The account is on paper, in {currency}, at 1:{settings.paper.leverage:g}, with slippage_points of "
        f"{settings.paper.slippage_points:g}. To change any of this, set `paper` and `symbols` in the settings.",
        *unused_settings([track.bars.symbol for track in tracks], settings),
        *_differences_from_live(tracks, settings),
    )
    return Plan(tuple(tracks), settings, currency, remarks)


def _check_files(files: Sequence[Bars], start: ServerTime | None) -> None:
    if len(files) > MAX_MARKETS:
        raise BarcastError(f"A backtest takes {MAX_MARKETS} bar files at most, and these are {len(files)}.")
    seen: dict[str, Bars] = {}
    for bars in files:
        if other := seen.get(bars.symbol.casefold()):
            raise BarcastError(
                f"Two files hold {bars.symbol}: {other!r} and {bars!r}. One market trades a symbol on an account, "
                "so give one of them, or join them if they are parts of one history."
            )
        seen[bars.symbol.casefold()] = bars
        if start is not None and bars.last_time <= start:
            raise BarcastError(f"{bars!r} has no bars after {format_time(start)}. Give an earlier --start.")


def _is_same(one: MarketSettings, other: MarketSettings) -> bool:
    return str(one).casefold() == str(other).casefold()


def _market_for(bars: Bars, settings: Settings) -> MarketSettings:
    plain = MarketSettings.model_construct(symbol=bars.symbol, timeframe=bars.timeframe)
    matches = (market for market in settings.markets if _is_same(market, plain))
    return next(matches, plain).model_copy(update={"symbol": bars.symbol})


def _rank(chosen: MarketSettings, settings: Settings) -> int:
    """Markets decide in the order of the settings, as they do live."""
    return next((rank for rank, market in enumerate(settings.markets) if _is_same(market, chosen)), MAX_MARKETS)


def _in_one_currency(tracks: Sequence[Track], settings: Settings) -> tuple[str, list[Track]]:
    """Unless the settings name a currency, take the first that every profit can be counted in, dollars first."""
    natural = sorted((natural_currency(track.recording.contract) for track in tracks), key=lambda name: name != "USD")
    has_rates = any(settings.for_symbol(track.bars.symbol).profit_rate for track in tracks)
    # A rate in the settings is meant for one currency, and must not be taken for another.
    candidates = [settings.paper.currency] if settings.paper.currency else natural[: 1 if has_rates else None]

    def converted(track: Track, currency: str) -> Track:
        options = (track.chosen.model or settings.model).options
        needed_from = track.bars.seconds[max(track.first, track.model.warm_up(track.bars.timeframe, options) - 1)]
        others = [other.recording.contract for other in tracks if other.bars.seconds[0] <= needed_from]
        return replace(track, recording=record(track.bars, track.recording.contract, currency, settings, others))

    for currency in candidates:
        with suppress(BarcastError):
            return currency, [converted(track, currency) for track in tracks]
    return candidates[0], [converted(track, candidates[0]) for track in tracks]


def _differences_from_live(tracks: Sequence[Track], settings: Settings) -> Iterator[str]:
    for market in settings.markets:
        has_options = market.model_fields_set > {"symbol", "timeframe"}
        if has_options and not any(_is_same(market, track.chosen) for track in tracks):
            yield f"No file holds {market}, so that market's options do not apply."
    end = max(track.closing_moment(len(track.bars) - 1) for track in tracks)
    for track in tracks:
        if not track.chosen.trade:
            yield f"{track.chosen} only forecasts, as the settings say."
        if (track.chosen.model or settings.model).retrain:
            yield f"A backtest does not retrain, so {track.chosen} keeps the weights that it starts with."
        if track.closing_moment(len(track.bars) - 1) < end:
            yield (
                f"{track.chosen} ends before another file, at {format_time(track.bars.last_time)}. "
                "A position is closed there, and a rate that it gives stays as it was."
            )
