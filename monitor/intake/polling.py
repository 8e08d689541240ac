"""Brings the store up to date with the source, and with the files of groups and expert scores."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from types import MappingProxyType

import structlog

from monitor._util.phrases import counted
from monitor.context import Context
from monitor.errors import IntakeError, MonitorError, StoreError
from monitor.intake.alarms import report_refusals, review_alarms
from monitor.intake.checking import check
from monitor.intake.database import FileState, Lineage, lineage_of, state_of, with_retries
from monitor.intake.snapshots import Snapshot
from monitor.intake.taking import Taken, take, take_differences
from monitor.intake.workspace import UnreachableError
from monitor.records.batches import Batch, DatabaseTable, Source, SourceLockedError
from monitor.storage import arrivals, following
from monitor.storage.versions import Origins

FILES = "followed files"
"""The bookmarks under this name are the lineages of the files that are followed."""
COARSEST_CLOCK_NS = 2_100_000_000
"""A file that changed this recently may change again without its time showing it."""

log = structlog.get_logger()


@dataclass(frozen=True)
class PollResult:
    taken: int = 0
    """Ratings that were added, changed or deleted."""
    rejected: int = 0
    problem: str | None = None
    """Why the source could not be read this time."""
    locked: bool = False
    """The problem is that the platform has its file open, which is normal for a moment."""


@dataclass
class _Pass:
    taken: list[Taken] = field(default_factory=list)
    problems: list[Exception] = field(default_factory=list)
    refusals: dict[tuple[str, str | None], str] = field(default_factory=dict)
    held_up: set[str] = field(default_factory=set)
    """Names with a batch that failed. Their later batches wait, so that no bookmark moves past it."""


class Poller:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._kind = context.settings.source.kind if context.settings.source else ""
        self._source: Source | None = None
        self._origins: dict[str, Origins] = {}
        self._states: dict[str, FileState] = {}
        self._refusals: dict[tuple[str, str | None], str] = {}

    def poll(self, now: datetime) -> PollResult:
        """Take in what is new. Only a failure of the store is raised."""
        this = _Pass()
        try:
            for batch in self._from_source(arrivals.bookmarks(self._context.store, self._kind)):
                self._try(batch, f"source {batch.holds}", this, now)
        except StoreError:
            raise
        except Exception as error:  # a plugin may raise anything
            this.problems.append(error)
        for batch in self._side_files():
            self._try(batch, f"{batch.holds} file", this, now)

        self._refusals = this.refusals
        report_refusals(self._context, this.refusals.values(), now)
        review_alarms(self._context, now)
        return PollResult(
            taken=sum(sum(taken.effect) for taken in this.taken),
            rejected=sum(taken.rejected for taken in this.taken),
            problem=" ".join(dict.fromkeys(map(_describe, this.problems))) or None,
            locked=bool(this.problems) and all(isinstance(error, SourceLockedError) for error in this.problems),
        )

    def check(self) -> str:
        """Read the source without taking anything, and say what is there. A drop folder's first file stands for all."""
        found = {}
        try:
            for batch in (*self._first_batches(), *self._side_files()):
                self._refuse_own_store(batch)
                with check(batch.name, batch.rows, self._context.settings, batch.holds) as checked:
                    noun = "group" if batch.holds == "groups" else "score"
                    found[batch.name] = f"{counted(checked.accepted, noun)}, {checked.rejected:,} rejected"
        except MonitorError:
            raise
        except Exception as error:
            raise IntakeError(_describe(error)) from error
        return "; ".join(f"{name}: {counts}" for name, counts in found.items()) or (
            "Nothing is waiting." if self._kind else ""
        )

    def _first_batches(self) -> Iterator[Batch]:
        for batch in self._from_source({}):
            yield batch
            if not batch.is_whole:
                return

    def _from_source(self, bookmarks: dict[str, str]) -> Iterator[Batch]:
        if choice := self._context.settings.source:
            if self._source is None:
                self._source = self._context.plugins.of("source")[choice.kind].implementation(choice.settings)
            yield from self._source.poll(MappingProxyType(bookmarks))

    def _side_files(self) -> Iterator[Batch]:
        if path := self._context.settings.expert.file:
            yield Batch(str(path), path, "expert", is_whole=True)
        if path := self._context.settings.groups.file:
            yield Batch(str(path), path, "groups", is_whole=True)

    def _try(self, batch: Batch, feed: str, this: _Pass, now: datetime) -> None:
        identity = batch.name, batch.bookmark
        if batch.name in this.held_up:
            return
        try:
            if batch.bookmark and identity in self._refusals:
                raise IntakeError(self._refusals[identity])
            self._refuse_own_store(batch)
            taken = with_retries(lambda: self._follow(batch, feed, now) if batch.is_whole else self._add(batch, now))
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

    def _add(self, batch: Batch, now: datetime) -> Taken:
        store = self._context.store
        with check(batch.name, batch.rows, self._context.settings, batch.holds) as checked, store.transaction():
            taken = take(store, checked, now) if checked.accepted or checked.rejected else Taken()
            if batch.bookmark is not None:
                arrivals.save_bookmark(store, self._kind, batch.name, batch.bookmark)
        return taken

    def _follow(self, batch: Batch, feed: str, now: datetime) -> Taken:
        path, started = _file_of(batch), time.time_ns()
        try:
            state = state_of(path) if path else None
            lineage = lineage_of(path) if path else Lineage()
        except OSError as error:
            raise UnreachableError(f"{path} cannot be read: {error.strerror}.") from None
        if state and state == self._states.get(feed):
            return Taken()
        taken = self._add(batch, now) if batch.holds == "groups" else self._compare(batch, feed, lineage, now)
        if state and started - state.changed_ns > COARSEST_CLOCK_NS:
            self._states[feed] = state
        return taken

    def _compare(self, batch: Batch, feed: str, lineage: Lineage, now: datetime) -> Taken:
        context, store = self._context, self._context.store
        if feed not in self._origins:
            self._origins[feed] = following.known_origins(store, feed)
        snapshot = Snapshot(self._origins[feed], context.settings)
        earlier, path = Lineage(*json.loads(arrivals.bookmarks(store, FILES).get(feed, "[]"))), _file_of(batch)
        with check(batch.name, batch.rows, context.settings, batch.holds, snapshot.narrow) as checked:
            is_replaced = path is not None and not lineage_of(path).continues(earlier)
            del self._origins[feed]  # if the write fails, only the store knows what it holds
            with store.transaction():
                taken = take_differences(context, checked, feed, snapshot.vanished, is_replaced, now)
                if lineage != earlier:
                    arrivals.save_bookmark(store, FILES, feed, json.dumps(lineage))
                if batch.bookmark is not None:
                    arrivals.save_bookmark(store, self._kind, batch.name, batch.bookmark)
        self._origins[feed] = snapshot.origins
        return taken

    def _refuse_own_store(self, batch: Batch) -> None:
        """Merely opening the store's file a second time would drop its lock."""
        if (path := _file_of(batch)) and path.resolve() == self._context.settings.store.path.resolve():
            raise IntakeError(f"{path} is the monitor's own store, and cannot be a source of ratings.")


def _file_of(batch: Batch) -> Path | None:
    rows = batch.rows.path if isinstance(batch.rows, DatabaseTable) else batch.rows
    return rows if isinstance(rows, Path) else None


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, MonitorError) else f"The source failed: {type(error).__name__}: {error}"
