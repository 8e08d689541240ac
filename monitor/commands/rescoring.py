"""The window's rescoring queue. It is worked out when it is asked for, from the service's memory or the store."""

from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints, Texts
from monitor._util.phrases import counted, listed
from monitor.commands import operation
from monitor.context import Context
from monitor.cycle import stored_programme
from monitor.delivery.wording import pool_name
from monitor.detection.misclassification.decisions import Decisions, decide, decision_numbers, with_resolutions
from monitor.detection.misclassification.responses import ScoredResponses
from monitor.detection.programme import MonitoredPool
from monitor.detection.residuals.fitting import ERROR_PRIOR_READS
from monitor.errors import MonitorError
from monitor.settings import Settings
from monitor.storage import arrivals, fits, ratings
from monitor.storage.rereads import requested_reads

COLUMNS = ("response_id", "pool", "chance", "score", "result", "candidate_id", "total", "not_by")
USUAL_SHARE = 0.02
"""Of the queue, which the summary is about unless a number is given."""
DECIMALS = 4


@operation
def rescoring_queue(context: Context, first: int | None = None, most_rows: int | None = None) -> dict[str, Any]:
    """Give the unresolved responses as `rows`, those whose result is likeliest to be wrong first.

    `summary` says what rescoring the `first` so many should correct, and what the rescores so far did correct.
    `groups` has the same figures for each group of writers, of whom nothing else in the result says anything.
    """
    check_cut_scores(settings := context.settings)
    responses, notes = _scored_responses(context)
    if responses is None:
        return {"responses": 0, "columns": COLUMNS, "rows": [], "summary": None, "groups": [], "notes": notes}
    number = decision_numbers(responses, settings.rescoring)
    now, before = (decide(each, number, settings.rescoring) for each in (with_resolutions(responses), responses))
    waiting = np.flatnonzero((number >= 0) & ~responses.is_resolved)
    order = waiting[np.lexsort((number[waiting], -now.chance[number[waiting]]))]
    place = np.full(len(responses), -1)
    place[order] = np.arange(len(order))
    first = ceil(USUAL_SHARE * len(order)) if first is None else first
    figures = _Figures(number, now, before, responses.is_resolved, (place >= 0) & (place < first))
    summary = figures.of(number >= 0)
    return {
        "responses": len(order),
        "columns": COLUMNS,
        "rows": _rows(responses, order[:most_rows], number, now, settings.rescoring.total_cut_score is not None),
        "summary": summary | {"message": _message(summary)} if summary["results"] else None,
        "groups": [
            {"attribute": attribute, "group": group} | figures.of((number >= 0) & (groups == group))
            for attribute, groups in sorted(responses.groups.items())
            for group in sorted(set(groups[number >= 0]) - {""})
        ],
        "notes": notes + _left_out(responses.pool[number < 0], settings),
    }


def chances_of_wrong_results(context: Context, rater_id: str | None) -> dict[tuple[str, str], float]:
    """Return the queue's chance, by pool and id, for each response whose result a rater's score has a part in."""
    rule = context.settings.rescoring
    if (responses := _scored_responses(context, rater_id if rule.total_cut_score is None else None)[0]) is None:
        return {}
    number = decision_numbers(responses, rule)
    theirs = (number >= 0) & [rater_id in readers for readers in responses.counted_readers]
    chance = decide(with_resolutions(responses), number, rule).chance[number[theirs]].round(DECIMALS)
    return dict(
        zip(zip(responses.pool[theirs], responses.response_id[theirs], strict=True), chance.tolist(), strict=True)
    )


def check_cut_scores(settings: Settings) -> None:
    if not settings.has_cut_score:
        raise MonitorError(
            "The rescoring queue needs the lowest passing score. Give `cut_score` under [scale] in the settings, "
            "or `total_cut_score` under [rescoring]."
        )


@dataclass(frozen=True)
class _Figures:
    number: Ints
    now: Decisions
    before: Decisions
    """As they would be without the resolutions."""
    is_resolved: Bools
    is_chosen: Bools

    def of(self, which: Bools) -> dict[str, Any]:
        """A total counts as chosen, or as rescored, only when all its responses are."""
        now, before, number, waiting = self.now, self.before, self.number, which & ~self.is_resolved
        results, is_open, is_left = np.zeros((3, len(now.chance)), bool)
        results[number[which]] = is_open[number[waiting]] = is_left[number[waiting & ~self.is_chosen]] = True
        chosen, rescored, changed = is_open & ~is_left, results & ~is_open, results & (now.passes != before.passes)

        def expected(chance: Floats) -> float:
            return round(float(chance.sum()), 1)

        return {
            "results": int(results.sum()),
            "expected_wrong": expected(now.chance[is_open]),
            "rereads": int((which & self.is_chosen).sum()),
            "expected_corrected": expected(now.chance[chosen]),
            "expected_wrong_fails": expected(now.chance[chosen & ~now.passes]),
            "rescored": int(rescored.sum()),
            "expected_of_rescored": expected(before.chance[rescored]),
            "corrected": int((changed & rescored).sum()),
            "corrected_fails": int((changed & rescored & now.passes).sum()),
        }


def _scored_responses(context: Context, rater_id: str | None = None) -> tuple[ScoredResponses | None, list[str]]:
    """Return the responses of the pools whose scores can be modelled, or of one rater's, and notes on what is missing.

    The service's passes go on between one pool and the next.
    """
    store, memory, parts, notes = context.store, context.in_memory, [], []
    with memory.lock:
        if reviewer := memory.reviewer:
            reviewer.allow_for_unseen()
    pools: dict[str, MonitoredPool] = dict((reviewer.programme if reviewer else stored_programme(context)).pools)
    resolutions, requested = ratings.resolutions(store), requested_reads(store)
    for name, pool in pools.items():
        if rater_id is not None and rater_id not in pool.pool.ledger.raters.numbers:
            continue
        if not pool.scores.is_modelled:
            notes.append(f"{pool_name(name)} is left out: {pool.problem or 'there are too few scores'}.")
            continue
        stored = resolutions[resolutions.pool == name], ratings.candidates(store, name), requested
        with memory.lock:
            parts.append(ScoredResponses.of(pool.scores, *stored, context.settings))
        if pool.pool.compared < ERROR_PRIOR_READS:
            notes.append(
                f"{pool_name(name)} has too few second reads to measure raters' error, so its chances are rough."
            )
    if context.vitals is None and store.path and arrivals.latest(store) > fits.position(store).change:
        notes.append("Some ratings have not been monitored, so a fault in them is not allowed for. Use `run --once`.")
    return ScoredResponses.joined(parts) if any(parts) else None, notes


def _rows(
    responses: ScoredResponses, order: Ints, number: Ints, now: Decisions, on_totals: bool
) -> list[dict[str, Any]]:
    result = number[order]
    columns = (
        responses.response_id[order].tolist(),
        [pool or None for pool in responses.pool[order]],
        now.chance[result].round(DECIMALS).tolist(),
        responses.score[order].round(3).tolist(),
        np.where(now.passes[result], "pass", "fail").tolist(),
        [candidate or None for candidate in responses.candidate_id[order]],
        now.score[result].round(3).tolist() if on_totals else [None] * len(order),
        list(map(list, responses.readers[order])),
    )
    return [dict(zip(COLUMNS, row, strict=True)) for row in zip(*columns, strict=True)]


def _message(figures: dict[str, Any]) -> str:
    text = (
        "Of {results:,} results, about {expected_wrong:,.0f} are not what a flawless rater would give. Rescoring the "
        "first {rereads:,} in the queue should correct about {expected_corrected:,.0f}, "
        "{expected_wrong_fails:,.0f} of them wrong fails."
    )
    if figures["rescored"]:
        text += (
            " Rescoring has changed {corrected:,} of {rescored:,} results so far, {corrected_fails:,} of them from "
            "fail to pass. About {expected_of_rescored:,.0f} were expected to be wrong."
        )
    return text.format(**figures)


def _left_out(pools: Texts, settings: Settings) -> list[str]:
    """Say why some responses, of these pools, have no result."""
    if settings.rescoring.total_cut_score is None:
        why = f"there is no cut score within the scale of {listed(pool or 'the scores' for pool in sorted(set(pools)))}"
    else:
        whole = counted(settings.rescoring.responses_per_candidate or 0, "scored response")
        why = f"there is no candidate_id, or the candidate does not have exactly {whole}"
    return [f"The queue leaves out {counted(len(pools), 'response')}, because {why}."] if len(pools) else []
