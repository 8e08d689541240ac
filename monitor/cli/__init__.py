"""The `rater-monitor` command. Its modules import what they need inside each command, so that all start quickly."""

import gc
from typing import Any

import click

from monitor.cli import alerts, analysis, intake, monitoring, planning, reports, rereads, service
from monitor.errors import MonitorError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MonitorError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # which is what DuckDB makes of Ctrl-C
                raise click.Abort from None
            raise


@click.group(
    "rater-monitor",
    cls=_Commands,
    commands=[
        command
        for module in (service, intake, monitoring, planning, alerts, rereads, analysis, reports)
        for command in module.COMMANDS
    ],
)
@click.version_option(package_name="rater-monitor")
@click.pass_context
def main(context: click.Context) -> None:
    """Find drifting, biased and inattentive raters while scoring is still going on."""
    gc.set_threshold(20_000)  # at Python's 700, collections take most of the time of a page that lists every rater
    if context.invoked_subcommand not in ("run", "demo"):  # these catch signals first, then set up their own logs
        from monitor._util.logs import configure_logs

        configure_logs()
