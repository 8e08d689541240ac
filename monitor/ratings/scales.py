"""The points that a score can take: as configured, or as the scores so far imply."""

from dataclasses import dataclass

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints
from monitor.errors import IntakeError
from monitor.settings.intake import MAX_CATEGORIES, ScaleSettings

STEPS = (100, 50, 25, 20, 10, 5, 2, 1, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 1 / 10)
MISSING_CODES = (-9999, -999, -99, -98, -88, -77, -9, -8, -7, 77, 88, 97, 98, 99, 888, 998, 999, 9999)
"""Numbers that commonly stand for "no score". They count only where the other scores lead up to them."""
WEAK_CODES = (-1, 9)
"""The same, but these are often real scores too."""
TOLERANCE = 0.005
"""How far a score may be from its point, so that 0.33 is a third."""


@dataclass(frozen=True)
class Scale:
    """Evenly spaced score points, lowest first. Category k is the score `points[k]`."""

    points: tuple[float, ...]

    def __len__(self) -> int:
        return len(self.points)

    @property
    def step(self) -> float:
        """Score points from one category to the next."""
        return self.points[1] - self.points[0] if len(self) > 1 else 1.0

    def categories(self, scores: Floats) -> Ints:
        """Return each score's category, or -1 where it is missing or not on the scale."""
        if not self.points:
            return np.full(scores.shape, -1)
        steps = np.rint((scores - self.points[0]) / self.step)
        near = np.abs(self.points[0] + steps * self.step - scores) <= min(TOLERANCE, self.step / 10)
        return np.where(near & (steps >= 0) & (steps < len(self)), steps, -1).astype(np.int64)

    def nearest(self, scores: Floats) -> Floats:
        """Round an automated scorer's scores to the scale. One more than a step beyond its ends stays as it is."""
        if not self.points:
            return scores
        steps = np.floor((scores - self.points[0]) / self.step + 0.5).clip(0, len(self) - 1)
        rounded = self.points[0] + steps * self.step
        return np.where(np.abs(rounded - scores) <= self.step, rounded, scores)


@dataclass(frozen=True)
class _Tally:
    """The distinct scores, in order, and how often each was given."""

    values: Floats
    counts: Ints

    @classmethod
    def of(cls, scores: Floats) -> "_Tally":
        return cls(*np.unique(scores[np.isfinite(scores)], return_counts=True))

    def __getitem__(self, which: Bools) -> "_Tally":
        return _Tally(self.values[which], self.counts[which])

    def __add__(self, other: "_Tally") -> "_Tally":
        values, index = np.unique(np.concatenate([self.values, other.values]), return_inverse=True)
        return _Tally(values, np.bincount(index, np.concatenate([self.counts, other.counts])).astype(np.int64))

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def commonest(self) -> float:
        return float(self.values[self.counts.argmax()])

    def on(self, scale: Scale) -> "_Tally":
        return self[scale.categories(self.values) >= 0]


TOO_FINE = Scale(())
"""Told from an empty scale by identity."""


def choose_scales(scores: Floats, pool: str, domains: tuple[str, ...], settings: ScaleSettings) -> tuple[Scale, ...]:
    """Return each domain's scale, as configured or else as inferred from `scores` (reads × domains, NaN if missing).

    Domains share an inferred scale unless they evidently differ. Raises IntakeError if scores are not in categories.
    """
    scales = [Scale(settings.rule(pool, domain).points) for domain in domains]
    tallies = {index: _Tally.of(scores[:, index]) for index, scale in enumerate(scales) if not scale}
    for index, scale in _share_scales(tallies).items():
        if scale is TOO_FINE:
            values = tallies[index].values
            where = "".join(f" {word} {name}" for word, name in (("of", domains[index]), ("in pool", pool)) if name)
            raise IntakeError(
                f"The scores{where} take {len(values):,} values from {values[0]:g} to {values[-1]:g}, which is not a "
                f"scale of at most {MAX_CATEGORIES} evenly spaced categories. "
                "Round them, check that the right column is mapped as the score, or set [scale]."
            )
        scales[index] = scale
    return tuple(scales)


def _share_scales(tallies: dict[int, _Tally]) -> dict[int, Scale]:
    """Give its own scale to each domain that differs, and one scale to the rest."""
    everything = sum(tallies.values(), _Tally.of(np.zeros(0)))
    shared = _infer(everything)
    apart = {}
    for index, tally in tallies.items():
        own = _infer(tally)
        if own is not shared and (not shared or _differs(own, tally, shared, everything)):
            apart[index] = own
    if not apart:
        return dict.fromkeys(tallies, shared)
    return apart | _share_scales({index: tally for index, tally in tallies.items() if index not in apart})


def _differs(own: Scale, tally: _Tally, shared: Scale, everything: _Tally) -> bool:
    """Return whether a domain is evidently not on the scale that the domains would share."""
    usable = tally.on(own)
    if own is TOO_FINE or usable.on(shared).total < usable.total:
        return own is not TOO_FINE or tally.on(shared).total < 0.9 * tally.total
    others = everything.on(shared)
    if len(own) < 2 or others.total <= usable.total:
        return False
    if tally.on(shared).total > usable.total and len(shared) <= 3 * len(own):
        return False
    beyond = others[own.categories(others.values) < 0]
    share = beyond.total / (others.total - usable.total)
    # Scores pile up at a true end of the scale, and thin out towards one that is merely seldom reached.
    piled_up = (beyond.values > own.points[-1]).any() and usable.counts[-1] >= 0.1 * usable.total
    piled_up |= (beyond.values < own.points[0]).any() and usable.counts[0] >= 0.1 * usable.total
    return bool(usable.total * share >= 10 and (share >= 0.1 or piled_up))


def _without_minus_one(tally: _Tally) -> _Tally:
    """Scales that go below zero go about as far below as above. Alone down there, -1 stands for "not rated"."""
    real = tally[~np.isin(tally.values, MISSING_CODES)]
    if real.values[real.values < 0].tolist() != [-1]:
        return tally
    is_piled_up = real.counts[0] > 2 * real.counts[real.values == 0].sum()
    return tally[tally.values != -1] if real.values[-1] >= (2 if is_piled_up else 3) else tally


def infer_scale(scores: Floats) -> Scale:
    """Return the scale that scores imply, which is empty if they are not in categories."""
    return _infer(_Tally.of(scores))


def likely_code(scores: Floats) -> float | None:
    """Return an end of the inferred scale that looks like a code for "not rated".

    It is a usual code or lies beyond unused categories, and is far commoner than its neighbour.
    """
    tally = _Tally.of(scores)
    tally = tally.on(_infer(tally))
    for values, counts in ((tally.values, tally.counts), (tally.values[::-1], tally.counts[::-1])):
        is_suspect = len(values) >= 4 and (
            values[0] in (0, *WEAK_CODES, *MISSING_CODES) or abs(values[0] - values[1]) > 2 * abs(values[1] - values[2])
        )
        if is_suspect and counts[0] >= max(3 * counts[1], 0.1 * tally.total, 10) and counts[1] < counts[2:].max():
            return float(values[0])
    return None


def _infer(tally: _Tally) -> Scale:
    tally = _without_minus_one(tally)
    ordinary = tally[~np.isin(tally.values, MISSING_CODES)]
    if not ordinary.total:
        return Scale(())
    if (
        len(ordinary.values) == 2
        and np.ptp(ordinary.values) >= 5
        and ordinary.counts.min() >= max(3, 0.1 * ordinary.total)
    ):
        return Scale(tuple(ordinary.values.tolist()))
    origin = ordinary.commonest
    step = next((step for step in STEPS if _fits(ordinary, origin, step)), None)
    if step is None:
        return TOO_FINE
    on_grid = tally[_on_grid(tally, origin, step)]
    origin = round(origin / step) * step if _on_grid(ordinary, 0, step)[ordinary.counts.argmax()] else origin
    lowest, highest = _span(on_grid, np.rint((on_grid.values - origin) / step))
    if highest - lowest >= MAX_CATEGORIES:
        return TOO_FINE
    return Scale(tuple(round(origin + index * step, 9) + 0.0 for index in range(int(lowest), int(highest) + 1)))


def _on_grid(tally: _Tally, origin: float, step: float) -> Bools:
    steps = (tally.values - origin) / step
    on_grid: Bools = np.abs(steps - np.rint(steps)) * step <= 1.5 * TOLERANCE
    return on_grid


def _fits(tally: _Tally, origin: float, step: float) -> bool:
    """Return whether the scores that fall between this grid's points are few enough to be slips."""
    on_grid = _on_grid(tally, origin, step)
    off = tally[~on_grid]
    if step > 1:
        neighbours = np.isclose(np.diff(tally.values[on_grid]), step).sum()
        return bool(
            neighbours >= 2 and off.total <= 0.01 * tally.total if step >= 5 else neighbours >= 3 and not off.total
        )
    halves = off[_on_grid(off, origin, step / 2)].total if step == 1 else 0
    if halves >= max(2, 0.01 * tally.total) or halves > 0.1 * tally.total:
        return False
    # One odd value is a slip or a code, however often it is typed.
    return off.total - halves <= 0.02 * tally.total or len(off.values) <= (2 if on_grid.sum() > 2 else 1)


def _span(tally: _Tally, positions: Floats) -> tuple[float, float]:
    """Return the lowest and highest position on the scale, which grows outwards from the bulk of the scores."""
    is_code = np.isin(tally.values, MISSING_CODES)
    gaps = np.diff(positions)
    has_neighbour = np.append(gaps <= 2, False) | np.insert(gaps <= 2, 0, False)
    start = int(np.lexsort((tally.counts, has_neighbour, ~is_code))[-1])
    usual_gap = float(np.sort(gaps)[(len(gaps) - 1) // 2]) if len(gaps) >= 5 else 1.0

    def joins(index: int, gap: float, beyond: int) -> bool:
        """The longer the scale so far, and the more scores lie `beyond` a gap, the wider that gap may be."""
        reach = max((positions[high] - positions[low]) / 4, 4 * usual_gap if usual_gap > 1 else 1)
        if is_code[index]:
            return gap <= (max(reach, 2) if beyond else max(1, reach / 2))
        if tally.values[index] in WEAK_CODES and not (0 < index < len(gaps) and gaps[index - 1 : index + 1].max() <= 2):
            return gap <= max(reach, usual_gap) or (gap <= 2 and low == high)
        return (
            gap <= reach
            or (gap <= 2 and beyond >= min(3, 0.02 * tally.total))
            or (gap <= 4 and beyond >= max(2, 0.05 * tally.total))
        )

    low = high = start
    ordinary = np.where(is_code, 0, tally.counts)
    if np.count_nonzero(ordinary) >= 10:  # a long scale, in which even the bulk may have holes
        low, high = np.searchsorted(ordinary.cumsum() / ordinary.sum(), [0.15, 0.85]).tolist()
    while high - low <= MAX_CATEGORIES:
        if low > 0 and joins(low - 1, gaps[low - 1], int(ordinary[:low].sum())):
            low -= 1
        elif high < len(gaps) and joins(high + 1, gaps[high], int(ordinary[high + 1 :].sum())):
            high += 1
        else:
            break
    return positions[low], positions[high]
