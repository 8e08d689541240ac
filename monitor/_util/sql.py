"""Writes values into SQL."""

from collections.abc import Iterable, Mapping


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''").replace("\0", "") + "'"


def literals(texts: Iterable[object]) -> str:
    """Return a list for IN. An empty one matches nothing."""
    return f"[{', '.join(map(literal, texts))}]::VARCHAR[]"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def known_map(values: Mapping[str, str], kind: str) -> str:
    """Return a map of those expressions that are not NULL, in order of their keys."""
    entries = ", ".join(f"{{'key': {literal(key)}, 'value': {value}}}" for key, value in sorted(values.items()))
    known = f"map_from_entries(list_filter([{entries}], lambda entry: entry.value NOT NULL))"
    return f"{known if values else 'MAP {}'}::MAP(VARCHAR, {kind})"
