"""How ratings are read."""

import codecs
import math
import unicodedata
from typing import Annotated, Literal, Self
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


class _Table(Section):
    """Ids and codes are text, but people type them as numbers."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


class ColumnSettings(_Table):
    """The header of each field's column. `{n}` stands for a read's number, and "" turns a column off."""

    response_id: str | None = None
    rater_id: str | None = None
    score: str | None = None
    domain: str | None = None
    group: str | None = None
    rated_at: str | None = None
    is_criterion: str | None = None
    pool: str | None = None
    team: str | None = None
    read_id: str | None = None
    read_type: str | None = None
    is_void: str | None = None
    condition_code: str | None = None
    criterion_score: str | None = None
    raters: Texts = ()
    """Columns that each hold one rater's scores. `*` stands for any text."""
    domains: Texts = ()
    """Columns that each hold one domain's scores."""

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        if self.raters and self.domains:
            raise ValueError("give raters or domains, not both")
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


class ScaleSettings(PoolScale):
    pools: dict[Text, PoolScale] = table()
    condition_codes: Texts = ()
    """Marks that are counted but not scored, besides the usual ones."""
    cut_score: FiniteFloat | None = None
    """The lowest passing score, as a mean over the domains."""

    def rule(self, pool: str, domain: str) -> ScaleRule:
        """Return the most particular scale that is configured for a pool and domain."""
        of_pool = self.pools.get(pool)
        rules = [of_pool and of_pool.domains.get(domain), of_pool, self.domains.get(domain)]
        return next((rule for rule in rules if rule and rule.points), self)


class ReadTypeSettings(_Table):
    """What the platform calls each type of read, besides the usual names."""

    first: Texts = ()
    second: Texts = ()
    check: Texts = ()
    back_read: Texts = ()
    resolution: Texts = ()
    practice: Texts = ()

    @property
    def names(self) -> list[str]:
        return [name for _, names in self for name in names]


class GroupSettings(_Table):
    reference: Text | None = None
    file: LocalPath | None = None
    """Lists each response's group."""
    columns: ColumnSettings = table()
    """That file's columns, where they differ from the ratings'."""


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
    """When more of a source's ratings than this vanish at once, they are kept."""
    surge_rows: PositiveInt = 20
    surge_share: float = Field(default=0.05, ge=0, le=1)


class IntakeSections(Section):
    columns: ColumnSettings = table()
    intake: IntakeSettings = table()
    scale: ScaleSettings = table()
    read_types: ReadTypeSettings = table()
    groups: GroupSettings = table()
    expert: ExpertSettings = table()
