"""Turns the bytes of a file that someone saved into text."""

from charset_normalizer import from_bytes

ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]


def decode(content: bytes, encoding: str | None = None) -> tuple[str, str | None]:
    """Return the text and its encoding, which is None if the content is not text."""
    candidates = [encoding] if encoding else ENCODINGS
    matches = from_bytes(content, cp_isolation=candidates, threshold=10, preemptive_behaviour=False)
    # Valid UTF-8 is UTF-8, however unusual its letters look.
    found = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    return ("", None) if found is None else (str(found).removeprefix("\ufeff"), found.encoding)
