"""Every pool as it stands, and the reads of any person, team or pool across them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor._util.arrays import Bools, Ints
from monitor.detection.residuals.calibration import Calibration
from monitor.detection.residuals.fitting import fit_raters, fit_scores
from monitor.detection.residuals.pool import PoolScores
from monitor.detection.residuals.reads import About, RaterReads
from monitor.detection.residuals.table import ReadTable
from monitor.detection.sequential.series import Allowance
from monitor.errors import MonitorError
from monitor.ratings.ledger import by_pool
from monitor.ratings.needs import Need, met_needs
from monitor.ratings.pool import Pool
from monitor.ratings.rows import Rows
from monitor.ratings.timeline import BEGINNING, ordering_times
from monitor.settings import Settings

FIRST_FIT_READS, GROWTH, CORRECTED_SHARE = 20, 1.3, 0.02
"""A pool's scores are modelled at so many reads, and again at this growth, or once this share has been corrected."""
NEEDS_GROWTH = 1.02
LEAST_LEVEL_SD = 0.04
"""A sound rater's level varies from pool to pool by at least this share of the scale's unit."""
OWN, SHARED = 0, 1
"""The columns of `PoolScores.correction`."""


class Subject(NamedTuple):
    """Whom or what a detector judges."""

    about: About
    name: str


class MonitoredPool:
    calibration: Calibration
    """This exists once the scores are modelled."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.pool = name, Pool(name)
        self.scores = PoolScores(self.pool, settings.detection.in_order)
        self.has: set[Need] = set()
        """Which of the things that a detector may need are here."""
        self.problem: str | None = None
        """Why the scores could not be modelled."""
        self.suspect_keys = np.zeros(0, np.int64)
        self._fitted: tuple[int, int, int, object] | None = None
        self._reads_at_needs = 0
        self._levelled: dict[int, int] = {}

    def absorb(self, rows: Rows, times: Ints, known_arrival: int) -> tuple[Ints, Ints]:
        touched, corrected = self.pool.absorb(rows, times, known_arrival)
        self.scores.absorb(touched)
        if self.scores.is_modelled and len(self.pool.ledger) > NEEDS_GROWTH * self._reads_at_needs:
            self._review_needs()
        return touched, corrected

    def fit_if_due(self, settings: Settings) -> bool:
        pool, ledger = self.pool, self.pool.ledger
        layout = (
            len(ledger.domains),
            len(ledger.attributes),
            len(ledger.predictors),
            [settings.scale.rule(self.name, domain).points for domain in ledger.domains.labels],
            settings.detection.in_order,
        )
        reads, compared, corrections, old_layout = self._fitted or (0, 0, 0, layout)
        has_grown = len(ledger) >= max(GROWTH * reads, FIRST_FIT_READS) or pool.compared >= GROWTH * compared + 10
        if not (has_grown or layout != old_layout or pool.corrections - corrections > CORRECTED_SHARE * max(reads, 50)):
            return False
        self._fitted, self.scores.in_order = (
            (len(ledger), pool.compared, pool.corrections, layout),
            settings.detection.in_order,
        )
        try:
            scales, self.problem = ledger.scales(settings), None
        except MonitorError as error:
            self.problem = str(error).rstrip(".")
            return False
        if max(map(len, scales)) < 2:
            return False
        fit_scores(self.scores, scales)
        self._review_needs()
        self.calibration = Calibration.of(self.scores)
        self._levelled = {rater: pool.count(rater) for rater in range(len(ledger.raters))}
        return True

    def refit_rater(self, rater: int, *, if_outgrown: bool = False) -> None:
        """Bring one rater's values up to date, or do so only if they have half as many reads again: a newcomer."""
        if not if_outgrown or self.pool.count(rater) >= 1.5 * self._levelled.get(rater, 0) + 5:
            self._levelled[rater], reads = self.pool.count(rater), self.pool.reads_of(rater)
            reads = reads[~self.pool.is_set_aside[reads]]
            fit_raters(self.scores, reads, self.scores.others(reads))

    def checked_reads(self) -> Ints:
        """Return people's reads of the responses that the expert has scored."""
        ledger, everything = self.pool.ledger, slice(len(self.pool.ledger))
        is_keyed = self.pool.references.key[ledger.response[everything]] >= 0
        return np.flatnonzero(is_keyed & ~ledger.is_criterion[everything] & ~ledger.is_automated[everything])

    def keys(self, reads: Ints) -> tuple[Ints, Ints]:
        """Return every expert's read of the same responses, and the place in `reads` that each goes with."""
        listed = self.pool.references.slots[self.pool.ledger.response[reads]]
        owner, slot = np.nonzero((listed >= 0) & self.pool.ledger.is_criterion[listed])
        return listed[owner, slot], owner

    def suspect(self, response_ids: list[str]) -> None:
        """Judge no one by the expert's scores on these responses, and trust the rest again."""
        self.pool.is_set_aside[self.suspect_keys] = False
        self.suspect_keys = self.keys(self.pool.references.slots[self.pool.ledger.responses.add(response_ids), 0])[0]
        self.pool.is_set_aside[self.suspect_keys] = True

    def _review_needs(self) -> None:
        self.has, self._reads_at_needs = met_needs(self.pool.ledger, self.scores.model.scales), len(self.pool.ledger)


class Programme:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.pools: dict[str, MonitoredPool] = {}
        self.members: defaultdict[Subject, dict[str, set[int]]] = defaultdict(dict)
        """For each person and team: by pool, the raters' numbers there."""
        self._latest_time = BEGINNING.microseconds
        self._level_variance: float | None = None

    def absorb(self, rows: Rows, known_arrival: int = -1) -> Iterator[tuple[MonitoredPool, Ints, Ints]]:
        """Take in rows, and yield each pool that they touch, with the reads touched and those corrected."""
        times = ordering_times(rows, self._latest_time)
        self._latest_time = int(times.max(initial=self._latest_time))
        for name, which in by_pool(rows):
            if name not in self.pools:
                self.pools[name] = MonitoredPool(name, self.settings)
            pool = self.pools[name]
            touched, corrected = pool.absorb(rows[which], times[which], known_arrival)
            ledger = pool.pool.ledger
            by_raters = touched[~ledger.is_criterion[touched]]
            for rater, team in set(zip(ledger.rater[by_raters].tolist(), ledger.team[by_raters].tolist(), strict=True)):
                self.members[Subject("person", ledger.raters.labels[rater])].setdefault(name, set()).add(rater)
                if ledger.teams.labels[team]:
                    self.members[Subject("team", ledger.teams.labels[team])].setdefault(name, set()).add(rater)
            yield pool, touched, corrected

    def fit_what_is_due(self) -> list[MonitoredPool]:
        if fitted := [pool for pool in self.pools.values() if pool.fit_if_due(self.settings)]:
            self._level_variance = None
        return fitted

    def pools_of(self, subject: Subject) -> list[MonitoredPool]:
        """Return those of a subject's pools whose scores are modelled."""
        names = [subject.name] if subject.about == "pool" else self.members.get(subject, ())
        return [self.pools[name] for name in names if name in self.pools and self.pools[name].scores.is_modelled]

    def own_reads(self, subject: Subject, pool: MonitoredPool) -> Ints:
        ledger = pool.pool.ledger
        if subject.about == "pool":
            return pool.checked_reads()
        reads = np.concatenate([pool.pool.reads_of(rater) for rater in sorted(self.members[subject][pool.name])])
        return np.asarray(reads[self._are_by(subject, pool, reads) & ~ledger.is_criterion[reads]])

    def reads_of(
        self,
        subject: Subject,
        points_of: str | None = None,
        without: Subject | None = None,
        after: int | None = None,
        with_set_aside: bool = False,
    ) -> RaterReads | None:
        """Return a subject's reads, or those that arrived `after` some row. A pool is set beside the expert."""
        parts = []
        for pool in self.pools_of(subject):
            reads = self.own_reads(subject, pool)
            reads = reads if after is None else reads[pool.pool.ledger.arrival[reads] > after]
            if len(reads := reads[with_set_aside | ~pool.pool.is_set_aside[reads]]):
                parts.append((pool, reads))
        return self.tabulate(subject, parts, points_of, without) if parts else None

    def tabulate(
        self,
        subject: Subject,
        parts: list[tuple[MonitoredPool, Ints]],
        points_of: str | None = None,
        without: Subject | None = None,
    ) -> RaterReads:
        """Compare reads with anyone's but those of `without`, in the points of one pool: by default, the busiest.

        A team is judged without its members' own faults, and a member without their team's.
        """
        chosen = self.pools_of(Subject("pool", points_of)) if points_of is not None else []
        absent = [(pool, np.zeros(0, np.int64)) for pool in chosen if all(pool is not each for each, _ in parts)]
        parts = sorted(parts + absent, key=lambda part: (part[0] not in chosen, -len(part[1]), part[0].name))
        unit = parts[0][0].scores.model.unit
        domains = tuple(dict.fromkeys(domain for pool, _ in parts for domain in pool.scores.domains))
        tables = []
        for number, (pool, reads) in enumerate(parts):
            scores = pool.scores
            if subject.about == "pool":
                other, owner = pool.keys(reads)
                kept = ~np.isnan(scores.mean[other])
            else:
                other, owner = scores.others(reads)
                kept = ~self._are_by(subject, pool, other) & ~self._are_by(without, pool, other)
            found = scores.compare(reads, (other[kept], owner[kept]), as_given=subject.about == "pool")
            correction = scores.correction[reads, SHARED if subject.about == "person" else OWN]
            found.scores[:] += correction[:, None]
            found.own_run[:] += correction * found.is_first
            table = ReadTable.of(number, scores, pool.calibration, reads, found)
            if subject.about != "person":
                table.variance_ratio[:] = scores.variance_ratio[reads].clip(min=1)
            tables.append(
                table.converted(unit / scores.model.unit, [*map(domains.index, scores.domains)], len(domains))
            )
        return RaterReads(
            about=subject.about,
            table=ReadTable.joined(tables),
            pool_scores=[pool.scores for pool, _ in parts],
            calibrations=[pool.calibration for pool, _ in parts],
            domains=domains,
            detection=self.settings.detection.for_unit(unit),
            level_variance=self.level_variance * unit**2,
        )

    def allow_for(self, subject: Subject, reads: RaterReads, allowance: Allowance) -> None:
        """Note what a subject's faults do to their reads, so that others are judged as if there were none."""
        correction = reads.table.mean_of(allowance.correction) / reads.table.points
        for scores, places in zip(reads.pool_scores, reads.places, strict=True):
            read = reads.table.read[places]
            if subject.about == "pool":  # the pool as a whole is the standard, so it is the keys that move
                keys, owner = self.pools[subject.name].keys(read)
                scores.correction[keys, SHARED] = -correction[places][owner]
            else:
                scores.correction[read, OWN if subject.about == "person" else SHARED] = correction[places]
            if subject.about == "person":
                scores.variance_ratio[read] = allowance.variance_ratio[places]

    @property
    def level_variance(self) -> float:
        """How much a person's level varies from pool to pool, in units of the scale, beyond its own uncertainty."""
        if self._level_variance is None:
            excess = list(self._excess_variances()) or [0.0]
            self._level_variance = max(float(np.mean(np.minimum(excess, np.quantile(excess, 0.9)))), LEAST_LEVEL_SD**2)
        return self._level_variance

    def _excess_variances(self) -> Iterator[float]:
        for subject, members in self.members.items():
            if subject.about == "person" and len(pools := self.pools_of(subject)) > 1:
                models = [(pool.scores.model, min(members[pool.name])) for pool in pools]
                levels = np.array(
                    [[m.raters.level[r] / m.unit, m.raters.level_variance[r] / m.unit**2] for m, r in models]
                )
                if len(levels := levels[levels[:, 1] < 0.15**2]) > 1:
                    yield levels[:, 0].var(ddof=1) - levels[:, 1].mean()

    def _are_by(self, subject: Subject | None, pool: MonitoredPool, reads: Ints) -> Bools:
        ledger = pool.pool.ledger
        labels, numbers = (
            (ledger.teams, ledger.team) if subject and subject.about == "team" else (ledger.raters, ledger.rater)
        )
        return np.asarray(numbers[reads] == (labels.numbers.get(subject.name, -1) if subject else -1))
