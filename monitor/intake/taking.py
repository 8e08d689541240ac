"""Puts checked rows in the store, all or none."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime

from monitor._util.phrases import counted
from monitor.context import Context
from monitor.intake.alarms import report_kept_rows
from monitor.intake.checking import Checked
from monitor.storage import arrivals, following, incoming, ratings, rejected, versions
from monitor.storage.arrivals import streamed, temporary
from monitor.storage.store import Store
from monitor.storage.versions import Effect, Origins


@dataclass(frozen=True)
class Taken:
    effect: Effect = field(default_factory=Effect)
    accepted: int = 0
    rejected: int = 0
    warnings: list[str] = field(default_factory=list)


def take(store: Store, checked: Checked, now: datetime, overwrite: bool = False) -> Taken:
    """Add a file's rows. One that the store has seen before is passed over, unless it is to `overwrite`."""
    if checked.holds == "groups":
        return _take_groups(store, checked, now)
    name, warnings = checked.space.name, checked.warnings
    with store.transaction():
        batch = _begin(store, checked, now)
        with streamed(store, checked.view("ordered")) as rows:
            if versions.is_empty(store) and not rejected.count(store):
                effect, passed_over = versions.merge_versions(store, rows, batch), 0
            else:
                with temporary(store, "incoming", f"FROM {rows}"):
                    incoming.reconcile(store)
                    effect, passed_over = versions.merge_unseen(store, batch, overwrite)
                    if not checked.is_mended:
                        rejected.remove_mended(store, name)
        if checked.is_mended:
            mended = checked.space.all("FROM mended WHERE id NOT NULL EXCEPT SELECT id FROM rejected")
            rejected.remove(store, [number for (number,) in mended])
        _keep_rejected(store, checked, batch, None)
    if passed_over:
        warnings = [
            *warnings,
            f"{name}: {counted(passed_over, 'score')} had already been corrected, and the correction stands. To go "
            "back, give the row a later rated_at or, if it has none, send it with `ingest --overwrite`.",
        ]
    return Taken(effect, checked.accepted, checked.rejected, warnings)


def take_differences(
    context: Context, checked: Checked, feed: str, vanished: Origins, is_replaced: bool, now: datetime
) -> Taken:
    """Add the new rows of a table that is followed, and withdraw those that have vanished from it.

    A table that has lost most of its rows, or a new file that lacks the latest ones, has been emptied or restored
    from a backup. Those ratings were not deleted, so they are kept.
    """
    store, settings = context.store, context.settings.intake
    if not (checked.accepted or checked.rejected or len(vanished)):
        return Taken()
    with store.transaction(), ExitStack() as stack:
        batch = _begin(store, checked, now)
        rows, leaving = stack.enter_context(streamed(store, checked.view("ordered"))), None
        if len(vanished) or not versions.is_empty(store):
            stack.enter_context(temporary(store, "incoming", f"FROM {rows}"))
            incoming.reconcile(store)
            rows = "incoming"
        if len(vanished):
            loss = stack.enter_context(following.departures(store, feed, vanished))
            leaving = following.LEAVING
            if not settings.follow_deletions:
                following.keep_lost(store)
            elif loss.lost > settings.max_deleted_share * loss.followed or (is_replaced and loss.includes_latest):
                following.keep_lost(store)
                report_kept_rows(context, checked.space.name, loss.lost, now)
        effect = versions.merge_versions(store, rows, batch, feed, leaving)
        stack.close()
        _keep_rejected(store, checked, batch, feed)
    return Taken(effect, checked.accepted, checked.rejected, checked.warnings)


def _begin(store: Store, checked: Checked, now: datetime) -> int:
    if checked.holds == "expert" and checked.accepted:
        for name in ("pool", "domain"):
            if not checked.space.one(f"SELECT max({name}) FROM accepted") and ratings.always_has(store, name):
                raise checked.space.error(f"the ratings have a {name} column, so the expert's scores need one too.")
    return arrivals.begin(
        store, checked.space.name, now, checked.accepted, 0 if checked.is_mended else checked.rejected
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
