"""Carries judges to the store and back."""

from collections.abc import Iterable, Iterator

from monitor.detection.judging.docket import key_of
from monitor.detection.judging.judge import Judge, Unsaved
from monitor.detection.judging.rescore import rescore_list
from monitor.detection.judging.summaries import pool_summary, rater_counts, rater_fit, rater_summary
from monitor.detection.tracking.pool import Pool
from monitor.detection.tracking.state import History, RaterState
from monitor.live_fit.pool_fit import PoolModel
from monitor.records.concerns import ConcernKey, Conclusions
from monitor.storage import fits
from monitor.storage.results import TREND


def take_changes(judges: Iterable[Judge], conclusions: Conclusions) -> fits.Changes:
    """Return what has to be saved. The work is done here, so that the transaction is short."""
    changes = fits.Changes()
    for judge in judges:
        pool, unsaved, judge.unsaved = judge.pool, judge.unsaved, Unsaved()
        if unsaved == Unsaved():
            continue
        model, summary, history = pool.model, pool_summary(pool).model_dump_json(), pool.history.model_dump_json()
        row = {"pool": pool.name, "summary": summary, "refits": model.number if model else 0, "history": history}
        changes.pools.append(row | {"model": model.to_json()} if model and unsaved.model else row)

        for rater in sorted(unsaved.raters | unsaved.counts):
            before = None if rater in unsaved.raters else judge.summaries.get(rater)
            judge.summaries[rater] = (
                before.model_copy(update=rater_counts(pool, rater)) if before else rater_summary(pool, rater)
            )
            summary, state = judge.summaries[rater].model_dump_json(), pool.raters[rater].model_dump_json()
            changes.raters.append(_row(pool, rater, summary=summary, state=state))
            if refit := unsaved.latest.get(rater):
                changes.raters[-1]["fit"] = rater_fit(pool, rater, refit.draws).model_dump_json()
            if before is None or before.responses != judge.summaries[rater].responses:
                conclusions.rescore_lists.update(_rescore_lists(pool, rater))
        for rater, fit_id, min_ess, points in unsaved.refits:
            trend = TREND.dump_json(points).decode()
            changes.rater_refits.append(_row(pool, rater, fit_id=fit_id, min_ess=min_ess, trend=trend))
    return changes


def _rescore_lists(pool: Pool, rater: int) -> Iterator[tuple[ConcernKey, list[dict[str, object]]]]:
    """A mere `watch` does not replace the list of a fault that is over."""
    state = pool.raters[rater]
    for case in state.acting if state.mended else state.cases:
        fitted = pool.roster.values.severity[rater], pool.roster.values.centrality[rater]
        listed = rescore_list(pool.reads_of(rater), case, fitted, pool.settings.scale.cut_score)
        yield key_of(case, pool.name, pool.ledger.raters.labels[rater]), [row | {"pool": pool.name} for row in listed]


def _row(pool: Pool, rater: int, **columns: object) -> dict[str, object]:
    return {"pool": pool.name, "rater_id": pool.ledger.raters.labels[rater], **columns}


def restore(judge: Judge, saved: fits.SavedPool) -> None:
    """Give a judge, whose pool has absorbed the stored ratings, what it knew before the restart."""
    pool = judge.pool
    pool.history = History.model_validate_json(saved.history)
    for rater_id, state in saved.raters.items():
        pool.raters[pool.ledger.raters.numbers[rater_id]] = RaterState.model_validate_json(state)
    if saved.model is not None:
        pool.install(PoolModel.from_json(saved.model))
    judge.reconfigure(pool.settings, judge.panel)
    judge.due = set(filter(judge.is_due, range(len(pool.raters))))
