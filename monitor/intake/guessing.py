"""Guesses a column mapping from a header, for `init` and for error messages."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from monitor.intake.layout import NUMBER
from monitor.intake.vocabulary import DOUBTFUL, HEADERS, RATER_STEMS, RATER_WORDS, is_attribute, plain
from monitor.settings.intake import NAMED_FIELD, ColumnSettings, field_name

SCORE_FIELDS = {"score", "raters", "domains", "responses"}
"""The settings that say where the scores are."""
NOT_SCORES = re.compile(
    r"total|sum$|mean|average|overall$|final|count$|words|length|seconds|minutes|duration|^age$|year|id$|^max|^wave$"
)


def guess_columns(header: list[str], like_scores: Collection[str] = ()) -> ColumnSettings:
    """Return the likeliest mapping. `like_scores` names the columns whose values could be scores."""
    guess: dict[str, Any] = {}
    series = _numbered_series(header)
    singles = {plain(name): name for name in header if not NAMED_FIELD.fullmatch(name)}
    patterns = {plain(pattern.replace(NUMBER, "")): pattern for pattern, names in series.items() if len(names) > 1}
    for field, names in HEADERS.items():
        if name := next((singles[x] for x in names if x in singles and singles[x] not in guess.values()), None):
            guess[field] = name
    guess |= {f"group_{field_name(name)}": name for name in singles.values() if is_attribute(name)}

    def wildcard(pattern: str) -> list[str]:
        """Return a series as one name with `*`, unless that would match other columns too."""
        others = sum(plain(name).startswith(plain(pattern.partition(NUMBER)[0])) for name in header)
        return list(series[pattern].values()) if others > len(series[pattern]) else [pattern.replace(NUMBER, "*")]

    responses = next((patterns[stem] for stem in HEADERS["response_id"] if stem in patterns), None)
    if responses and "rater_id" in guess and not guess.keys() & {"response_id", "score"}:
        return ColumnSettings(**guess, responses=tuple(wildcard(responses)))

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
            guess |= {"raters": wildcard(raters), "score": None}
    spoken_for = ("", *guess.values(), *series.get(raters or "", {}).values())
    could_be_ids = [*header[:1], *(name for name in header[1:] if like_scores and name not in like_scores)]
    if first := next((name for name in could_be_ids if name not in spoken_for), None):
        guess.setdefault("response_id", first)
    unused = [name for name in like_scores if name not in guess.values() and name in singles.values()]
    rest = [name for name in unused if not NOT_SCORES.search(plain(name))]
    named_as_scores = [name for name in rest if re.search("score|rating|mark|answer", plain(name))]
    if not raters and ("score" not in guess or (plain(guess["score"]) in DOUBTFUL and named_as_scores)):
        guess.pop("score", None)
        if "rater_id" not in guess:
            guess["raters"] = rest
        elif len(rest := named_as_scores or rest) == 1:
            guess["score"] = rest[0]
        else:
            guess["domains" if "response_id" in guess else "responses"] = rest
    return ColumnSettings(**guess)


def overlaid(guess: ColumnSettings, chosen: Mapping[str, Any]) -> ColumnSettings:
    """Return what has been `chosen`, and of the guess whatever does not contradict it."""
    settled = {*chosen, *(SCORE_FIELDS if chosen.keys() & SCORE_FIELDS else ())}
    settled |= {"raters"} if "rater_id" in chosen else set()
    settled |= {ColumnSettings(**chosen).spread[0]}
    used = [part.strip() for name in chosen.values() if isinstance(name, str) for part in name.split("+")]
    guessed = guess.headers | guess.model_dump(include=SCORE_FIELDS, exclude_defaults=True)
    return ColumnSettings(**{key: x for key, x in guessed.items() if key not in settled and x not in used} | {**chosen})


def evident_columns(header: list[str]) -> ColumnSettings | None:
    """Return the mapping of a wide table whose header leaves no doubt, such as Student, Rater_1, Rater_2."""
    guess = guess_columns(header)
    if guess.responses:
        return ColumnSettings(rater_id=guess.rater_id, responses=guess.responses)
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
            if field in needed or (isinstance(name, str) and plain(name.replace(NUMBER, "")) == plain(field))
        }
    )


def as_options(columns: ColumnSettings) -> str:
    """Return the command-line options that give this mapping."""
    options = [f"--column {shlex.quote(f'{field}={name}')}" for field, name in columns.headers.items() if name]
    field, names = columns.spread
    options += [f"--{field.removesuffix('_id')}-columns {shlex.quote(','.join(names))}"] * bool(names)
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
