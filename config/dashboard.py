"""Settings of the dashboard."""

import re
from ipaddress import ip_address

from pydantic import Field, field_validator

from strategies.parameters import Parameters

DASHBOARD_PASSWORD_VARIABLE = "BARCAST_DASHBOARD_PASSWORD"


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
