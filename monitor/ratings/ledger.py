"""Gathers one pool's rows into reads, at a cost that follows the new rows and not the old ones."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor._util.arrays import Ints
from monitor.ratings.reads import Reads
from monitor.ratings.rows import Rows
from monitor.ratings.scales import Scale, choose_scales
from monitor.settings import Settings

Label = TypeVar("Label", bound=Hashable)


class Numbering(Generic[Label]):
    """Numbers labels in order of first sight."""

    def __init__(self) -> None:
        self.labels: list[Label] = []
        self.numbers: dict[Label, int] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def add(self, labels: Iterable[Label]) -> Ints:
        labels = list(labels)
        for label in dict.fromkeys(labels):
            if label not in self.numbers:
                self.numbers[label] = len(self.labels)
                self.labels.append(label)
        return np.fromiter(map(self.numbers.__getitem__, labels), np.int64, len(labels))


def grown(array: NDArray[Any], length: int, fill: object) -> NDArray[Any]:
    """Return `array` with room for `length` entries, doubling it when it is too short."""
    if length <= len(array):
        return array
    larger = np.full((max(length, 2 * len(array)), *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger


class Ledger:
    """Every read in one pool. The arrays have spare room at the end; `len` gives the number of reads."""

    def __init__(self, pool: str) -> None:
        self.pool = pool
        self.responses = Numbering[str]()
        self.raters = Numbering[str]()
        self.domains = Numbering[str]()
        self.groups = Numbering[str]()
        self._reads = Numbering[tuple[int, int, str]]()
        self.response = np.zeros(0, np.int64)
        self.rater = np.zeros(0, np.int64)
        self.group = np.zeros(0, np.int64)
        self.arrival = np.zeros(0, np.int64)
        self.rated_at = np.zeros(0, "datetime64[us]")
        self.is_criterion = np.zeros(0, bool)
        self.scores = np.zeros((0, 0))
        self.is_scored = np.zeros(0, bool)
        """Whether a read has any score."""
        self.teams: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._reads)

    def absorb(self, rows: Rows, known_arrival: int = -1) -> tuple[Ints, Ints]:
        """Take in rows. Return the reads that they touch, and those that they correct.

        Rows up to `known_arrival` count as corrections even if the score that they replace was never taken in here.
        """
        response, rater = self.responses.add(rows.response_id), self.raters.add(rows.rater_id)
        domain = self.domains.add(rows.domain)
        read = self._reads.add(zip(response.tolist(), rater.tolist(), rows.read_id, strict=True))
        self._make_room()

        score = np.where(rows.is_independent, rows.score, np.nan)
        previous = self.scores[read, domain]
        corrected = read[(~np.isnan(previous) & (previous != score)) | (rows.arrival <= known_arrival)]
        self.scores[read, domain] = score
        self.is_scored[read] = ~np.isnan(self.scores[read]).all(axis=1)
        self.response[read], self.rater[read], self.is_criterion[read] = response, rater, rows.is_criterion
        self.rated_at[read] = rows.rated_at
        np.minimum.at(self.arrival, read, rows.arrival)

        grouped, named = rows.group != "", self.group[read]
        self.group[read[~np.isnan(previous)]] = -1  # a row that replaces another can take its group away
        self.group[read[grouped]] = self.groups.add(rows.group[grouped])
        regrouped = read[(named >= 0) & (named != self.group[read])]
        teamed = rows.team != ""
        self.teams.update(zip(rows.rater_id[teamed], rows.team[teamed], strict=True))
        return np.unique(read), np.union1d(corrected, regrouped)

    def _make_room(self) -> None:
        size = len(self)
        self.response, self.rater = grown(self.response, size, 0), grown(self.rater, size, 0)
        self.group, self.arrival = grown(self.group, size, -1), grown(self.arrival, size, np.iinfo(np.int64).max)
        self.rated_at, self.is_criterion = grown(self.rated_at, size, "NaT"), grown(self.is_criterion, size, False)
        if new_domains := len(self.domains) - self.scores.shape[1]:
            self.scores = np.pad(self.scores, ((0, 0), (0, new_domains)), constant_values=np.nan)
        self.scores, self.is_scored = grown(self.scores, size, np.nan), grown(self.is_scored, size, False)

    def group_order(self, reference: str | None) -> tuple[str, ...]:
        """Return the groups in sort order, with the reference first."""
        return tuple(sorted(self.groups.labels, key=lambda group: (group != reference, group)))

    def categories(self, reads: Ints | slice, scales: tuple[Scale, ...]) -> Ints:
        """Return the reads' categories in the domains that `scales` covers."""
        columns = [scale.categories(column) for scale, column in zip(scales, self.scores[reads].T, strict=False)]
        return np.stack(columns, axis=1)

    def snapshot(self, settings: Settings) -> Reads:
        """Return a copy of every read, on the configured scales or those that the scores so far imply."""
        everything = slice(len(self))
        domains, groups = tuple(self.domains.labels), self.group_order(settings.groups.reference)
        scales = choose_scales(self.scores[everything], self.pool, domains, settings.scale)
        renumber = np.array([*map(groups.index, self.groups.labels), -1])
        response, group = self.response[everything].copy(), renumber[self.group[everything]]
        response_group = agreed_group(response, group, len(self.responses))
        scores, category = self.scores[everything], self.categories(everything, scales)
        return Reads(
            pool=self.pool,
            response=response,
            rater=self.rater[everything].copy(),
            category=category,
            is_criterion=self.is_criterion[everything].copy(),
            response_group=response_group,
            response_ids=tuple(self.responses.labels),
            rater_ids=tuple(self.raters.labels),
            domains=domains,
            groups=groups,
            scales=scales,
            strays=scores[~np.isnan(scores) & (category < 0)],
            in_two_groups=np.unique(response[(group >= 0) & (response_group[response] < 0)]),
        )


def agreed_group(response: Ints, group: Ints, responses: int) -> Ints:
    """Return each response's group: the one that its reads name, or -1 if they name none or several."""
    highest = np.full(responses, -1)
    np.maximum.at(highest, response, group)
    highest[response[(group >= 0) & (group != highest[response])]] = -1
    return highest


def by_pool(rows: Rows) -> Iterator[tuple[str, Rows]]:
    """Yield each pool's rows, in their order."""
    pools = Numbering[str]()
    number = pools.add(rows.pool)
    for index, pool in enumerate(pools.labels):
        yield pool, rows if len(pools) == 1 else rows[number == index]


def gather_reads(rows: Rows, settings: Settings) -> list[Reads]:
    """Return each pool's reads."""
    pools = []
    for pool, its_rows in by_pool(rows):
        ledger = Ledger(pool)
        ledger.absorb(its_rows)
        pools.append(ledger.snapshot(settings))
    return pools
