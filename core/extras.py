"""The optional parts of an install."""

import sys


def install_command(extra: str) -> str:
    """In its own environment pip takes Barcast as it is, from a clone, a wheel or git, and adds only the extra."""
    return f'"{sys.executable}" -m pip install "barcast[{extra}]"'
