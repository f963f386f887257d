"""The errors that a user can mend."""

import sys


class BarcastError(Exception):
    """The message names the cause and the remedy. The command line prints it without a traceback."""


def install_command(extra: str) -> str:
    """In its own environment pip takes Barcast as it is, from a clone, a wheel or git, and adds only the extra."""
    return f'"{sys.executable}" -m pip install "barcast[{extra}]"'
