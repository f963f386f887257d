"""Where alerts and heartbeats go, from the settings and the environment."""

import logging
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bridge.live.setup import Setup
from config.alerts import HEARTBEAT_VARIABLE, MAX_SERVICES, URLS_VARIABLE, SecretUrl, check_heartbeat, split_urls
from config.loader import locate
from core.errors import BarcastError

if TYPE_CHECKING:
    from bridge.alerts.service import Service

_LOGGERS_OF_URLS = ("apprise", "urllib3", "requests_oauthlib", "oauthlib")


@dataclass(frozen=True)
class Destinations:
    services: tuple["Service", ...]
    heartbeat: SecretUrl | None

    def __bool__(self) -> bool:
        return bool(self.services or self.heartbeat)

    def __str__(self) -> str:
        return ", ".join([service.name for service in self.services] + ["a heartbeat"] * bool(self.heartbeat))


def take_destinations(setup: Setup) -> Destinations:
    """The variables are taken out of the environment, so that no later child process inherits them."""
    settings = setup.settings.alerts
    listed, beat = (os.environ.pop(name, "").strip().strip("\"'") for name in (URLS_VARIABLE, HEARTBEAT_VARIABLE))
    try:
        heartbeat = settings.heartbeat_url or (check_heartbeat(SecretUrl(beat)) if beat else None)
    except ValueError as error:
        raise BarcastError(f"{HEARTBEAT_VARIABLE} {error}.") from None
    urls = [*settings.urls, *map(SecretUrl, split_urls(listed))]
    if len(set(urls)) > MAX_SERVICES:
        raise BarcastError(f"With {URLS_VARIABLE}, alerts would go to over {MAX_SERVICES} services. List fewer.")
    if urls or heartbeat:
        for logger in map(logging.getLogger, _LOGGERS_OF_URLS):
            logger.propagate, logger.handlers = False, [logging.NullHandler()]
    return Destinations(_services(urls, setup) if urls else (), heartbeat)


def _services(urls: list[SecretUrl], setup: Setup) -> tuple["Service", ...]:
    from bridge.alerts.service import Service

    services, in_file = [], len(setup.settings.alerts.urls)
    for index, url in enumerate(urls):
        try:
            if url not in urls[:index]:
                services.append(Service(url, index + 1))
        except BarcastError as error:
            if index < in_file:
                raise locate(setup.path, ("alerts", "urls", index), f"URL {index + 1} {error}") from None
            raise BarcastError(f"URL {index - in_file + 1} of {URLS_VARIABLE} {error}") from None
    return tuple(services)
