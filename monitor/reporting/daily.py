"""The daily report that a programme owes its client: agreement, scores and codes, against the user's thresholds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Literal

from monitor._util.phrases import counted, listed
from monitor.context import Context
from monitor.records.messages import Table
from monitor.records.results import Record
from monitor.settings.reports import DailyReportSettings, Thresholds
from monitor.storage.agreement import Against, Agreement, AgreementCounts
from monitor.storage.distributions import Distribution, distributions, scoring_days
from monitor.storage.scores import Key, Scores, Selection

Result = Literal["pass", "fail", "too few"]
Unit = Literal["pool", "team", "rater"]
KEYS: dict[Unit, tuple[Key, ...]] = {"pool": ("pool",), "team": ("pool", "team"), "rater": ("pool", "team", "rater_id")}
COMPARISONS: dict[Against, str] = {
    "partners": "First against second human reads",
    "expert": "Check papers",
    "calibration": "Calibration",
    "automated": "Human against automated scores",
}
MEASURES = ("scores", "exact", "adjacent", "discrepant", "kappa", "standardised_mean_difference")


class Outcome(Record):
    """How some figures stand against their thresholds. Without any, there is no result."""

    result: Result | None = None
    missed: tuple[str, ...] = ()
    """The settings whose thresholds were not met."""


@dataclass(frozen=True)
class Line:
    """A pool's, a team's or a rater's figures in one pool, for one day or for the whole window."""

    unit: Unit
    pool: str
    day: date | None
    team: str | None
    rater_id: str | None
    distribution: Distribution
    agreement: dict[str, Agreement]
    outcomes: dict[str, Outcome]
    """For each comparison in `agreement`, and for `resolution_rate`."""

    @property
    def failed(self) -> list[str]:
        return [name for name, outcome in self.outcomes.items() if outcome.result == "fail"]


class DailyReport:
    """The report on some scores. Days are those of `[detection] time_zone`."""

    def __init__(self, context: Context, selection: Selection) -> None:
        selection = replace(selection, zone=context.settings.detection.time_zone)
        self._settings = context.settings.daily_report
        self._scores = Scores.stored(context.store, context.settings.scale, selection)
        self._counts = AgreementCounts(self._scores)

    def lines(self, units: Iterable[Unit] = KEYS, by_day: bool = True) -> list[Line]:
        return [line for unit in units for line in self._lines(unit, (*KEYS[unit], "day") if by_day else KEYS[unit])]

    def _lines(self, unit: Unit, keys: tuple[Key, ...]) -> Iterator[Line]:
        def place(row: Agreement | Distribution) -> tuple[str, date | None, str | None, str | None]:
            return row.pool or "", row.day, row.team or None, row.rater_id

        given = {place(row): row for row in distributions(self._scores, *keys)}
        compared: defaultdict[Any, dict[str, Agreement]] = defaultdict(dict, {where: {} for where in given})
        for row in self._counts.by(*keys):
            if row.against in COMPARISONS:
                compared[place(row)][row.against] = row
        thresholds = {pool: self._settings.for_pool(pool) for pool in {pool for pool, *_ in compared}}
        unused: dict[str, dict[float, int]] = {}  # so that a score has its column even on a day when nobody gave it
        for (pool, _), scale in self._scores.scales.items():
            unused.setdefault(pool, {}).update({round(point, 9): 0 for point in scale.points})
        for (pool, day, team, rater_id), agreement in compared.items():
            if unit == "team" and team is None:
                continue
            distribution = given.get((pool, day, team, rater_id)) or Distribution()
            distribution.scores.update(unused.get(pool, {}) | distribution.scores)
            outcomes = {
                name: judge(row, getattr(thresholds[pool], name), self._settings) for name, row in agreement.items()
            }
            highest = thresholds[pool].max_resolution_rate
            met = {} if highest is None else {"max_resolution_rate": (distribution.resolution_rate or 0) <= highest}
            outcomes["resolution_rate"] = _outcome(met, distribution.read_twice, self._settings)
            yield Line(unit, pool, day, team, rater_id, distribution, agreement, outcomes)


def judge(row: Agreement, thresholds: Thresholds, settings: DailyReportSettings) -> Outcome:
    """A figure that is undefined, as kappa is when every score is the same, misses no threshold."""
    met = {}
    for name, limit in thresholds:
        if limit is not None and (value := getattr(row, name[4:])) is not None:
            value = round(value, 9)
            met[name] = value >= limit if name.startswith("min_") else abs(value) <= limit
    return _outcome(met, row.scores, settings)


def _outcome(met: dict[str, bool], size: int, settings: DailyReportSettings) -> Outcome:
    if not met:
        return Outcome()
    if size < settings.min_scores:
        return Outcome(result="too few")
    missed = tuple(name for name, is_met in met.items() if not is_met)
    return Outcome(result="fail" if missed else "pass", missed=missed)


def lines_since(context: Context, after_arrival: int) -> list[Line]:
    """Return the whole of each day that has had ratings since an arrival. Undated ratings make one day."""
    since = Selection(zone=context.settings.detection.time_zone, after_arrival=after_arrival)
    days = scoring_days(context.store, since)
    return DailyReport(context, Selection(days=days) if days else since).lines()


def summary(lines: Sequence[Line]) -> str:
    """Say in a few sentences how each pool did on each day, and who missed a threshold."""
    sentences = []
    for line in lines:
        if line.unit == "pool":
            day = f"{line.day:%a} {line.day.day} {line.day:%b}" if line.day else ""
            where = ", ".join(filter(None, (day, line.pool)))
            figures = [counted(line.distribution.responses, "response")]
            for name, title in COMPARISONS.items():
                if row := line.agreement.get(name):
                    result = line.outcomes[name].result
                    rates = f"{row.exact:.0%} exact, {row.discrepant:.0%} discrepant"
                    figures.append(f"{title}: {rates}{f' ({result})' if result else ''}")
            sentences.append(f"{where}: ".removeprefix(": ") + ". ".join(figures) + ".")
    for unit in ("team", "rater"):
        if names := dict.fromkeys(line.rater_id or line.team for line in lines if line.unit == unit and line.failed):
            sentences.append(f"{counted(len(names), unit)} missed a threshold: {listed(names)}.")
    return "\n".join(sentences)


def table(lines: Sequence[Line]) -> Table:
    """Return a row for each line, with a set of columns for each comparison, score and code that occurs."""
    compared = [name for name in COMPARISONS if any(name in line.agreement for line in lines)]
    points = sorted({point for line in lines for point in line.distribution.scores})
    codes = sorted({code for line in lines for code in line.distribution.codes})

    def cells(line: Line) -> Iterator[Any]:
        given = line.distribution
        yield from (line.unit, line.day and line.day.isoformat(), line.pool, line.team, line.rater_id, given.responses)
        for name in compared:
            row, outcome = line.agreement.get(name), line.outcomes.get(name)
            yield from (row and getattr(row, measure) for measure in MEASURES)
            yield outcome and outcome.result
        yield from (given.read_twice, given.resolved, given.resolution_rate, line.outcomes["resolution_rate"].result)
        yield from (given.scores.get(point, 0) for point in points)
        yield from (given.codes.get(code, 0) for code in codes)

    columns = (
        *("unit", "day", "pool", "team", "rater_id", "responses"),
        *(f"{name}_{measure}" for name in compared for measure in (*MEASURES, "result")),
        *("read_twice", "resolved", "resolution_rate", "resolution_result"),
        *(f"score_{point:g}" for point in points),
        *(f"code_{code}" for code in codes),
    )
    rows = (tuple(round(cell, 4) if isinstance(cell, float) else cell for cell in cells(line)) for line in lines)
    return Table(title="Daily report", columns=columns, rows=tuple(rows))
