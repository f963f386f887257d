"""Every setting, with its default and its limits."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from config.markets import MAX_MARKETS, NAME_ALONE, ListedMarket, LocalPath, MarketSettings, ModelSettings
from config.monitoring import AlertSettings, DashboardSettings
from config.strategy import ChosenStrategy
from core.market.symbols import AssetClass
from strategies.built_in import Follow
from strategies.limits import RiskLimits
from strategies.parameters import ClockName, Parameters, Percent, parsed_by

PASSWORD_VARIABLE = "BARCAST_PASSWORD"

# A raw-spread account pays about 3.5 dollars a lot. In any other money, a percent of the lot's value comes near it.
_USUAL_COMMISSION = 3.5
_NEAR_A_DOLLAR = ("USD", "EUR", "GBP", "CHF", "CAD", "AUD", "NZD", "SGD")
_USUAL_COMMISSION_PERCENT = {AssetClass.FOREX: 0.0035, AssetClass.METAL: 0.0015}

Currency = Annotated[str, StringConstraints(to_upper=True, pattern="^[A-Za-z]{3,5}$")]


class WineSettings(Parameters):
    python: str = Field(min_length=1, description="The Windows python.exe that has the MetaTrader5 package.")
    prefix: LocalPath | None = Field(None, description="The Wine prefix. The default is WINEPREFIX, or ~/.wine.")
    command: str = Field("wine", min_length=1, description="The Wine program.")


class TerminalSettings(Parameters):
    path: str | None = Field(None, description="Where terminal64.exe is. The default is the one that MT5 finds.")
    portable: bool = Field(False, description="Start the terminal in portable mode.")
    login: int | None = Field(None, gt=0, lt=1 << 63, description="The account. The default is the terminal's last.")
    server: str | None = Field(None, description="The account's server, spelt as the terminal shows it.")
    clock: ClockName | None = Field(None, description="The broker's clock. The default is to infer it.")
    timeout_seconds: float = Field(20, ge=0.1, le=600, description="A call that takes longer counts as hung.")
    wine: WineSettings | None = Field(None, description="On Linux and macOS: how to run the Windows Python.")


class PaperSettings(Parameters):
    balance: float = Field(10_000, gt=0, le=1e12, description="The money that the paper account starts with.")
    slippage_points: float = Field(1, ge=0, description="How much worse than the quote each market order fills.")
    currency: Currency | None = Field(None, description="Account currency over bar files.")
    leverage: float = Field(30, ge=1, description="Leverage over bar files.")


class SymbolSettings(Parameters):
    """From `digits` on, a terminal knows these. Over bar files they replace what is assumed."""

    commission_per_lot: float | None = Field(None, ge=0, description="Commission for this symbol.")
    commission_percent: Percent | None = Field(None, ge=0, le=10, description="The same, of an order's value.")
    max_lots: float | None = Field(None, gt=0, description="Replaces risk.max_lots for this symbol.")
    max_spread_points: float | None = Field(None, gt=0, description="Replaces risk.max_spread_points.")
    base_currency: Currency | None = Field(None, description="What a long buys, for risk.max_exposure_percent.")
    digits: int | None = Field(None, ge=0, le=12, description="Decimals of a price.")
    tick_size: float | None = Field(None, gt=0, description="Smallest price step.")
    contract_size: float | None = Field(None, gt=0, description="Units in a lot.")
    profit_currency: Currency | None = Field(None, description="The currency that prices are in.")
    profit_rate: float | None = Field(None, gt=0, description="Account money that one unit of it buys.")
    volume_min: float | None = Field(None, gt=0, description="Smallest order, in lots.")
    volume_step: float | None = Field(None, ge=1e-8, description="Step between order sizes.")
    volume_max: float | None = Field(None, gt=0, description="Largest order.")
    spread_points: float | None = Field(None, ge=0, description="Replaces the spread of every bar.")
    spread_multiple: float = Field(1, ge=0, le=1000, description="Multiplies the spread of every bar.")
    financing_percent: Percent | None = Field(None, ge=0, le=1000, description="Yearly cost of a long or a short.")
    swap_long_points: float | None = Field(None, description="Nightly swap of a long; negative is a charge.")
    swap_short_points: float | None = Field(None, description="Nightly swap of a short.")

    @model_validator(mode="after")
    def _one_overnight_cost(self) -> Self:
        if self.financing_percent is not None and (self.swap_long_points, self.swap_short_points) != (None, None):
            raise ValueError("give `financing_percent` or swaps in points, not both")
        return self


class Settings(Parameters):
    mode: Annotated[Literal["paper", "expert", "direct"], parsed_by(str.lower)] = Field(
        "paper", description="Who executes: the paper account, the expert advisor, or Barcast's own orders."
    )
    allow_real_money: bool = Field(False, description="Without this, only demo and contest accounts are traded.")
    markets: tuple[ListedMarket, ...] = Field((), max_length=MAX_MARKETS, description="What to forecast and trade.")
    model: Annotated[ModelSettings, NAME_ALONE]
    strategy: ChosenStrategy = Field(default_factory=Follow)
    risk: RiskLimits = Field(default_factory=RiskLimits)
    paper: PaperSettings = Field(default_factory=PaperSettings)
    terminal: TerminalSettings = Field(default_factory=TerminalSettings)
    dashboard: DashboardSettings = Field(default_factory=DashboardSettings)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    commission_per_lot: float | None = Field(None, ge=0, description="Each way, in the account currency.")
    commission_percent: Percent | None = Field(None, ge=0, le=10, description="Each way, of an order's value.")
    symbols: dict[str, SymbolSettings] = Field(default_factory=dict)
    instance: str = Field(
        default_factory=lambda given: "paper" if given.get("mode", "paper") == "paper" else "live",
        pattern="^[a-z0-9-]{1,24}$",
        description="Tells apart several Barcasts on one account.",
    )
    home: LocalPath | None = Field(None, description="The folder for the journal and the logs.")
    poll_seconds: float = Field(2, ge=0.1, le=10, description="Time between looks at the account, between bar closes.")
    spare_cores: int = Field(0, ge=0, description="Processor cores that forecasts leave to the terminal.")

    @field_validator("markets")
    @classmethod
    def _markets_agree(cls, markets: tuple[MarketSettings, ...]) -> tuple[MarketSettings, ...]:
        for index, market in enumerate(markets):
            for earlier in markets[:index]:
                if (earlier.symbol, earlier.timeframe) == (market.symbol, market.timeframe):
                    raise ValueError(f"{market} is listed twice")
                if earlier.symbol == market.symbol and earlier.trade and market.trade:
                    raise ValueError(f"{earlier} and {market} would fight over one position. Give one `trade: false`")
        return markets

    def for_symbol(self, symbol: str) -> SymbolSettings:
        matches = (given for name, given in self.symbols.items() if name.casefold() == symbol.casefold())
        return next(matches, SymbolSettings())

    def limits_for(self, symbol: str) -> RiskLimits:
        own = self.for_symbol(symbol).model_dump(include={"max_lots", "max_spread_points"}, exclude_none=True)
        return self.risk.model_copy(update=own)

    def commission_for(self, symbol: str, asset_class: AssetClass, currency: str) -> tuple[float, float]:
        """Return the commission each way: money a lot, and a percent of the order's value."""
        for given in (self.for_symbol(symbol), self):
            if (given.commission_per_lot, given.commission_percent) != (None, None):
                return given.commission_per_lot or 0.0, given.commission_percent or 0.0
        if asset_class not in _USUAL_COMMISSION_PERCENT:
            return 0.0, 0.0
        return (_USUAL_COMMISSION, 0.0) if currency in _NEAR_A_DOLLAR else (0.0, _USUAL_COMMISSION_PERCENT[asset_class])
