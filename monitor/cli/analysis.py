"""Commands that fit models to a file."""

import click

COMMANDS: list[click.Command] = []
