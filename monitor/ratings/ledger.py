"""Gathers one pool's rows into reads, at a cost that follows the new rows and not the old ones."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, filterfalse
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor._util.arrays import Bools, Floats, Ints, distinct
from monitor.ratings.reads import Reads
from monitor.ratings.rows import Rows, attribute_order
from monitor.ratings.scales import Scale, choose_scales
from monitor.ratings.timeline import ordering_times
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
        labels = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
        seen = dict.fromkeys(labels)
        new = list(filterfalse(self.numbers.__contains__, seen))
        self.numbers.update(zip(new, count(len(self.labels)), strict=False))
        self.labels += new
        if len(seen) == 1:
            return np.full(len(labels), self.numbers[labels[0]])
        return np.fromiter(map(self.numbers.__getitem__, labels), np.int64, len(labels))


class PairNumbering:
    """Numbers pairs of small integers in order of first sight, in a tenth of the memory that a dictionary takes."""

    def __init__(self) -> None:
        self._sorted, self._numbers = np.zeros((2, 0), np.int64)

    def __len__(self) -> int:
        return len(self._sorted)

    def add(self, left: Ints, right: Ints) -> Ints:
        pairs, first, which = np.unique(left << 32 | right, return_index=True, return_inverse=True)
        place = self._sorted.searchsorted(pairs)
        is_new = place == self._sorted.searchsorted(pairs, "right")
        numbers = np.empty_like(pairs)
        numbers[~is_new] = self._numbers[place[~is_new]]
        numbers[is_new] = len(self) + first[is_new].argsort().argsort()
        if is_new.any():
            self._sorted = np.insert(self._sorted, place[is_new], pairs[is_new])
            self._numbers = np.insert(self._numbers, place[is_new], numbers[is_new])
        return numbers[which]


def grown(array: NDArray[Any], length: int, fill: object) -> NDArray[Any]:
    """Return `array` with room for `length` entries, making it half as long again when it is too short."""
    if length <= len(array):
        return array
    larger = np.full((max(length, len(array) * 3 // 2), *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger


@dataclass
class Attribute:
    """A division of writers into groups."""

    groups: Numbering[str] = field(default_factory=Numbering)
    group: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """The group that each read names, or -1."""


class Ledger:
    """Every read in one pool. The arrays have spare room at the end; `len` gives the number of reads."""

    def __init__(self, pool: str) -> None:
        self.pool = pool
        self.responses = Numbering[str]()
        self.raters = Numbering[str]()
        self.domains = Numbering[str]()
        self.teams = Numbering[str]()
        self._read_ids, self._readings, self._reads = Numbering[str](), PairNumbering(), PairNumbering()
        self.response = np.zeros(0, np.int64)
        self.rater = np.zeros(0, np.int64)
        self.arrival = np.zeros(0, np.int64)
        self.batch = np.zeros(0, np.int64)
        self.rated_at = np.zeros(0, "datetime64[us]")
        self.time = np.zeros(0, np.int64)
        """What reads are put in order by: `rated_at` in microseconds, or else the latest time then known."""
        self.seconds = np.zeros(0)
        self.team = np.zeros(0, np.int64)
        self.is_criterion = np.zeros(0, bool)
        self.is_automated = np.zeros(0, bool)
        self.is_check = np.zeros(0, bool)
        self.is_second = np.zeros(0, bool)
        self.scores = np.zeros((0, 0))
        self.codes = np.zeros((0, 0), bool)
        """Reads × domains: whether a condition code stands in place of the score."""
        self.is_scored = np.zeros(0, bool)
        """Whether a read has any score."""
        self.resolved: set[int] = set()
        """The responses that have had a resolution read."""
        self.attributes: dict[str, Attribute] = {}
        self.predictors: dict[str, Floats] = {}
        """One entry for each response."""

    def __len__(self) -> int:
        return len(self._reads)

    def absorb(self, rows: Rows, times: Ints | None = None, known_arrival: int = -1) -> tuple[Ints, Ints]:
        """Take in rows. Return the reads that they touch, and those that they correct.

        `times` are their `ordering_times`. Rows up to `known_arrival` count as corrections even if the score that they
        replace was never taken in here.
        """
        response, rater = self.responses.add(rows.response_id), self.raters.add(rows.rater_id)
        domain = self.domains.add(rows.domain)
        known = len(self)
        read = self._reads.add(response, self._readings.add(self._read_ids.add(rows.read_id), rater))
        self._make_room()

        score = np.where(rows.is_independent, rows.score, np.nan)
        previous = self.scores[read, domain]
        corrected = read[(~np.isnan(previous) & (previous != score)) | (rows.arrival <= known_arrival)]
        self.scores[read, domain] = score
        self.is_scored[read] = ~np.isnan(self.scores[read]).all(axis=1)
        self.response[read], self.rater[read], self.is_criterion[read] = response, rater, rows.is_criterion
        self.codes[read, domain] = rows.is_independent & (rows.condition_code != "")
        self.rated_at[read], self.seconds[read] = rows.rated_at, rows.seconds
        placed = (read >= known) | ~np.isnat(rows.rated_at)
        self.time[read[placed]] = (ordering_times(rows) if times is None else times)[placed]
        self.is_automated[read] = rows.is_automated
        self.is_check[read], self.is_second[read] = rows.read_type == "check", rows.read_type == "second"
        self.resolved.update(response[(rows.read_type == "resolution") & ~np.isnan(rows.score)].tolist())
        self.team[read] = self.teams.add(rows.team)
        np.minimum.at(self.arrival, read, rows.arrival)
        np.minimum.at(self.batch, read, rows.batch)
        for name, values in rows.predictors.items():
            if (given := ~np.isnan(values)).any():
                self.predictors.setdefault(name, np.full(len(self.responses), np.nan))[response[given]] = values[given]
        return distinct(read), distinct(corrected, self._regroup(rows, read, ~np.isnan(previous)))

    def _regroup(self, rows: Rows, read: Ints, replaces: Bools) -> Ints:
        """Note the rows' groups, and return the reads whose group has changed."""
        for name, labels in rows.groups.items():
            if name not in self.attributes and labels.any():
                self.attributes[name] = Attribute(group=np.full(len(self), -1))
                self.attributes = {each: self.attributes[each] for each in attribute_order(self.attributes)}
        changed = np.zeros(len(read), bool)
        for name, attribute in self.attributes.items():
            named = attribute.group[read]
            attribute.group[read[replaces]] = -1  # a row that replaces another can take its group away
            if name in rows.groups:
                grouped = rows.groups[name].astype(bool)
                attribute.group[read[grouped]] = attribute.groups.add(rows.groups[name][grouped])
            changed |= (named >= 0) & (named != attribute.group[read])
        return read[changed]

    def _make_room(self) -> None:
        size, last = len(self), np.iinfo(np.int64).max
        if new_domains := len(self.domains) - self.scores.shape[1]:
            self.scores = np.pad(self.scores, ((0, 0), (0, new_domains)), constant_values=np.nan)
            self.codes = np.pad(self.codes, ((0, 0), (0, new_domains)))
        if size > len(self.rater):
            fills = {"arrival": last, "batch": last, "rated_at": "NaT", "scores": np.nan}
            for name, column in list(vars(self).items()):
                if isinstance(column, np.ndarray):
                    setattr(self, name, grown(column, size, fills.get(name, 0)))
        for attribute in self.attributes.values():
            attribute.group = grown(attribute.group, size, -1)
        self.predictors = {name: grown(each, len(self.responses), np.nan) for name, each in self.predictors.items()}

    def attribute(self, name: str | None = None) -> Attribute:
        """Return an attribute, by default the first. One that the pool lacks has no groups."""
        return self.attributes.get(name or next(iter(self.attributes), "")) or Attribute(group=np.full(len(self), -1))

    def group_order(self, settings: Settings, attribute: str | None = None) -> tuple[str, ...]:
        """Return an attribute's groups in sort order, with the reference first."""
        reference = settings.groups.reference_of(attribute or next(iter(self.attributes), "group"))
        return tuple(sorted(self.attribute(attribute).groups.labels, key=lambda group: (group != reference, group)))

    def scales(self, settings: Settings) -> tuple[Scale, ...]:
        """Return the configured scales, or those that people's scores so far imply."""
        scores, by_people = self.scores[: len(self)], ~self.is_automated[: len(self)]
        scores = scores[by_people] if by_people.any() else scores
        return choose_scales(scores, self.pool, tuple(self.domains.labels), settings.scale)

    def categories(self, reads: Ints | slice, scales: tuple[Scale, ...]) -> Ints:
        """Return the reads' categories in the domains that `scales` covers. Automated scores take the nearest."""
        is_automated = self.is_automated[reads]
        columns = [
            scale.categories(np.where(is_automated, scale.nearest(column), column) if is_automated.any() else column)
            for scale, column in zip(scales, self.scores[reads].T, strict=False)
        ]
        return np.stack(columns, axis=1)

    def snapshot(self, settings: Settings, attribute: str | None = None) -> Reads:
        """Return a copy of every read, on the configured scales or those that the scores so far imply."""
        everything = slice(len(self))
        domains, groups = tuple(self.domains.labels), self.group_order(settings, attribute)
        named = self.attribute(attribute)
        scales = self.scales(settings)
        renumber = np.array([*map(groups.index, named.groups.labels), -1])
        response, group = self.response[everything].copy(), renumber[named.group[everything]]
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
            automated=frozenset(
                self.raters.labels[each] for each in np.unique(self.rater[everything][self.is_automated[everything]])
            ),
            strays=scores[~np.isnan(scores) & (category < 0)],
            in_two_groups=np.unique(response[(group >= 0) & (response_group[response] < 0)]),
        )


def agreed_group(response: Ints, group: Ints, responses: int) -> Ints:
    """Return each response's group: the one that its reads name, or -1 if they name none or several."""
    highest = np.full(responses, -1)
    np.maximum.at(highest, response, group)
    highest[response[(group >= 0) & (group != highest[response])]] = -1
    return highest


def by_pool(rows: Rows) -> Iterator[tuple[str, Ints | slice]]:
    """Yield each pool's name, and which of the rows are its."""
    pools = Numbering[str]()
    number = pools.add(rows.pool)
    places = np.split(number.argsort(kind="stable"), np.bincount(number).cumsum())
    for pool, which in zip(pools.labels, places, strict=False):
        yield pool, slice(which[0], which[-1] + 1) if which[-1] - which[0] < len(which) else which


def gather_reads(rows: Rows, settings: Settings) -> list[Reads]:
    """Return each pool's reads."""
    pools = []
    for pool, which in by_pool(rows):
        ledger = Ledger(pool)
        ledger.absorb(rows[which])
        pools.append(ledger.snapshot(settings))
    return pools
