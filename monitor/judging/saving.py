"""Carries judges to the store and back."""

from collections.abc import Iterable
from functools import partial

from monitor.judging.judge import Judge, Unsaved
from monitor.judging.rescore import rescore_list
from monitor.judging.summaries import pool_summary, rater_fit, rater_summary
from monitor.storage import fits
from monitor.storage.results import RESCORE_LIST
from monitor.storage.store import Store
from monitor.tracking.pool_fit import PoolModel
from monitor.tracking.state import History, RaterState


def prepare_writes(store: Store, judges: Iterable[Judge]) -> list["partial[None]"]:
    """Return the writes that save what has changed. The work is done here, so that the transaction is short."""
    pools, raters, refits, lists = [], [], [], []
    for judge in judges:
        pool, unsaved, judge.unsaved = judge.pool, judge.unsaved, Unsaved()
        if unsaved == Unsaved():
            continue
        name, ids, model = pool.name, pool.ledger.raters.labels, pool.model
        changed_model = model.to_json() if model and unsaved.model else None
        summary, history = pool_summary(pool).model_dump_json(), pool.history.model_dump_json()
        pools.append((name, summary, model.number if model else 0, changed_model, history))
        for rater in sorted(unsaved.raters):
            refit = unsaved.latest.get(rater)
            fit = rater_fit(pool, rater, refit.draws).model_dump_json() if refit else None
            state = pool.raters[rater].model_dump_json()
            raters.append((name, ids[rater], rater_summary(pool, rater).model_dump_json(), fit, state))
        refits += [(name, ids[r], fit_id, ess, trend.model_dump_json()) for r, fit_id, ess, trend in unsaved.refits]
        for (rater, detector), (reads, finding) in unsaved.findings.items():
            fitted = pool.roster.values.severity[rater], pool.roster.values.centrality[rater]
            responses = rescore_list(reads, finding, fitted, pool.settings.scale.cut_score)
            lists.append((name, ids[rater], detector, RESCORE_LIST.dump_json(responses).decode()))
    if not pools:
        return []
    return [
        partial(fits.save_pools, store, pools),
        partial(fits.save_raters, store, raters),
        partial(fits.add_refits, store, refits),
        partial(fits.save_rescore_lists, store, lists),
    ]


def restore(judge: Judge, saved: fits.SavedPool) -> None:
    """Give a judge, whose pool has absorbed the stored ratings, what it knew before the restart."""
    pool = judge.pool
    pool.history = History.model_validate_json(saved.history)
    for rater_id, state in saved.raters.items():
        pool.raters[pool.ledger.raters.numbers[rater_id]] = RaterState.model_validate_json(state)
    if saved.model is not None:
        pool.install(PoolModel.from_json(saved.model))
    pool.reconsider(pool.settings)
    judge.due = set(filter(judge.is_due, range(len(pool.raters))))
