"""Commands for the work after an alert."""

import click

COMMANDS: list[click.Command] = []
