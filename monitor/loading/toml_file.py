"""Reads TOML as people type and save it."""

import re
import tomllib
from pathlib import Path
from typing import Any

from monitor._util.text import decode
from monitor.errors import SettingsError

PATH_KEY = re.compile(r'^([ \t]*(?:\w+\.)*(?:\w*path|\w*file|folder)[ \t]*=[ \t]*)"([^"\n]*\\[^"\n]*)"', re.MULTILINE)
SEPARATOR = r"\\\\|\\(?!u[0-9a-fA-F]{4})"
HINTS = {
    "\N{NO-BREAK SPACE}": "The line has a no-break space, as text copied from a web page may; type it again.",
    "[“”‘’]": "Use straight quotation marks, not curly ones.",
    r'".*\\': "Put text that has backslashes in 'single quotes'.",
    r"=\s*(True|False|TRUE|FALSE|[Yy]es|[Nn]o)\b": "Write true or false, in lower case.",
    r"=\s*-?\d+,\d": "Write numbers with a decimal point.",
    r"=\s*[^\s\"'\[{\d+-]": "Put text in quotation marks.",
}


def read_table(path: Path) -> dict[str, Any]:
    try:
        text, encoding = decode(path.read_bytes())
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from None
    if encoding is None:
        raise SettingsError(f"{path} is not text. Settings are written in TOML; save the file as UTF-8.")
    text = PATH_KEY.sub(_as_typed, re.sub(r"\r+\n?", "\n", text))
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # The line itself is not shown, since it may hold a secret.
        number = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1 if number else -1]
        hint = next((hint for pattern, hint in HINTS.items() if re.search(pattern, line)), "")
        raise SettingsError(f"{path} is not valid TOML: {error}. {hint}".strip()) from None


def _as_typed(match: re.Match[str]) -> str:
    r"""Take the backslashes of a Windows path for separators: "data\new\ratings.csv" holds no line breaks."""
    return f'{match[1]}"{re.sub(SEPARATOR, "/", match[2])}"'
