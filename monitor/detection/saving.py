"""Keeps track of what has changed since the store was last written, and turns it into rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from monitor._util.arrays import Ints
from monitor.detection.programme import MonitoredPool, Subject
from monitor.detection.rescoring import rescore_list
from monitor.detection.review.cases import History
from monitor.detection.review.reporting import concern_key
from monitor.detection.review.reviewer import Reviewer
from monitor.detection.review.schedule import LONG_HISTORY
from monitor.detection.summaries import (
    MOST_TREND_POINTS,
    pool_summary,
    rater_counts,
    rater_fit,
    rater_summary,
    trend_points,
)
from monitor.live_fit.pool import Refit
from monitor.records.concerns import ConcernKey
from monitor.records.results import RaterSummary
from monitor.storage import fits
from monitor.storage.results import TREND


class Unsaved:
    def __init__(self, reviewer: Reviewer, summaries: dict[tuple[str, str], str]) -> None:
        """`summaries` are those in the store, as JSON, by pool and rater."""
        self._reviewer = reviewer
        self.pools: set[str] = set()
        self.models: set[str] = set()
        self._counted: set[tuple[str, int]] = set()
        """Raters with new reads. The rest of their summary can wait until they are next looked at."""
        self._refits: defaultdict[tuple[str, int], list[Refit]] = defaultdict(list)
        self._summaries = summaries
        self._histories: dict[Subject, str] = {}
        """These two are as last saved."""

    def note_reads(self, monitored: MonitoredPool, touched: Ints) -> None:
        self.pools.add(monitored.name)
        self._counted.update((monitored.name, rater) for rater in set(monitored.pool.ledger.rater[touched].tolist()))

    def note_refit(self, pool: str, refit: Refit) -> None:
        """Only the latest refit's draws are kept."""
        theirs = self._refits[pool, refit.rater]
        theirs[-1:] = [*(replace(earlier, draws={}) for earlier in theirs[-1:]), refit]

    def take(self, now: datetime) -> tuple[fits.Changes, dict[ConcernKey, list[dict[str, Any]]]]:
        """Return the rows to save, and the rescore lists. The work is done here, so that the transaction is short."""
        reviewer, programme, changes = self._reviewer, self._reviewer.programme, fits.Changes()
        looked_at, reviewer.looked_at = reviewer.looked_at, set()
        for subject in sorted(looked_at):
            text = reviewer.histories[subject].model_dump_json()
            if self._histories.get(subject) != text:
                self._histories[subject] = text
                changes.subjects.append({"about": subject.about, "name": subject.name, "history": text})

        people = [each for each in looked_at if each.about == "person"]
        in_full = {
            (pool, min(raters)) for each in people for pool, raters in programme.members[each].items()
        } | self._refits.keys()
        for pool, rater in sorted(in_full | self._counted):
            self._add_rater(changes, programme.pools[pool], rater, (pool, rater) in in_full, now)
        for name in sorted(self.pools | self.models):
            fit = reviewer.fits[name]
            summary = pool_summary(programme.pools[name], fit, reviewer.detectors).model_dump_json()
            row = {"pool": name, "summary": summary, "refits": fit.model.number if fit.model else 0}
            changes.pools.append(row | {"model": fit.model.to_json()} if fit.model and name in self.models else row)

        scoring = {
            Subject("person", programme.pools[pool].pool.ledger.raters.labels[rater])
            for pool, rater in self._counted
            if programme.pools[pool].pool.count(rater) <= LONG_HISTORY  # a longer list waits for the next look
        }
        lists = dict(each for subject in sorted(scoring.union(people)) for each in self._rescore_lists(subject))
        for done in (self.pools, self.models, self._counted, self._refits):
            done.clear()
        return changes, lists

    def _add_rater(
        self, changes: fits.Changes, monitored: MonitoredPool, rater: int, in_full: bool, now: datetime
    ) -> None:
        pool, fit, key = monitored.pool, self._reviewer.fits[monitored.name], (monitored.name, rater)
        subject = Subject("person", pool.ledger.raters.labels[rater])
        row = {"pool": pool.name, "rater_id": subject.name}
        reads = None
        if not in_full and (saved := self._summaries.get((pool.name, subject.name))):
            summary = RaterSummary.model_validate_json(saved).model_copy(update=rater_counts(monitored, rater))
        else:
            own = pool.reads_of(rater)
            own = own[~pool.is_set_aside[own] & (pool.is_expert(rater) | ~pool.ledger.is_criterion[own])]
            if monitored.scores.is_modelled and len(own):
                reads = self._reviewer.programme.tabulate(subject, [(monitored, own)])
            history = self._reviewer.histories.get(subject) or History()
            summary = rater_summary(monitored, fit, rater, history, reads)
        text = self._summaries[pool.name, subject.name] = summary.model_dump_json()
        changes.raters.append(row | {"summary": text, "state": fit.states[rater].model_dump_json()})
        if (refits := self._refits.get(key)) and fit.is_current(refits[-1]):
            changes.raters[-1]["fit"] = rater_fit(fit, rater, refits[-1].draws, reads).model_dump_json()
        for refit in refits or ():
            # After a backlog, the trend also has a point for each refit that was skipped.
            stride = max(fit.settings.schedule.refit_every, refit.new_reads // MOST_TREND_POINTS)
            counts = np.arange(refit.reads, refit.reads - max(refit.new_reads - stride, 0) - 1, -stride)[::-1].tolist()
            points = trend_points(reads, counts, pool.count(rater), refit.discrimination, now) if reads else []
            changes.rater_refits.append(
                row | {"fit_id": refit.fit_id, "min_ess": refit.min_ess, "trend": TREND.dump_json(points).decode()}
            )

    def _rescore_lists(self, subject: Subject) -> Iterator[tuple[ConcernKey, list[dict[str, Any]]]]:
        reviewer, history = self._reviewer, self._reviewer.histories.get(subject)
        if not (history and history.cases):
            return
        # Reads that another fault has taken out of the evidence may still have been scored with this one.
        if reads := reviewer.programme.reads_of(subject, history.points_of, with_set_aside=True):
            looks = reviewer.looks_for_cases(subject, reads)
            for case in history.cases:
                if (look := case.look_in(looks)) and look.evidence:
                    yield concern_key(subject, case), rescore_list(look.evidence, case)
