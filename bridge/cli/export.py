"""`barcast export`."""

from bridge.cli.arguments import ConfigArgument


def export(config: ConfigArgument) -> None:
    """Write the journal as CSV files."""
