"""Commands that run and look after the service."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import NoReturn

import click

from monitor._util.phrases import counted
from monitor.cli.common import EXISTING_FILE, config_option, format_option, print_json, print_table, printable
from monitor.errors import MonitorError
from monitor.service.signals import Signals, exit_now


@click.command()
@config_option
@click.option("--once", is_flag=True, help="Take in what is new, refit what is due, try each delivery, and exit.")
def run(config: Path, once: bool) -> None:
    """Watch the ratings, and send alerts.

    SIGTERM stops the service, and SIGHUP makes it read the settings again.
    """
    signals = Signals()
    from monitor.service.daemon import Service

    with Service(config, signals, once=once) as service:
        service.wait()
    _exit_with(service.work.unfinished)


@click.command()
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Simulate another window.")
@click.option("--browser/--no-browser", default=True, help="Open the dashboard, when run in a terminal.")
def demo(seed: int, browser: bool) -> None:
    """Run the service on a simulated scoring window with planted faults."""
    signals = Signals(hangup="stop")
    from monitor.cli.demo.show import show

    interactive = sys.stdout.isatty()
    try:
        show(signals, seed, open_browser=browser and interactive, stay=interactive)
    except MonitorError as error:
        _exit_with([str(error)])
    except BrokenPipeError:  # as under `demo | head`
        pass
    _exit_with([])


@click.command()
@config_option
@click.option("--send", is_flag=True, help="Also send a test message to each channel.")
@format_option
def check(config: Path, send: bool, output: str) -> None:
    """Check the settings, the plugins, the store and the source."""
    from monitor.loading.settings import load_settings
    from monitor.service.checks import run_checks

    with redirect_stdout(sys.stderr):  # where the console channel's test message belongs
        checks = run_checks(*load_settings(config), send=send)
    if output == "json":
        print_json({"ok": all(check.ok for check in checks), "checks": checks})
    else:
        rows = [(check.name, "ok" if check.ok else "FAILED", check.detail) for check in checks]
        print_table("Checks", ["check", "result", "detail"], rows)
    _exit_with([f"{check.name}: {check.detail}" for check in checks if not check.ok])


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@config_option
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
def backup(file: Path, config: Path, overwrite: bool) -> None:
    """Copy the store to FILE, whether or not the service is running."""
    from monitor.commands.backup import back_up
    from monitor.loading.settings import load_settings

    back_up(*load_settings(config), file, overwrite)
    click.echo(f"Backed up the store to {file}.")


@click.command()
@click.argument("file", type=EXISTING_FILE)
@config_option
def restore(file: Path, config: Path) -> None:
    """Put the backup FILE in the store's place. Stop the service first."""
    from monitor.commands.backup import restore
    from monitor.loading.settings import load_settings

    settings, _ = load_settings(config)
    kept = restore(settings, file)
    click.echo(f"Restored {settings.store.path} from {file}.")
    if kept:
        click.echo(f"The store that it replaces is kept as {kept}.")


@click.command()
@click.argument("delivery_id", metavar="[DELIVERY]", required=False)
@config_option
@click.option("--channel", help="Only this channel's.")
@format_option
def give_up(config: Path, output: str, **filters: str | None) -> None:
    """Stop trying failed deliveries: the one named, or all."""
    from monitor.commands import control, deliveries
    from monitor.loading.settings import load_settings

    result = control.call(*load_settings(config), deliveries.give_up, **filters)
    if output == "json":
        return print_json(result)
    return click.echo(f"Gave up {counted(len(result['deliveries']), 'message')}.")


def _exit_with(problems: list[str]) -> NoReturn:
    for problem in problems:
        click.echo(f"Error: {printable(problem)}", err=True)
    exit_now(2 if problems else 0)


COMMANDS: list[click.Command] = [demo, run, check, backup, restore, give_up]
