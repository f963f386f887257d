"""`barcast doctor`."""

from typing import Annotated

import typer

from bridge.cli.arguments import ConfigArgument
from bridge.cli.output import JsonFlag, print_json

TestAlertsFlag = Annotated[
    bool, typer.Option("--test-alerts", help="Send a test message to each service, and one heartbeat.")
]


def doctor(config: ConfigArgument, test_alerts: TestAlertsFlag = False, as_json: JsonFlag = False) -> None:
    """Check all that `run` needs, and say how to mend what fails."""
    from dataclasses import asdict

    from bridge.live.doctor import examine

    checks = []
    for check in examine(config, test_alerts=test_alerts):
        checks.append(check)
        if not as_json:
            print(f"{'ok  ' if check.ok else 'FAIL'}  {check.name}: {check.detail}", flush=True)
    failed = sum(not check.ok for check in checks)
    if as_json:
        print_json({"ok": not failed, "checks": [asdict(check) for check in checks]})
    else:
        print(f"\n{failed} to mend." if failed else f"\nAll is well. Start with: barcast run {config}")
    raise typer.Exit(1 if failed else 0)
