"""How ratings are read."""

import codecs
import math
import re
import unicodedata
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from monitor.settings.base import LocalPath, Section, table

MAX_CATEGORIES = 101

Text = Annotated[str, AfterValidator(lambda text: unicodedata.normalize("NFC", text.strip()))]
"""Text that is compared with cells, and so is tidied as they are."""
Texts = Annotated[tuple[Text, ...], BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)]
"""A list, or one value that stands for a list of one."""
NAMED_FIELD = re.compile(r"(group|predictor)[\W_]+(\w.*)", re.IGNORECASE)


def field_name(text: str) -> str:
    """Return the name of an attribute or a predictor, however it was typed: `Home Language` is `home_language`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFC", text).casefold()).strip("_")


Headers = Annotated[
    str, BeforeValidator(lambda names: " + ".join(map(str, names)) if isinstance(names, list) else names)
]
"""A column, or several that together make an id. `["id", "wave"]` is the same as `"id + wave"`."""
Name = Annotated[str, AfterValidator(field_name), Field(min_length=1)]


class _Table(Section):
    """Ids and codes are text, but people type them as numbers."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


class ColumnSettings(_Table):
    """The header of each field's column. `{n}` stands for a read's number, and "" turns a column off."""

    response_id: Headers | None = None
    rater_id: Headers | None = None
    score: str | None = None
    domain: Headers | None = None
    group: str | None = None
    rated_at: str | None = None
    is_criterion: str | None = None
    pool: Headers | None = None
    team: str | None = None
    read_id: Headers | None = None
    read_type: str | None = None
    is_void: str | None = None
    condition_code: str | None = None
    criterion_score: str | None = None
    is_automated: str | None = None
    read_reason: str | None = None
    seconds: str | None = None
    candidate_id: Headers | None = None
    groups: dict[Name, str] = table()
    """By attribute. `group_gender = "Sex"` is short for `groups.gender = "Sex"`."""
    predictors: dict[Name, str] = table()
    raters: Texts = ()
    """Columns that each hold one rater's scores. `*` stands for any text."""
    domains: Texts = ()
    """Columns that each hold one domain's scores."""
    responses: Texts = ()
    """Columns that each hold one response's scores."""

    @property
    def spread(self) -> tuple[str, tuple[str, ...]]:
        """The field that is spread over columns of scores, if any, and those columns."""
        spreads = {"rater_id": self.raters, "domain": self.domains, "response_id": self.responses}
        return next(((field, names) for field, names in spreads.items() if names), ("", ()))

    @property
    def headers(self) -> dict[str, str]:
        """The header of each field that is mapped, with `group_NAME` and `predictor_NAME` as fields."""
        named = {f"group_{name}": header for name, header in self.groups.items()}
        named |= {f"predictor_{name}": header for name, header in self.predictors.items()}
        return {field: header for field, header in self if isinstance(header, str)} | named

    @model_validator(mode="before")
    @classmethod
    def _gather_named(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        keys = dict(keys)
        for match in filter(None, map(NAMED_FIELD.fullmatch, list(keys))):
            if isinstance(others := keys.get(kind := f"{match[1].lower()}s", {}), dict):
                keys[kind] = others | {match[2]: keys.pop(match[0])}
        return keys

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        if sum(map(bool, (self.raters, self.domains, self.responses))) > 1:
            raise ValueError("give only one of raters, domains and responses")
        return self


class ScaleRule(_Table):
    lowest: FiniteFloat | None = None
    highest: FiniteFloat | None = None
    step: Annotated[FiniteFloat, Field(gt=0)] | None = None
    labels: Texts = ()
    """Lowest first. They count from `lowest`, or else from 1."""

    @property
    def points(self) -> tuple[float, ...]:
        """The scale's points, or none if it is left to be inferred."""
        lowest = 1.0 if self.lowest is None else self.lowest
        return tuple(round(lowest + index * (self.step or 1), 9) for index in range(round(self._categories())))

    def label(self, point: float) -> str:
        """Return a point's label, or else its number."""
        return dict(zip(self.points, self.labels, strict=False)).get(point, f"{point:g}")

    def _categories(self) -> float:
        if self.lowest is None or self.highest is None:
            return len(self.labels)
        return (self.highest - self.lowest) / (self.step or 1) + 1

    @model_validator(mode="after")
    def _whole_scale(self) -> Self:
        if not self.labels and (self.lowest, self.highest, self.step) == (None, None, None):
            return self
        if self.labels and self.highest is not None:
            raise ValueError("give labels or highest, not both")
        if not self.labels and (self.lowest is None or self.highest is None):
            raise ValueError("give both lowest and highest")
        if len({label.casefold() for label in self.labels}) < len(self.labels):
            raise ValueError("a label is listed twice")
        categories = self._categories()
        if not 2 <= categories <= MAX_CATEGORIES:
            raise ValueError(f"a scale rises from lowest to highest through 2 to {MAX_CATEGORIES} categories")
        if not math.isclose(categories, round(categories)):
            raise ValueError("highest must be a whole number of steps above lowest")
        return self


class PoolScale(ScaleRule):
    domains: dict[Text, ScaleRule] = table()
    cut_score: FiniteFloat | None = None
    """The lowest passing score, as a mean over the domains."""


class ScaleSettings(PoolScale):
    pools: dict[Text, PoolScale] = table()
    condition_codes: Texts = ()
    """Marks that are counted but not scored, besides the usual ones."""

    def cut_for(self, pool: str) -> float | None:
        """Return a pool's own cut score, or else the general one."""
        own = _find(self.pools, pool)
        return self.cut_score if own is None or own.cut_score is None else own.cut_score

    def rule(self, pool: str, domain: str) -> ScaleRule:
        """Return the most particular scale that is configured for a pool and domain."""
        of_pool = _find(self.pools, pool)
        rules = [of_pool and _find(of_pool.domains, domain), of_pool, _find(self.domains, domain)]
        return next((rule for rule in rules if rule and rule.points), self)


Rule = TypeVar("Rule", bound=ScaleRule)


def _find(rules: dict[str, Rule], name: str) -> Rule | None:
    """Letter case makes no difference to the name of a pool or a domain."""
    return rules.get(name) or next((rule for key, rule in rules.items() if key.lower() == name.lower()), None)


class ReadTypeSettings(_Table):
    """What the platform calls each type of read, besides the usual names."""

    first: Texts = ()
    second: Texts = ()
    check: Texts = ()
    back_read: Texts = ()
    resolution: Texts = ()
    practice: Texts = ()
    calibration: Texts = ()

    @property
    def names(self) -> list[str]:
        return [name for _, names in self for name in names]


class GroupSettings(_Table):
    reference: Text | dict[Name, Text] | None = None
    """The group that others are compared with: one for each attribute, or one for any attribute that has it."""
    file: LocalPath | None = None
    """Lists each response's group."""
    columns: ColumnSettings = table()
    """That file's columns, where they differ from the ratings'."""

    def reference_of(self, attribute: str) -> str | None:
        return self.reference.get(attribute) if isinstance(self.reference, dict) else self.reference


class AutomatedSettings(_Table):
    raters: Texts = ()
    """Rater ids that are automated scorers."""


class ExpertSettings(_Table):
    raters: Texts = ()
    """Rater ids whose scores are the criterion."""
    file: LocalPath | None = None
    """Lists the expert's scores."""
    columns: ColumnSettings = table()


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("should be a time zone such as UTC or America/Chicago") from None
    return name


def _known_encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError("should be an encoding such as cp1251 or shift_jis") from None


class IntakeSettings(_Table):
    sheet: str | None = None
    header_rows: int | None = Field(default=None, ge=0, le=2)
    """Worked out unless given. Without a header, the columns are called 1, 2, 3 and so on."""
    table: str | None = None
    query: str | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    time_zone: Annotated[str, AfterValidator(_known_zone)] | None = None
    """Of times that state none; otherwise UTC."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    missing: Texts = ("NA", "N/A", "#N/A", "NaN", "NaT", "<NA>", "null", "\\N", ".", "-", "–", "—")
    """Text that means an empty cell, in any column but the ids."""
    max_file_mb: PositiveFloat = 1000
    max_rows: PositiveInt = 20_000_000
    follow_deletions: bool = True
    max_deleted_share: float = Field(default=0.5, ge=0, le=1)
    """When more of a followed table's scores than this vanish within a day, they are kept."""
    changed_columns: Texts = ()
    """Columns of a followed table that may go or change type, and take the ratings with them."""
    surge_rows: PositiveInt = 20
    surge_share: float = Field(default=0.05, ge=0, le=1)


class IntakeSections(Section):
    columns: ColumnSettings = table()
    intake: IntakeSettings = table()
    scale: ScaleSettings = table()
    read_types: ReadTypeSettings = table()
    groups: GroupSettings = table()
    expert: ExpertSettings = table()
    automated: AutomatedSettings = table()
