"""Options and output that the commands share."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
from pydantic_core import to_json

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

config_option = click.option("--config", type=EXISTING_FILE, required=True, help="The settings file.")
optional_config = click.option("--config", type=EXISTING_FILE, help="A settings file; without one, the defaults.")
format_option = click.option(
    "--format", "output", type=click.Choice(["table", "json"]), default="table", show_default=True
)


def print_json(result: object) -> None:
    click.echo(to_json(result, inf_nan_mode="null"))


def printable(value: object) -> str:
    """Return a value as text that cannot steer the terminal."""
    from monitor.records.messages import one_line

    return one_line("" if value is None else f"{value:z.2f}" if isinstance(value, float) else str(value))


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]], err: bool = False) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    headers = (Column(Text(printable(column)), overflow="fold") for column in columns)
    table = Table(*headers, title=Text(printable(title), "bold"), title_justify="left", box=box.SIMPLE_HEAD)
    table.min_width = len(title)
    for row in rows:
        table.add_row(*(Text(printable(value)) for value in row))
    Console(stderr=err, width=None if (sys.stderr if err else sys.stdout).isatty() else 160).print(table)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar on a terminal's standard error. Yields a function of the work done and the total."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
