"""Commands that write reports and list plugins."""

import click

COMMANDS: list[click.Command] = []
