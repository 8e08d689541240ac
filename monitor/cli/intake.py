"""Commands that take ratings in."""

import click

COMMANDS: list[click.Command] = []
