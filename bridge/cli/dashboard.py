"""`barcast dashboard`."""

from bridge.cli.arguments import ConfigArgument


def dashboard(config: ConfigArgument) -> None:
    """Serve the live page."""
