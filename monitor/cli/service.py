"""Commands that run and look after the service."""

import click

COMMANDS: list[click.Command] = []
