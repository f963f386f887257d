"""Settings of the alerts."""

from strategies.parameters import Parameters


class AlertSettings(Parameters):
    pass
