"""The reads of one person, team or pool, as detectors see them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from monitor._util.arrays import Bools, Floats, Ints, Texts, Times
from monitor.detection.residuals import signals
from monitor.detection.residuals.calibration import HEAVY_TAIL, Calibration
from monitor.detection.residuals.pool import PoolScores
from monitor.detection.residuals.queue import SHORT_RUN
from monitor.detection.residuals.table import ReadTable
from monitor.detection.sequential.patterns import Group, ReadSets
from monitor.detection.sequential.series import Allowance, Disagreement, Events, Signal
from monitor.ratings.ledger import Numbering
from monitor.ratings.rows import attribute_order
from monitor.ratings.timeline import Timeline
from monitor.settings.detection import PoolDetectionSettings

About = Literal["person", "team", "pool"]

LEAST_SPEED_UP, SECONDS_SD = 1.4, 0.4
"""The least change of pace that matters, and about how much the log of a read's seconds varies."""
SEVERAL_PEOPLE = 8
"""A team or a pool is expected to make this many times the reads that a person does."""


@dataclass(frozen=True, eq=False)
class RaterReads:
    """Oldest first. Plugins use the properties, which are read-only. Signals are in the score points of `pool`."""

    about: About
    table: ReadTable
    pool_scores: list[PoolScores]
    calibrations: list[Calibration]
    """Of each pool: the one whose points are used, and then the busiest first."""
    domains: tuple[str, ...]
    detection: PoolDetectionSettings
    level_variance: float
    """How much a sound rater's level varies from pool to pool."""
    widening: tuple[Floats, Floats] | None = None
    """The centrality that added error passes for, on all reads and on compared ones."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def pool(self) -> str:
        """The one whose score points the signals are in."""
        return self.pool_scores[0].pool.name

    @cached_property
    def response_ids(self) -> Texts:
        return self._labels(lambda pool: (pool.pool.ledger.responses, pool.pool.ledger.response))

    @cached_property
    def rater_ids(self) -> Texts:
        return self._labels(lambda pool: (pool.pool.ledger.raters, pool.pool.ledger.rater))

    @cached_property
    def teams(self) -> Texts:
        """The rater's team at the time, or the empty string."""
        return self._labels(lambda pool: (pool.pool.ledger.teams, pool.pool.ledger.team))

    @cached_property
    def pools(self) -> Texts:
        return _read_only(np.array([each.pool.name for each in self.pool_scores], object)[self.table.pool])

    @cached_property
    def rated_at(self) -> Times:
        return self.gather(lambda pool, reads: pool.pool.ledger.rated_at[reads])

    @cached_property
    def local_times(self) -> Times:
        """The same on the clocks of `[detection] time_zone`."""
        hours, place = np.unique(self.rated_at.astype("datetime64[h]"), return_inverse=True)
        zone = self.detection.time_zone
        offsets = [each.replace(tzinfo=UTC).astimezone(zone).utcoffset() if each else None for each in hours.tolist()]
        return _read_only(self.rated_at + np.array(offsets, "timedelta64[us]")[place])

    @cached_property
    def seconds(self) -> Floats:
        return self.gather(lambda pool, reads: pool.pool.ledger.seconds[reads])

    @cached_property
    def usual_seconds(self) -> Floats:
        """How long other raters' reads were taking at the time."""
        return self.gather(lambda pool, reads: pool.usual_seconds[pool.pool.ledger.response[reads]])

    @cached_property
    def speed(self) -> Signal:
        """The log of how many times as fast as other raters each read was made."""
        values = np.log(self.usual_seconds / np.where(self.seconds > 0, self.seconds, np.nan))
        return Signal(values, np.full(len(self), SECONDS_SD**-2), name="speed", least=float(np.log(LEAST_SPEED_UP)))

    @cached_property
    def is_automated(self) -> bool:
        """Whether the latest read, if there is one, is an automated scorer's."""
        latest = zip(self.table.pool[-1:], self.table.read[-1:], strict=True)
        return any(self.pool_scores[pool].pool.ledger.is_automated[read] for pool, read in latest)

    @property
    def is_check(self) -> Bools:
        return _read_only(self.table.is_check.view())

    @cached_property
    def attributes(self) -> tuple[str, ...]:
        return tuple(attribute_order({name for each in self.pool_scores for name in each.pool.ledger.attributes}))

    @cached_property
    def groups(self) -> Texts:
        """Each response's group in the first attribute, or the empty string."""
        return self.groups_in(self.attributes[0] if self.attributes else "")

    def groups_in(self, attribute: str) -> Texts:
        labels = np.full(len(self), "", object)
        for (of, group), members in self.sets.groups.items():
            labels[members & (of == attribute)] = group
        return _read_only(labels)

    @cached_property
    def scores(self) -> Floats:
        """Reads × domains, each on its own pool's scale; NaN where there is no usable score."""
        return self._scores_of(self.table.read)

    @cached_property
    def partner_scores(self) -> Floats:
        """The scores of the weightiest other read of each response; NaN where there is none."""
        return self._scores_of(self.table.partner_read)

    @cached_property
    def residuals(self) -> Floats:
        """Reads × domains: how far each score is above what the other reads suggest that this rater would give."""
        return _read_only(self.table.domain_gaps.view())

    @property
    def compared(self) -> Bools:
        """Whether another rater, the expert or an automated scorer also scored the response."""
        return _read_only(self.table.is_compared.view())

    @cached_property
    def partners(self) -> Texts:
        """Whose the weightiest other read is; the empty string where there is none."""
        return self._labels(lambda pool: (pool.pool.ledger.raters, pool.pool.ledger.rater), self.table.partner_read)

    @cached_property
    def partner_teams(self) -> Texts:
        return self._labels(lambda pool: (pool.pool.ledger.teams, pool.pool.ledger.team), self.table.partner_read)

    @cached_property
    def severity(self) -> Signal:
        spread = self._over_pools(lambda usual: usual.severity_spread)
        spread = spread and spread * self.pool_scores[0].model.unit
        return self._as_signal(*signals.severity(self.table), signals.undo_severity, "severity", spread)

    @cached_property
    def centrality(self) -> Signal:
        model = self.pool_scores[0].model
        sd = float(np.sqrt(model.quality_variance))
        everything, compared = signals.centrality(self.table, sd, self.widening or (0.0, 0.0))
        spread = self._over_pools(lambda usual: usual.slope_spread)
        signal = self._as_signal(
            everything, compared, signals.undo_centrality(self.table, sd), "centrality", spread and spread * sd
        )
        assert signal.compared is not None
        near = partial(signals.centrality_near, self.table, sd)
        return replace(
            signal,
            resembles="severity" * model.is_lopsided,
            is_skewed=True,
            worth_rereading=self.table.first_impression**2,
            variance_ratio=signals.stretched_variance(sd),
            measured_near=partial(near, self.table.is_scored),
            compared=replace(signal.compared, measured_near=partial(near, self.table.is_compared)),
        )

    @cached_property
    def disagreement(self) -> Disagreement:
        main, known = self.table, self.calibrations[0].quantiles
        gaps = np.column_stack([main.gap, main.domain_gaps])
        usual = np.where(np.isnan(gaps), 0, main.usual_gaps * main.variance_ratio[:, None])
        quantiles = np.vstack([known, *[HEAVY_TAIL] * (gaps.shape[1] - len(known))])[: gaps.shape[1]]
        typical, singles = self._over_pools(lambda usual: usual.disagreement), signals.predicted_singles(main)
        # Only people's gaps to each other tell how much of their gap to an automated scorer is their own error.
        pairs = min(each.compared_with_people for each in self.calibrations) if self.is_automated else np.inf
        doubt = float(np.sqrt(8 / max(pairs, 1)))
        return Disagreement(np.nan_to_num(gaps), usual, main.dither, quantiles, typical, singles, doubt)

    @cached_property
    def codes(self) -> Events:
        """Whether each read gave a condition code in place of a score."""
        coded = self.gather(lambda pool, reads: pool.pool.ledger.codes[reads].any(axis=1))
        return signals.codes(self.table, coded, np.array([each.code_rates for each in self.calibrations]))

    @cached_property
    def is_dealt_evenly(self) -> bool:
        return self.about != "pool" and all(each.model.is_dealt_evenly for each in self.pool_scores)

    @cached_property
    def sets(self) -> ReadSets:
        table, groups = self.table, dict[Group, Bools]()
        for attribute in self.attributes:
            labels = Numbering[str]()

            def numbered(
                pool: PoolScores, reads: Ints, attribute: str = attribute, labels: Numbering[str] = labels
            ) -> Ints:
                own = pool.pool.ledger.attribute(attribute).groups.labels
                return np.append(labels.add(own), -1)[pool.groups(attribute, pool.pool.ledger.response[reads])]

            group = self.gather(numbered)
            groups |= {(attribute, label): group == number for number, label in enumerate(labels.labels)}
        is_dated = ~np.isnat(self.rated_at)
        follows = (np.diff(table.time) != 0) | (np.diff(table.batch) != 0) | (is_dated[1:] != is_dated[:-1])
        pools = {each.pool.name: table.pool == number for number, each in enumerate(self.pool_scores)}
        people = 1 if self.about == "person" else SEVERAL_PEOPLE
        if self.about == "person" and self.is_automated:
            people = max(len(each.pool.ledger.raters) for each in self.pool_scores)
        horizon = self.detection.expected_responses * people
        follows = np.append(False, follows | self.detection.in_order)[: len(self)]
        return ReadSets(Timeline(table.time, table.arrival), follows, table.is_check, pools, groups, horizon)

    def gather(self, column: Callable[[PoolScores, Ints], Any], reads: Ints | None = None) -> NDArray[Any]:
        """Collect a value for each read from its pool. `reads` may name others in their place, such as partners'."""
        reads = self.table.read if reads is None else reads
        parts = [column(pool, reads[places]) for pool, places in zip(self.pool_scores, self.places, strict=True)]
        return _read_only(np.concatenate(parts)[self._order])

    @cached_property
    def places(self) -> list[Ints]:
        """Where each pool's reads are."""
        return [np.flatnonzero(self.table.pool == number) for number in range(len(self.pool_scores))]

    def only(self, which: Bools) -> Self:
        widening = self.widening and (self.widening[0][which], self.widening[1][which])
        return replace(self, table=self.table[which], widening=widening)

    def by_rubric(self) -> list[Self]:
        """Return these reads once for each set of domains that their pools have, with the other pools' left blank."""
        rubrics = list(dict.fromkeys(frozenset(pool.domains) for pool in self.pool_scores))
        views = []
        for rubric in rubrics if len(rubrics) > 1 else ():
            columns = [number for number, domain in enumerate(self.domains) if domain in rubric]
            theirs = np.array([set(pool.domains) == rubric for pool in self.pool_scores])[self.table.pool]
            domains = tuple(self.domains[number] for number in columns)
            views.append(self._with(table=self.table.in_rubric(theirs, columns), domains=domains))
        return views or [self]

    def allowing(self, allowance: Allowance) -> Self:
        """Return these reads as they would be without a fault."""
        table, shift = self.table, self.table.mean_of(allowance.correction)
        level = np.convolve(shift, np.full(signals.RECENT, 1 / signals.RECENT))[: len(shift)]
        table = replace(
            table,
            scores=table.scores + allowance.correction,
            own_run=table.own_run + level * table.is_first,
            flatness=table.flatness + signals.flatness_change(table, allowance.correction),
            variance_ratio=table.variance_ratio * allowance.variance_ratio,
        )
        return self._with(table=table)

    def widened(self, affected: Bools, by: tuple[float, float]) -> Self:
        """Return these reads with so much less centrality on the affected ones: on all reads, and on compared ones."""
        everything, compared = self.widening or (0.0, 0.0)
        return self._with(widening=(everything + by[0] * affected, compared + by[1] * affected))

    def _with(self, **changes: Any) -> Self:
        """Keep what has been worked out of which reads these are."""
        changed = replace(self, **changes)
        kept = "sets", "places", "_order", "rated_at", "_sources", "_strata", "is_automated"
        vars(changed).update({name: value for name, value in vars(self).items() if name in kept})
        return changed

    def _over_pools(self, measure: Callable[[Calibration], Any]) -> Any:
        """Average a measure of how sound people differ. It says nothing of an automated scorer, a team or a pool."""
        found = zip(map(measure, self.calibrations), map(len, self.places), strict=True)
        known = [(value, count) for value, count in found if value and count]
        if self.about != "person" or self.is_automated or 2 * sum(count for _, count in known) < len(self):
            return None
        values, counts = zip(*known, strict=True)
        return (np.dot(counts, values) / sum(counts)).tolist()

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(np.concatenate(self.places))

    @cached_property
    def _sources(self) -> Ints:
        """A person's reads share their partners' errors.

        Several people's share those of the responses that they read, and of the queue's level at the time.
        """
        if self.about == "person":
            source = self.gather(lambda pool, reads: pool.pool.ledger.rater[reads], self.table.partner_read)
        else:
            response = self.gather(lambda pool, reads: pool.pool.ledger.response[reads])
            source = np.where(self.table.is_compared, 2 * response, 2 * (response // (2 * SHORT_RUN)) + 1)
        return np.asarray(source * len(self.pool_scores) + self.table.pool)

    @cached_property
    def _strata(self) -> Ints:
        """The reads of a stratum have a level of their own: a person's in one pool, or one member's in a team."""
        return Numbering[str]().add(self.rater_ids) if self.about == "team" else self.table.pool

    def _as_signal(
        self,
        everything: signals.Measured,
        compared: signals.Measured,
        undo: Callable[[float], Any],
        name: str,
        spread: float | None,
    ) -> Signal:
        table, is_person = self.table, self.about == "person"
        shared = table.partner_doubt
        if not is_person:
            nearness = np.array([each.model.nearness for each in self.pool_scores])[table.pool]
            shared = np.sqrt(np.where(table.is_compared, table.error / 2, table.prior_variance * nearness / SHORT_RUN))

        def signal(values: Floats, weights: Floats, compared: Signal | None = None) -> Signal:
            weights = _read_only(weights / table.variance_ratio)
            return Signal(
                _read_only(np.where(weights > 0, values, np.nan)),
                weights,
                undo,
                name,
                compared=compared,
                sources=self._sources,
                shared=shared,
                usual=signals.stratum_levels(
                    values, weights, self._strata, self.level_variance if is_person else np.inf
                ),
                spread=spread,
            )

        return signal(*compared) if self.about == "pool" else signal(*everything, signal(*compared))

    def _labels(self, of: Callable[[PoolScores], tuple[Numbering[str], Ints]], reads: Ints | None = None) -> Texts:
        def column(pool: PoolScores, reads: Ints) -> Texts:
            numbering, numbers = of(pool)
            found = np.where(reads >= 0, numbers[reads], -1).tolist()
            return np.array([numbering.labels[number] if number >= 0 else "" for number in found], object)

        return self.gather(column, reads)

    def _scores_of(self, reads: Ints) -> Floats:
        def column(pool: PoolScores, reads: Ints) -> Floats:
            scores = np.full((len(reads), len(self.domains)), np.nan)
            if not set(pool.domains) <= set(self.domains):
                return scores
            usable = ~np.isnan(pool.scores[reads]) & (reads >= 0)[:, None]
            given = np.where(usable, pool.pool.ledger.scores[reads, : usable.shape[1]], np.nan)
            scores[:, [self.domains.index(domain) for domain in pool.domains]] = given
            return scores

        return _read_only(np.where(self.table.is_scored[:, None], self.gather(column, reads), np.nan))


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
