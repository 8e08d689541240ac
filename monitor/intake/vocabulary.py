"""What platforms call things. Names are compared without regard to case, spaces or punctuation."""

import re
import unicodedata


def plain(name: str) -> str:
    """Return a name's letters and digits, in lower case."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _with_ids(names: str) -> list[str]:
    endings = ("id", "", "code", "number", "no", "name")
    return [name + ending for name in names.split() for ending in endings]


RATER_WORDS = "rater reader scorer marker judge grader examiner assessor annotator evaluator worker coder reviewer"
ATTRIBUTES = (
    *("gender", "sex", "ethnicity", "race", "raceethnicity", "language", "homelanguage", "firstlanguage", "l1"),
    *("nativelanguage", "ell", "ellstatus", "el", "lep", "eal", "englishlearner", "iep", "sped", "sen", "disability"),
    *("disabilitystatus", "ses", "frl", "frpl", "fsm", "economicallydisadvantaged", "agegroup", "nationality"),
    *("ethnic", "lunch", "lunchstatus", "mothertongue", "pupilpremium", "specialeducation"),
)
"""Headers that suggest an attribute of the writer."""


def is_attribute(header: str) -> bool:
    """Return whether a header such as `Student Gender` or `ELL flag` names an attribute of the writer."""
    stem = re.sub(
        r"^(student|pupil|candidate|writer|is)|(flag|status|code|group|category|indicator)$", "", plain(header)
    )
    return plain(header) in ATTRIBUTES or stem in ATTRIBUTES


HEADERS = {
    "response_id": [
        *_with_ids("response essay script paper submission document hit"),
        *("textid", *_with_ids("student pupil candidate examinee person testtaker")),
        *("pid", "idstud", "id", "username", *_with_ids("text participant subject")),
    ],
    "rater_id": [*_with_ids(RATER_WORDS), "gradedby", "markedby", "scoredby", "ratedby", "yourname"],
    "score": ["score", "rating", "mark", "points", "rawscore", "scorevalue", "resp", "value", "band", "grade"],
    "domain": _with_ids("domain trait dimension criterion criteria aspect"),
    "group": _with_ids("group subgroup"),
    "rated_at": [
        *("ratedat", "scoredat", "markedat", "gradedat", "timegraded", "timestamp", "datetime", "scoredate"),
        *("scoredon", "datescored", "scoretime", "submittedat", "submittime", "createdat", "date", "time"),
    ],
    "is_criterion": ["iscriterion", "isexpert", "isgold", "expert"],
    "pool": _with_ids("pool prompt task item question"),
    "team": _with_ids("team teamleader teamlead tableleader"),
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

DOUBTFUL = frozenset(
    {"value", "band", "grade", "item", "question", "criterion", "expert", "text", "subject", "language"}
    | {"date", "time", "duration", "timespent"}
)
"""Headers that often mean something else."""

RATER_STEMS = (*HEADERS["rater_id"], "r", "rid")
"""What comes before the number in a numbered rater column."""

CONDITION_CODES = frozenset(
    "blank offtopic offtask illegible unreadable insufficient refusal noresponse unscorable nonscorable "  # noqa: SIM905
    "notscorable foreignlanguage otherlanguage copied plagiarized plagiarised".split()
)

READ_TYPES = {
    "first": ("first", "firstread", "1", "1st", "1stread", "r1", "read1", "operational", "primary"),
    "second": (
        *("second", "secondread", "2", "2nd", "2ndread", "r2", "read2"),
        *("blindsecond", "blindsecondread", "double", "doubleread", "reliability"),
    ),
    "check": ("check", "checkpaper", "checkset", "validity", "validitypaper", "val", "seed", "seeded"),
    "back_read": ("backread", "backreading", "readbehind", "br"),
    "resolution": ("resolution", "resolutionread", "res", "adjudication", "adj"),
    "practice": ("practice", "training"),
    "calibration": ("calibration", "cal", "recalibration", "qualification", "qualifying", "certification"),
}
SIGHTED_READS = ("back_read", "resolution", "practice", "calibration")
"""These are not independent evidence."""
READ_REASONS = ("random", "score", "requested")

TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0", "-1", "x", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "0,0", "", "falsch", "faux", "falso"), False),
}

FORMULA_ERROR = r"#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|N/A|SPILL!|CALC!)"

SUMMARY_ROWS = ("total", "totals", "grand total", "mean", "average", "median", "sd")
