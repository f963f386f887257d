"""The live loop over the stand-in terminal, with a monitor that looks after each tick."""

from bridge.reporting.alerts.monitor import Monitor
from bridge.reporting.alerts.service import Service
from config.monitoring import SecretUrl
from config.schema import Settings
from tests.bridge.execution.stage import Stage
from tests.rig import Rig


class _Watched:
    monitor = None
    patience = 5

    def watch(self, *urls, **alerts):
        """Begin as `barcast run` does, before the loop. An earlier monitor is dropped as if killed."""
        self.stop()
        mode = {"mode": self.mode} if isinstance(self, Stage) else {}
        settings = Settings.model_validate(self.settings | mode | {"alerts": alerts})
        services = [Service(SecretUrl(url), number) for number, url in enumerate(urls, 1)]
        self.monitor = Monitor(settings, self.home, services, self.stopwatch)
        return self

    def tick(self, times=1, every=1):
        for _ in range(times):
            super().tick(1, every)
            self.look()
        return self

    def idle(self, times, every=10):
        """Let time pass in which the loop does nothing."""
        for _ in range(times):
            self.stopwatch.sleep(every)
            self.look()
        return self

    def look(self):
        if self.monitor:
            self.monitor.look()
            self.monitor.settle(self.patience)


class WatchedRig(_Watched, Rig):
    def __init__(self, folder, *arguments, **scenario):
        super().__init__(folder, *arguments, **{"history_days": 50, "loading_seconds": 0} | scenario)


class WatchedStage(_Watched, Stage):
    pass
