"""Settings for watching a run: the alerts and the dashboard. URLs hold tokens, so no message here repeats a value."""

import re
from ipaddress import ip_address
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator

from core.market.clock import DAY, HOUR
from strategies.parameters import Parameters, parse_time_of_day, parsed_by

URLS_VARIABLE = "BARCAST_ALERT_URLS"
HEARTBEAT_VARIABLE = "BARCAST_HEARTBEAT_URL"
MAX_SERVICES = 20

DASHBOARD_PASSWORD_VARIABLE = "BARCAST_DASHBOARD_PASSWORD"


class SecretUrl(SecretStr):
    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        """Settings are pickled for workers, which may be on other machines and send no alerts."""
        return type(self), ("",)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def split_urls(text: str) -> list[str]:
    """A URL may hold commas and spaces itself, so only those before a scheme part two."""
    first, *rest = re.split(r"(?<![\s,;])[\s,;]+(?=[A-Za-z][\w+.-]{0,30}://)", text.strip())
    return [first, *rest] if first else rest


def check_heartbeat(url: SecretUrl) -> SecretUrl:
    text = url.get_secret_value().strip()
    try:
        parts = urlsplit(text)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or len(text.split()) > 1:
        raise ValueError("should be one web address that starts with http or https, as your monitor gives it")
    return SecretUrl(text)


def _listed_urls(given: object) -> object:
    items = [given] if isinstance(given, str) else given
    if not isinstance(items, list):
        return given
    return [url for item in items if item for url in (split_urls(item) if isinstance(item, str) else [item])]


def _summary_time(text: str) -> int | None:
    return None if text.lower() in ("off", "no", "false", "never", "none") else parse_time_of_day(text) % DAY


Topic = Annotated[Literal["fills", "rejections", "troubles", "starts"], parsed_by(str.lower)]


class AlertSettings(Parameters):
    urls: Annotated[tuple[SecretUrl, ...], BeforeValidator(_listed_urls)] = Field(
        (), max_length=MAX_SERVICES, exclude=True, description="Where to send alerts, as Apprise URLs."
    )
    mute: Annotated[tuple[Topic, ...], parsed_by(lambda text: text.replace(",", " ").split())] = Field(
        (), description="What not to send. A halt is always sent."
    )
    summary_at: Annotated[int | None, parsed_by(_summary_time)] = Field(
        8 * HOUR, description="When the daily summary is sent, on the broker's clock, or `off`."
    )
    grace_seconds: float = Field(90, ge=0, le=3600, description="How long a trouble must last to be sent.")
    per_hour: int = Field(30, ge=1, le=3600, description="Messages to each service, after a burst of five.")
    heartbeat_url: Annotated[SecretUrl, AfterValidator(check_heartbeat)] | None = Field(
        None, exclude=True, description="An address to fetch for as long as the loop works."
    )
    heartbeat_seconds: float = Field(60, ge=1, le=3600, description="Time between heartbeats.")


class DashboardSettings(Parameters):
    serve: bool = Field(False, description="Serve the page while `barcast run` runs.")
    address: str = Field("127.0.0.1", description="The IP address to listen on. Any but loopback needs a password.")
    port: int | None = Field(None, ge=0, le=65535, description="The default is 8421 on paper, and otherwise 8422.")
    names: tuple[str, ...] = Field(
        (), max_length=20, description="Host names that it answers to. They need a password."
    )

    @field_validator("address")
    @classmethod
    def _is_an_address(cls, address: str) -> str:
        try:
            return "127.0.0.1" if address.lower() == "localhost" else str(ip_address(address))
        except ValueError:
            raise ValueError("should be an IP address such as 127.0.0.1. A host name goes under `names`") from None

    @field_validator("names")
    @classmethod
    def _are_bare_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}", name) for name in names):
            raise ValueError("give each name alone, as in vps.example.org, without https://, a port or a wildcard")
        return tuple(name.lower().removesuffix(".") for name in names)

    @property
    def is_private(self) -> bool:
        """Whether only this machine is meant to reach the page."""
        return ip_address(self.address).is_loopback and not self.names
