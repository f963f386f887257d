"""The base of every group of settings, and the values that are written as text, such as trading sessions."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, model_validator

from core.errors import BarcastError
from core.market.clock import DAY, HOUR, MINUTE, WEEK, ClockRule, ServerTime

T = TypeVar("T")


def parse_time_of_day(text: str) -> int:
    """Return the seconds after midnight that `HH:MM` stands for."""
    clock = re.fullmatch(r"(\d{1,2})[:.]([0-5]\d)(?::00)?", text.strip())
    if not clock or (seconds := int(clock[1]) * HOUR + int(clock[2]) * MINUTE) > DAY:
        raise BarcastError(f'"{text.strip()}" is not a time of day. Write it on the 24-hour clock, such as 22:00.')
    return seconds


@dataclass(frozen=True)
class Session:
    start: int = 0  # seconds after the broker's midnight
    length: int = DAY

    @classmethod
    def parse(cls, text: str) -> "Session":
        """Read `08:00-17:00`. A span may pass midnight."""
        ends = re.split("[-\N{EN DASH}]|to", text)
        if len(ends) != 2:
            raise BarcastError(f'"{text}" is not a span of hours. Write it as 08:00-17:00.')
        start, end = map(parse_time_of_day, ends)
        return cls(start % DAY, (end - start) % DAY or DAY)

    def deadline(self, first_chance: ServerTime, expiry: ServerTime) -> ServerTime | None:
        """Return `expiry`, cut to the session's end, or None if `first_chance` is outside the session."""
        if self.length == DAY:
            return expiry
        left = self.length - (first_chance - self.start) % DAY
        return min(expiry, first_chance + left) if left > 0 else None


_FRIDAY = DAY  # the first one after the epoch
_SUNDAY_NOON = 2 * DAY + 12 * HOUR  # after Friday's start. No FX broker opens before it.


def weekend_start(time: ServerTime, friday_cutoff: int) -> ServerTime:
    """Return the cut-off of the weekend that `time` is in, or else of the next one."""
    into_week = (time - _FRIDAY) % WEEK
    return time - into_week + friday_cutoff + (WEEK if into_week >= _SUNDAY_NOON else 0)


class Parameters(BaseModel):
    """Frozen, finite, and with no room for a misspelt key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _blanks_keep_defaults(cls, given: object) -> object:
        """A blank key, such as a section whose lines are all commented out, counts as left out. If it is a key."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}


def parsed_by(parse: Callable[[str], T]) -> BeforeValidator:
    def validate(value: object) -> object:
        try:
            return parse(value) if isinstance(value, str) else value
        except BarcastError as error:
            raise ValueError(str(error)) from None

    return BeforeValidator(validate)


ClockName = Annotated[ClockRule, parsed_by(ClockRule.parse), PlainSerializer(str)]
TimeOfDay = Annotated[int, parsed_by(parse_time_of_day)]  # seconds after midnight
Percent = Annotated[float, parsed_by(lambda text: text.removesuffix("%").strip())]
