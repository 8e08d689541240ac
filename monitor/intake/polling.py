"""Brings the store up to date with the source, and with the files of groups and expert scores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from types import MappingProxyType

import structlog

from monitor._util.phrases import counted
from monitor.context import Context
from monitor.errors import IntakeError, MonitorError, StoreError
from monitor.intake.alarms import report_changed_columns, report_passed_over, report_refusals, review_alarms
from monitor.intake.column_changes import ColumnChangeError
from monitor.intake.database import with_retries
from monitor.intake.following import FollowedTable, file_of
from monitor.intake.remote import check_batch
from monitor.intake.snapshots import reading_digest
from monitor.intake.taking import Taken, take_with
from monitor.intake.workspace import MissingColumnError, UnreachableError
from monitor.records.batches import Batch, Source, SourceLockedError
from monitor.storage import arrivals, repeats
from monitor.storage.arrivals import Bookmark

log = structlog.get_logger()


@dataclass(frozen=True)
class PollResult:
    taken: int = 0
    """Ratings that were added, changed or deleted."""
    rejected: int = 0
    problem: str | None = None
    """Why the source could not be read this time."""
    locked: bool = False
    """The problem is that the platform is busy with its data, which is normal for a moment."""


@dataclass
class _Poll:
    now: datetime
    bookmarks: dict[str, Bookmark]
    taken: list[Taken] = field(default_factory=list)
    problems: list[Exception] = field(default_factory=list)
    refusals: dict[tuple[str, str | None], str] = field(default_factory=dict)
    held_up: set[str] = field(default_factory=set)
    """Names with a batch that failed. Their later batches wait, so that no bookmark moves past it."""
    tables: dict[str, FollowedTable] = field(default_factory=dict)


class Poller:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._kind = context.settings.source.kind if context.settings.source else ""
        self._reading = reading_digest(context.settings)
        self._source: Source | None = None
        self._tables: dict[str, FollowedTable] = {}
        self._refusals: dict[tuple[str, str | None], str] = {}

    def poll(self, now: datetime) -> PollResult:
        """Take in what is new. Only a failure of the store is raised."""
        this = _Poll(now, arrivals.bookmarks(self._context.store, self._kind))
        try:
            valid = {name: mark.text for name, mark in this.bookmarks.items() if not self._is_outdated(mark)}
            for batch in self._from_source(valid):
                self._try(batch, this)
        except StoreError:
            raise
        except Exception as error:  # a plugin may raise anything
            this.problems.append(error)
        for batch in self._side_files():
            self._try(batch, this)

        self._refusals, self._tables = this.refusals, this.tables
        report_refusals(self._context, this.refusals.values(), now)
        changed_columns = [
            str(error) for error in this.problems if isinstance(error, ColumnChangeError | MissingColumnError)
        ]
        if changed_columns or not this.problems:
            report_changed_columns(self._context, changed_columns, now)
        review_alarms(self._context, now)
        return PollResult(
            taken=sum(sum(taken.effect) for taken in this.taken),
            rejected=sum(taken.rejected for taken in this.taken),
            problem=" ".join(dict.fromkeys(map(_describe, this.problems))) or None,
            locked=bool(this.problems) and all(isinstance(error, SourceLockedError) for error in this.problems),
        )

    def check(self) -> str:
        """Read the source without taking anything, and say what is there. A drop folder's first file stands for all."""
        try:
            found = [with_retries(partial(self._count, batch)) for batch in self._batches_to_check()]
        except MonitorError:
            raise
        except Exception as error:
            raise IntakeError(_describe(error)) from error
        return "; ".join(found) or ("Nothing is waiting." if self._kind else "")

    def _count(self, batch: Batch) -> str:
        self._refuse_own_store(batch)
        with check_batch(batch, self._context.settings, store=None) as checked:
            noun = "group" if batch.holds == "groups" else "score"
            return f"{batch.name}: {counted(checked.accepted, noun)}, {checked.rejected:,} rejected"

    def _batches_to_check(self) -> Iterator[Batch]:
        for batch in self._from_source({}):
            yield batch
            if not batch.is_whole:
                break
        yield from self._side_files()

    def _from_source(self, bookmarks: Mapping[str, str]) -> Iterator[Batch]:
        if choice := self._context.settings.source:
            if self._source is None:
                self._source = self._context.plugins.of("source")[choice.kind].implementation(choice.settings)
            yield from self._source.poll(MappingProxyType(bookmarks))

    def _side_files(self) -> Iterator[Batch]:
        if path := self._context.settings.expert.file:
            yield Batch(str(path), path, "expert", is_whole=True)
        if path := self._context.settings.groups.file:
            yield Batch(str(path), path, "groups", is_whole=True)

    def _try(self, batch: Batch, this: _Poll) -> None:
        identity = batch.name, batch.bookmark
        if batch.name in this.held_up:
            return
        try:
            if batch.bookmark and identity in self._refusals:
                raise IntakeError(self._refusals[identity])
            self._refuse_own_store(batch)
            taken = self._follow(batch, this) if batch.is_whole else with_retries(lambda: self._add(batch, this))
        except IntakeError as error:
            this.held_up.add(batch.name)
            if batch.is_whole or isinstance(error, UnreachableError | SourceLockedError):
                this.problems.append(error)
            else:
                this.refusals[identity] = str(error)
            return
        this.taken.append(taken)
        if any(taken.effect) or taken.rejected:
            log.info("took ratings", source=batch.name, **taken.effect._asdict(), rejected=taken.rejected)
            for warning in taken.warnings:
                log.warning(warning)

    def _follow(self, batch: Batch, this: _Poll) -> Taken:
        feed, others = f"{batch.holds} {batch.name}", list(this.tables)
        if feed in others:
            raise IntakeError(f"The source gave two whole batches called {batch.name!r}. Each needs a name of its own.")
        if feed not in self._tables:  # it may turn out to be one of them under a new name
            self._tables.clear()
        table = this.tables[feed] = self._tables.get(feed) or FollowedTable(self._context, feed)
        save_bookmark = partial(self._save_bookmark, batch, this, first_batch=0)
        return with_retries(lambda: table.update(batch, others, save_bookmark, this.now))

    def _add(self, batch: Batch, this: _Poll) -> Taken:
        store, mark = self._context.store, this.bookmarks.get(batch.name)
        with check_batch(batch, self._context.settings, store) as checked, store.transaction():
            is_same = mark is not None and mark.text == batch.bookmark
            first_batch = mark.first_batch if mark and is_same else arrivals.latest(store) + 1
            if mark and self._is_outdated(mark):
                # If the new settings reject most of the file, they are more likely wrong than the old ones.
                since = first_batch if checked.accepted > checked.rejected else None
                merge = partial(repeats.merge_again, name=batch.name, first_batch=since)
            else:
                merge = partial(repeats.merge_latest, name=batch.name, is_late=batch.is_late)
            taken = take_with(merge, store, checked, this.now) if checked.accepted or checked.rejected else Taken()
            if taken.passed_over:
                report_passed_over(self._context, taken.passed_over, this.now)
            self._save_bookmark(batch, this, first_batch)
        return taken

    def _save_bookmark(self, batch: Batch, this: _Poll, first_batch: int) -> None:
        if batch.bookmark is not None:
            reading = self._reading if isinstance(batch.rows, Path) else None
            this.bookmarks[batch.name] = mark = Bookmark(batch.bookmark, first_batch, reading)
            arrivals.save_bookmark(self._context.store, self._kind, batch.name, mark)

    def _is_outdated(self, mark: Bookmark) -> bool:
        """A file that was read under other settings loses its bookmark, so that the source offers it again."""
        return mark.reading not in (None, self._reading)

    def _refuse_own_store(self, batch: Batch) -> None:
        """Merely opening the store's file a second time would drop its lock."""
        if (path := file_of(batch)) and path.resolve() == self._context.settings.store.path.resolve():
            raise IntakeError(f"{path} is the monitor's own store, and cannot be a source of ratings.")


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, MonitorError) else f"The source failed: {type(error).__name__}: {error}"
