"""From a settings file to the models and the terminal that it names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from bridge.home import Health, Home
from config.document import Document
from config.loader import load_settings, locate
from config.schema import Settings
from core.errors import BarcastError, install_command

if TYPE_CHECKING:
    from bridge.mt5 import Mt5Terminal
    from core.forecaster import Forecaster


@dataclass(frozen=True)
class Setup:
    path: Path
    settings: Settings

    @classmethod
    def read(cls, path: Path) -> "Setup":
        settings = load_settings(path)
        if not settings.markets:
            raise locate(path, ("markets",), "list at least one, as in `markets: [EURUSD H1]`.")
        symbols = {market.symbol.casefold() for market in settings.markets}
        for name in settings.symbols:
            if name.casefold() not in symbols:
                raise locate(path, ("symbols", name), "no market has this symbol. Spell it as under `markets`.")
        if settings.mode != "paper":
            needed = {
                ("terminal", "login"): (settings.terminal.login, "the number of the account to trade"),
                ("terminal", "server"): (settings.terminal.server, "the account's server, as the terminal shows it"),
                ("commission_per_lot",): (
                    settings.commission_per_lot if settings.commission_percent is None else 0,
                    "your broker's, each way, or 0 if it has none. If it charges a percent, give commission_percent",
                ),
            }
            missing = [locate(path, key, f"give {what}.") for key, (value, what) in needed.items() if value is None]
            if missing:
                raise BarcastError("\n".join(map(str, missing)))
        return cls(path, settings)

    @classmethod
    def for_intervening(cls, path: Path) -> "Setup":
        """Leave out every setting that is wrong, and run no strategy's file, so that no mistake can stop a close."""
        try:
            document, is_name_in_doubt = Document.read(path), False
        except BarcastError:
            document, is_name_in_doubt = Document.read(path, lenient=True), True
        given = _without_strategies(document.values if isinstance(document.values, dict) else {}) | {"model": "none"}
        while True:
            try:
                setup = cls(path, Settings.model_validate(given, context=path.parent))
                return setup._as_it_last_ran() if is_name_in_doubt else setup
            except ValidationError as error:
                section, *keys = error.errors()[0]["loc"]
                is_name_in_doubt |= section in ("instance", "mode", "home") or section not in Settings.model_fields
                if keys and isinstance(group := given[section], dict) and keys[0] in group:
                    del group[keys[0]]
                else:
                    del given[section]

    def _as_it_last_ran(self) -> "Setup":
        """The default name may be a neighbour's, so go by the home that this file last started."""
        path = self.path.resolve()
        homes = [self.home, *map(Home, path.parent.glob("barcast-*"))]
        reports = {home: Health.read(home.health) or Health() for home in homes}
        for home, health in sorted(reports.items(), key=lambda report: -report[1].written_utc):
            if health.settings_file == path and health.signal_folder:
                instance, mode = health.signal_folder.name.partition("_")[2], health.mode or self.settings.mode
                return Setup(
                    self.path,
                    self.settings.model_copy(update={"home": home.folder, "instance": instance, "mode": mode}),
                )
        if (other := reports[self.home].settings_file) not in (None, path):
            raise BarcastError(
                f"{self.path} has a mistake, and without that line it would mean the Barcast of {other}. Nothing was "
                f"done. `barcast doctor {self.path}` shows the line."
            )
        return self

    @property
    def home(self) -> Home:
        return Home(self.settings.home or self.path.resolve().with_name(f"barcast-{self.settings.instance}"))

    @property
    def symbols(self) -> list[str]:
        return list(dict.fromkeys(market.symbol for market in self.settings.markets))

    def load_models(self) -> list["Forecaster"]:
        """Return each market's model. Markets that name the same one share its weights."""
        from threadpoolctl import threadpool_limits

        from core.models.registry import load_model

        load_once, models = cache(load_model), []
        for index, market in enumerate(self.settings.markets):
            chosen = market.model or self.settings.model
            section = ("markets", index, "model") if market.model else ("model",)
            try:
                models.append(load_once(chosen.name, chosen.tokenizer, chosen.members))
            except BarcastError as error:
                raise locate(self.path, (*section, "members" if chosen.members else "name"), str(error)) from None
            try:
                models[-1].window(market.timeframe, chosen.options)
                if chosen.retrain:
                    _check_trainable(models[-1])
            except BarcastError as error:
                raise locate(self.path, section, str(error)) from None
        if self.settings.spare_cores:
            threadpool_limits(max(1, (os.cpu_count() or 1) - self.settings.spare_cores))
        return models

    @contextmanager
    def terminal(self, *, for_closing: bool = False) -> Iterator["Mt5Terminal"]:
        """Yield the terminal, not yet connected. One `for_closing` needs no market, and may trade in any mode."""
        from bridge.mt5 import Mt5Terminal, UnknownSymbolError

        symbols, trading = ([], True) if for_closing else (self.symbols, self.settings.mode != "paper")
        try:
            with Mt5Terminal(self.settings, symbols, trading=trading) as terminal:
                yield terminal
        except UnknownSymbolError as error:
            index = [market.symbol for market in self.settings.markets].index(error.symbol)
            raise locate(self.path, ("markets", index, "symbol"), str(error)) from None


def _without_strategies(given: Any) -> Any:
    if isinstance(given, dict):
        return {key: _without_strategies(value) for key, value in given.items() if key not in ("strategy", "model")}
    return list(map(_without_strategies, given)) if isinstance(given, list) else given


def _check_trainable(model: "Forecaster") -> None:
    if model.members:
        raise BarcastError("A blend cannot be retrained. Name one model, or leave `retrain` out.")
    if not model.has_weights:
        raise BarcastError(f"{model.name} has no weights to retrain. Leave `retrain` out.")
    if find_spec("torch") is None:
        raise BarcastError(f"Retraining needs PyTorch. Run: {install_command('train')}")
