"""Commands that show what monitoring finds, or would find."""

import click

COMMANDS: list[click.Command] = []
