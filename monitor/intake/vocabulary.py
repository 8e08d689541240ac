"""What platforms call things. Names are compared without regard to case, spaces or punctuation."""

import re
import unicodedata


def plain(name: str) -> str:
    """Return a name's letters and digits, in lower case."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _with_ids(names: str) -> list[str]:
    endings = ("id", "", "code", "number", "no", "name")
    return [name + ending for name in names.split() for ending in endings]


RATER_WORDS = "rater reader scorer marker judge grader examiner assessor annotator evaluator worker"

HEADERS = {
    "response_id": [
        *_with_ids("response essay script paper submission document text student pupil candidate examinee person"),
        *("pid", "idstud", "id"),
    ],
    "rater_id": _with_ids(RATER_WORDS),
    "score": ["score", "rating", "mark", "points", "rawscore", "scorevalue", "value", "band", "grade"],
    "domain": _with_ids("domain trait dimension criterion criteria aspect"),
    "group": [*_with_ids("group subgroup"), "gender", "sex", "ethnicity", "race", "language", "ell"],
    "rated_at": "ratedat scoredat markedat timestamp datetime scoredate scoredon submittedat createdat date".split(),  # noqa: SIM905
    "is_criterion": ["iscriterion", "isexpert", "isgold", "expert"],
    "pool": _with_ids("pool prompt task item question"),
    "team": _with_ids("team"),
    "read_id": ["readid"],
    "read_type": ["readtype", "scoretype", "readkind", "ratingtype"],
    "is_void": ["isvoid", "void", "voided", "isdeleted", "deleted"],
    "condition_code": ["conditioncode", "condcode", "nonscorecode"],
    "is_automated": ["isautomated", "automated", "ismachine", "isengine", "isai"],
    "read_reason": ["readreason", "secondreadreason"],
    "seconds": ["seconds", "secs", "durationseconds", "worktimeinseconds", "timespent", "leadtime", "duration"],
    "candidate_id": _with_ids("candidate student pupil examinee writer"),
    "criterion_score": ["criterionscore", "expertscore", "truescore", "goldscore", "keyscore"],
}
"""For each field, the headers that suggest it, likeliest first. Only a field's own name is used unasked."""

RATER_STEMS = (*HEADERS["rater_id"], "r", "rid")
"""What comes before the number in a numbered rater column."""

CONDITION_CODES = frozenset(
    "blank offtopic offtask illegible unreadable insufficient refusal noresponse unscorable nonscorable "  # noqa: SIM905
    "notscorable foreignlanguage otherlanguage copied plagiarized plagiarised".split()
)

READ_TYPES = {
    "first": ("first", "firstread", "1", "1st", "operational"),
    "second": ("second", "secondread", "blindsecond", "blindsecondread", "2", "2nd"),
    "check": ("check", "checkpaper", "validity", "seed", "seeded"),
    "back_read": ("backread", "readbehind"),
    "resolution": ("resolution", "adjudication"),
    "practice": ("practice", "training"),
}
SIGHTED_READS = ("back_read", "resolution", "practice")
"""These are not independent evidence."""
READ_REASONS = ("random", "score", "requested")

TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0", "-1", "x", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "0,0", "", "falsch", "faux", "falso"), False),
}

SUMMARY_ROWS = ("total", "totals", "grand total", "mean", "average", "median", "sd")
