"""`barcast run`."""

from bridge.cli.arguments import ConfigArgument


def run(config: ConfigArgument) -> None:
    """Forecast and trade at each bar close, until Ctrl-C."""
    import logging
    from contextlib import closing

    from bridge.alerts.watcher import alerting
    from bridge.dashboard.process import serving
    from bridge.live.logs import start_logging
    from bridge.live.runner import Runner
    from bridge.live.schedule import Schedule
    from bridge.live.setup import Setup
    from bridge.terminal.clock import SystemStopwatch
    from core.errors import BarcastError

    setup, log = Setup.read(config), logging.getLogger(__name__)
    with setup.home.running():
        start_logging(setup.home.log)
        try:
            models = setup.load_models()
            with (
                serving(setup),
                alerting(setup),
                setup.terminal() as terminal,
                closing(Runner(setup.settings, models, terminal, setup.home, SystemStopwatch(), setup.path)) as runner,
            ):
                schedule = Schedule(runner, setup.settings.poll_seconds)
                schedule.stop_on_signals()
                schedule.run()
        except BarcastError as error:
            log.error("Cannot start: %s", error)
            raise SystemExit(1) from None
        log.info("Stopped. Open positions keep their stops, and the next start carries on from here.")
