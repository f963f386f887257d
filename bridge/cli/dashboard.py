"""`barcast dashboard`."""

from typing import Annotated

import typer

from bridge.background import take_lowest_priority
from bridge.cli.arguments import ConfigOrHomeArgument


def dashboard(
    source: ConfigOrHomeArgument,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="0 is any free one. [default: 8421 on paper, else 8422]"),
    ] = None,
) -> None:
    """Serve the live page, until Ctrl-C. It only reads."""
    take_lowest_priority()

    from dataclasses import replace

    from threadpoolctl import threadpool_limits

    from bridge.dashboard.access import Access, access_for
    from bridge.dashboard.process import SERVING
    from bridge.dashboard.server import serve
    from bridge.dashboard.subject import Subject
    from bridge.live.setup import Setup
    from config.dashboard import DashboardSettings

    if source.is_dir():
        subject, access = Subject.of_replay(source), Access.read(DashboardSettings(), "paper")
    else:
        setup = Setup.read(source)
        subject, access = Subject.of_instance(setup), access_for(setup)
    threadpool_limits(1)  # the other cores may be forecasting
    serve(subject, access if port is None else replace(access, port=port), lambda url: print(SERVING, url, flush=True))
