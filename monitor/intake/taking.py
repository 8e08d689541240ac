"""Puts checked rows in the store, all or none."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from monitor._util.phrases import counted
from monitor.context import Context
from monitor.delivery.alarms import clear_alarm
from monitor.intake.alarms import DELETED, report_deleted_rows, report_kept_rows
from monitor.intake.checking import Checked
from monitor.storage import arrivals, following, partial_versions, ratings, rejected, repeats, versions
from monitor.storage.arrivals import streamed, temporary
from monitor.storage.following import Loss
from monitor.storage.repeats import Merged
from monitor.storage.store import Store
from monitor.storage.versions import Effect, Origins

LOSS_SPAN = timedelta(days=1)
LONG_RUN = 100
"""Scores. In a small table a tenth of them is a long run, but never fewer than `SHORTEST_RUN`."""
SHORTEST_RUN = 10
LARGE_SHARE = 0.2
"""A loss of this much of a table, and of `LONG_RUN` scores or more, is never passed over in silence."""
STRAY_SHARE = 0.01
"""Earlier deletions that are less than this much of a purge were no part of it."""


@dataclass(frozen=True)
class Taken:
    effect: Effect = field(default_factory=Effect)
    accepted: int = 0
    rejected: int = 0
    warnings: list[str] = field(default_factory=list)
    passed_over: str = ""
    """The warning about scores that were not taken as corrections."""
    lost: int = 0
    """Scores whose rows have gone from a followed table, whether or not they were kept."""


@dataclass(frozen=True)
class Differences:
    """How a followed table differs from the last look at it, apart from its new rows."""

    feed: str
    vanished: Origins
    is_replaced: bool
    """Its file is another one, or an older copy."""
    is_new: bool
    """No rows have been taken from it under this name."""
    other_feeds: Collection[str]
    """Those that are known to be different tables."""


def take(store: Store, checked: Checked, now: datetime, overwrite: bool = False) -> Taken:
    """Add a file's rows. One that the store has seen before is passed over, unless it is to `overwrite`."""
    return take_with(repeats.merge_all if overwrite else repeats.merge_unseen, store, checked, now)


def take_with(merge: Callable[[Store, int], Merged], store: Store, checked: Checked, now: datetime) -> Taken:
    """Add a file's rows, and leave it to `merge` what becomes of those that have been seen before."""
    if checked.holds == "groups":
        return _take_groups(store, checked, now)
    name = checked.space.name
    with store.transaction():
        batch = _begin(store, checked, now)
        with streamed(store, checked.view("ordered")) as rows:
            if versions.is_empty(store) and not rejected.count(store):
                merged = Merged(versions.merge_versions(store, rows, batch))
            else:
                with temporary(store, "incoming", f"FROM {rows}"):
                    partial_versions.complete(store)
                    merged = merge(store, batch)
                    if not checked.is_resubmitted:
                        rejected.remove_corrected(store, name)
        if checked.is_resubmitted:
            resubmitted = checked.space.all("FROM resubmitted WHERE id NOT NULL EXCEPT SELECT id FROM rejected")
            rejected.remove(store, [number for (number,) in resubmitted])
        _keep_rejected(store, checked, batch, None)
    if not merged.passed_over:
        return Taken(merged.effect, checked.accepted, checked.rejected, checked.warnings)
    warning = (
        f"{name}: {counted(merged.passed_over, 'score')} had already been corrected or had a later time, and the "
        f"store's score stands (see `rater-monitor history {merged.example}`). If the file is right, give the row a "
        "later rated_at or, if it has none, send it with `ingest --overwrite`."
    )
    return Taken(merged.effect, checked.accepted, checked.rejected, [*checked.warnings, warning], warning)


def take_differences(context: Context, checked: Checked, differences: Differences, now: datetime) -> Taken:
    """Add the new rows of a table that is followed, and withdraw those that have vanished from it."""
    store, feed, vanished, lost = context.store, differences.feed, differences.vanished, 0
    if not (checked.accepted or checked.rejected or len(vanished)):
        return Taken()
    with store.transaction(), ExitStack() as stack:
        batch = _begin(store, checked, now)
        rows, leaving = stack.enter_context(streamed(store, checked.view("ordered"))), None
        if len(vanished) or not versions.is_empty(store):
            stack.enter_context(temporary(store, "incoming", f"FROM {rows}"))
            partial_versions.complete(store)
            rows = "incoming"
            if differences.is_new:
                vanished = following.adopt_renamed(store, feed, differences.other_feeds)
        if len(vanished):
            loss = stack.enter_context(following.departures(store, feed, vanished, now - LOSS_SPAN))
            leaving, lost = following.LEAVING, loss.lost
            if lost:
                _weigh_loss(context, checked.space.name, differences, loss, batch, now)
        effect = versions.merge_versions(store, rows, batch, feed, leaving)
        stack.close()
        _keep_rejected(store, checked, batch, feed)
    return Taken(effect, checked.accepted, checked.rejected, checked.warnings, lost=lost)


def _weigh_loss(context: Context, name: str, differences: Differences, loss: Loss, batch: int, now: datetime) -> None:
    """Keep the lost scores of a table that was purged or restored from a backup. Any others are about to go."""
    store, settings = context.store, context.settings.intake
    if not settings.follow_deletions:
        following.keep_lost(store)
        return
    if settings.max_deleted_share == 1:
        return
    following.note_lost(store, differences.feed, now)
    all_lost, all_scores = loss.lost + loss.lost_earlier, loss.followed + loss.lost_earlier
    long_run = 1 if differences.is_replaced else min(LONG_RUN, max(SHORTEST_RUN, loss.followed / 10))
    large = max(LONG_RUN, LARGE_SHARE * all_scores)
    if all_lost > settings.max_deleted_share * all_scores:
        following.keep_lost(store)
        if loss.withdrawn_earlier < STRAY_SHARE * all_lost:
            all_lost -= loss.withdrawn_earlier
        else:
            following.reinstate_lost(store, differences.feed, batch)
            clear_alarm(context, DELETED, now)
        report_kept_rows(context, name, all_lost, now)
    elif loss.latest_run >= long_run or loss.oldest_run >= large:
        following.keep_lost(store)
        report_kept_rows(context, name, loss.lost, now)
    elif (deleted := loss.lost + loss.withdrawn_earlier) >= large:
        report_deleted_rows(context, name, deleted, now)


def _begin(store: Store, checked: Checked, now: datetime) -> int:
    if checked.holds == "expert" and checked.accepted:
        for name in ("pool", "domain"):
            if not checked.space.one(f"SELECT max({name}) FROM accepted") and ratings.always_has(store, name):
                raise checked.space.error(f"the ratings have a {name} column, so the expert's scores need one too.")
    return arrivals.begin(
        store, checked.space.name, now, checked.accepted, 0 if checked.is_resubmitted else checked.rejected
    )


def _keep_rejected(store: Store, checked: Checked, batch: int, feed: str | None) -> None:
    if checked.rejected:
        with streamed(store, checked.view("rejected")) as rows:
            rejected.add(store, rows, batch, checked.space.name, feed)


def _take_groups(store: Store, checked: Checked, now: datetime) -> Taken:
    effect = Effect()
    listed = checked.view("listed_groups")
    with store.transaction(), streamed(store, listed) as rows, versions.regrouped(store, rows) as count:
        if count:
            effect = versions.merge_groups(store, arrivals.begin(store, checked.space.name, now, 0, 0))
    return Taken(effect, checked.accepted, 0, checked.warnings)
