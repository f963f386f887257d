"""Settings of the dashboard."""

from strategies.parameters import Parameters


class DashboardSettings(Parameters):
    pass
