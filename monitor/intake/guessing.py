"""Guesses a column mapping from a header, for `init` and for error messages."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from monitor.intake.layout import NUMBER
from monitor.intake.vocabulary import HEADERS, RATER_STEMS, RATER_WORDS, plain
from monitor.settings.intake import ColumnSettings

NOT_DOMAINS = re.compile(r"total|sum$|mean|average|final|count|words|length|seconds|minutes|duration|^age$|year|id$")


def guess_columns(header: list[str], like_scores: Collection[str] = ()) -> ColumnSettings:
    """Return the likeliest mapping. `like_scores` names the columns whose values could be scores."""
    guess: dict[str, Any] = {}
    series = _numbered_series(header)
    singles = {plain(name): name for name in header}
    patterns = {plain(pattern.replace(NUMBER, "")): pattern for pattern, names in series.items() if len(names) > 1}
    for field, names in HEADERS.items():
        if name := next((singles[x] for x in names if x in singles and singles[x] not in guess.values()), None):
            guess[field] = name

    raters = None if "rater_id" in guess else next((patterns[stem] for stem in RATER_STEMS if stem in patterns), None)
    if raters:
        same_numbers = {
            stem: pattern
            for stem, pattern in patterns.items()
            if series[pattern].keys() == series[raters].keys() and pattern != raters
        }
        for field, names in HEADERS.items():
            stems = [prefix + name for name in names for prefix in ("", "r", *RATER_WORDS.split())]
            if pattern := next((same_numbers.pop(stem) for stem in stems if stem in same_numbers), None):
                guess[field] = pattern
        domains = [pattern for pattern in same_numbers.values() if series[pattern][min(series[pattern])] in like_scores]
        if NUMBER in guess.get("score", ""):
            guess["rater_id"] = raters
        elif domains:
            guess |= {"rater_id": raters, "domains": domains, "score": None}
        else:
            guess |= {"raters": [raters.replace(NUMBER, "*")], "score": None}
            if sum(plain(name).startswith(plain(raters.partition(NUMBER)[0])) for name in header) > len(series[raters]):
                guess["raters"] = list(series[raters].values())
    if header and header[0] not in ("", *guess.values(), *series.get(raters or "", {}).values()):
        guess.setdefault("response_id", header[0])
    if not raters and "score" not in guess:
        rest = [name for name in like_scores if name not in guess.values() and not NOT_DOMAINS.search(plain(name))]
        if "rater_id" in guess and len(rest) == 1:
            guess["score"] = rest[0]
        else:
            guess["domains" if "rater_id" in guess else "raters"] = rest
    return ColumnSettings(**guess)


def evident_columns(header: list[str]) -> ColumnSettings | None:
    """Return the mapping of a wide table whose header leaves no doubt, such as Student, Rater_1, Rater_2."""
    guess = guess_columns(header)
    if not guess.response_id or not (guess.raters or NUMBER in (guess.score or "")):
        return None
    series = [names.values() for names in _numbered_series(header).values() if len(names) > 1]
    unnumbered = set(header).difference(*series, [""])
    if plain(guess.response_id) not in HEADERS["response_id"] and len(unnumbered) > 1:
        return None
    if guess.raters and (len(series) > 1 or any(plain(name) == "score" for name in header)):
        return None  # those columns may hold raters' ids
    needed = {"response_id", "rater_id", "score", "raters"}
    return ColumnSettings(
        **{
            field: name
            for field, name in guess.model_dump(exclude_defaults=True).items()
            if field in needed or plain(name.replace(NUMBER, "")) == plain(field)
        }
    )


def as_options(columns: ColumnSettings) -> str:
    """Return the command-line options that give this mapping."""
    options = [f"--column {shlex.quote(f'{field}={name}')}" for field, name in columns.headers.items() if name]
    for option, names in (("--rater-columns", columns.raters), ("--domain-columns", columns.domains)):
        options += [f"{option} {shlex.quote(','.join(names))}"] * bool(names)
    return " ".join(options)


def _numbered_series(header: list[str]) -> dict[str, dict[int, str]]:
    """Return, for each pattern such as `Rater_{n}`, the headers that fit it, by number."""
    series: dict[str, dict[int, str]] = defaultdict(dict)
    spellings: dict[tuple[str, str], str] = {}
    for name in header:
        if match := re.fullmatch(r"(\D*)(\d+)(\D*)", name):
            pattern = spellings.setdefault((plain(match[1]), plain(match[3])), match[1] + NUMBER + match[3])
            series[pattern][int(match[2])] = name
    return dict(series)
