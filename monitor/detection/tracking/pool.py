"""One pool as it stands: its reads, its latest fit, and every read's residuals under that fit."""

from array import array
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from monitor._util.arrays import Bools, Ints
from monitor.detection.evidence.calibration import Calibration
from monitor.detection.evidence.pool import CheckedReads
from monitor.detection.evidence.reads import RaterReads
from monitor.detection.evidence.residuals import Residuals, find_residuals, residual_type
from monitor.detection.evidence.timeline import Moment, Timeline
from monitor.detection.tracking.roster import Roster
from monitor.detection.tracking.state import History, RaterState
from monitor.live_fit.pool_fit import PoolModel, fit_pool
from monitor.live_fit.protocol import Tracker
from monitor.ratings.comparisons import Comparisons, References
from monitor.ratings.ledger import Ledger, grown
from monitor.ratings.rows import Rows
from monitor.ratings.scales import choose_scales
from monitor.settings import Settings

FIRST_FIT_READS = 20
"""The pool is first fitted when one rater has this many reads, or is due sooner."""
GROWTH = 2.0
CORRECTED_SHARE = 0.02
"""The pool is fitted again when it has grown by `GROWTH`, or this share of its reads has been corrected."""
LONG_SCALE, RARE_SHARE = 10, 0.01
"""Each new length of scale costs a compile, so a long scale's rare ends wait for the next fit."""
READS_AT_A_TIME = 4096
END = Moment(np.iinfo(np.int64).max, 0)


class Pool:
    roster: Roster
    """This and the residuals exist once `model` does."""
    residuals: Residuals
    calibration: Calibration

    def __init__(self, name: str, settings: Settings, trackers: dict[str, Tracker]) -> None:
        self.name, self.settings, self.trackers = name, settings, trackers
        self.ledger, self.references = Ledger(name), References()
        self.model: PoolModel | None = None
        self.problem: str | None = None
        """Why the last pool fit failed."""
        self.history = History()
        self.raters: list[RaterState] = []
        self.own_reads: list[array[int]] = []
        self.expert_shift: tuple[Moment, float, float] | None = None
        """When the pool drifted against the expert, by how many points, and the share of reads since then."""
        self.compared = 0
        """How many responses have been read more than once."""
        self._distrusted = np.zeros(0, bool)
        self._suspect_keys = np.zeros(0, np.int64)
        self._off_scale: Counter[float] = Counter()
        self._scale_in_doubt = False
        self._corrected = 0
        self._last_attempt: tuple[int, int, int, int] | None = None

    def absorb(self, rows: Rows, known_arrival: int = -1) -> tuple[Ints, Ints]:
        """Take in rows. Return the reads whose residuals they bear on, and the reads that they correct."""
        ledger, references, known = self.ledger, self.references, len(self.ledger)
        touched, corrected = ledger.absorb(rows, known_arrival)
        for _ in range(len(self.raters), len(ledger.raters)):
            self.raters.append(RaterState())
            self.own_reads.append(array("q"))
        for read, rater in enumerate(ledger.rater[known : len(ledger)].tolist(), known):
            self.own_reads[rater].append(read)
        self.compared += references.add(ledger, touched)
        self._distrusted = grown(self._distrusted, len(ledger), False)
        self._corrected += len(corrected)

        beside = references.beside(ledger, touched)
        if self.model is not None:
            self.roster.make_room()
            self.residuals = grown(self.residuals, len(ledger), 0)
            self._note_off_scale(touched, self.model)
            for rater in np.unique(ledger.rater[touched]).tolist():
                self._mark_distrusted(rater)
            self.refresh(beside)
        return beside, corrected

    def fit_job(self) -> Callable[[], PoolModel] | None:
        """Return the job that fits the pool as it now stands, if one is due."""
        ledger = self.ledger
        size = len(ledger), self.compared, len(ledger.domains), len(ledger.attribute().groups) > 1
        if not self._fit_is_due(size):
            return None
        self._last_attempt, self._corrected = size, 0
        histories = ((self.timeline(rater), state.mended) for rater, state in enumerate(self.raters) if state.mended)
        mended = [timeline.reads[timeline.within(spans)] for timeline, spans in histories]
        set_aside = np.concatenate([self._suspect_keys, *mended])
        reads = ledger.snapshot(self.settings)
        if max(map(len, reads.scales)) < 2:
            return None
        return partial(fit_pool, self.trackers, reads, set_aside, self.settings.scale.cut_score, self.model)

    def install(self, model: PoolModel) -> None:
        """Adopt a pool fit, with any rater refits saved since, and work out every residual afresh."""
        ledger = self.ledger
        self.model, self.problem, self.roster = model, None, Roster(model, self.trackers, ledger)
        self._last_attempt = self._last_attempt or (
            model.reads,
            model.compared,
            len(model.domains),
            len(model.groups) > 1,
        )
        for rater, state in enumerate(self.raters):
            self.roster.values.dispersion[rater] = state.dispersion
            for name, position in state.positions.items() if state.pool_fit == model.number else ():
                self.roster.positions[name][rater] = position
            self._mark_distrusted(rater)
        everything = np.arange(len(ledger))
        covered = [state.fitted_reads * (state.pool_fit == model.number) for state in self.raters]
        refitted = [read for own, count in zip(self.own_reads, covered, strict=True) for read in own[:count]]
        fitted = np.union1d(everything[: model.reads], np.array(refitted, np.int64))
        twice = self.references.slots[ledger.response[fitted], 1] >= 0
        self.roster.settle(fitted if model.uses_single_reads else fitted[twice])
        self.residuals = np.zeros(len(ledger), residual_type(len(model.domains)))
        self.refresh(everything)
        usual = np.flatnonzero(self.is_trusted(everything))
        self.calibration = Calibration.of(self.residuals[usual], usual, ledger.rater, model.curves)
        self._off_scale.clear()
        self._note_off_scale(everything[model.reads :], model)

    def fit_again(self) -> None:
        """Make a fit due, whatever has changed since the last attempt."""
        self._last_attempt = None

    def reconsider(self, settings: Settings) -> None:
        """Adopt new settings, and fit again if they change the scale, the reference group or the cut score."""
        self.settings, self._scale_in_doubt = settings, True
        reference = self.ledger.group_order(settings.groups.reference)[:1]
        if self.model and (self.model.groups[:1], self.model.cut_score) != (reference, settings.scale.cut_score):
            self.fit_again()

    def compare(self, reads: Ints, without: int = -1) -> Comparisons:
        return self.references.compare(self.ledger, reads, self.roster.model.scales, self._distrusted, without)

    def refresh(self, reads: Ints) -> None:
        """Work out these reads' residuals under the current fits."""
        for start in range(0, len(reads), READS_AT_A_TIME):
            some = reads[start : start + READS_AT_A_TIME]
            self.residuals[some] = find_residuals(self.compare(some), self.roster.model.curves, self.roster.values)

    def is_trusted(self, reads: Ints) -> Bools:
        """Whether each is a rater's read that others may be judged by."""
        return np.asarray(~self.ledger.is_criterion[reads] & ~self._distrusted[reads])

    def timeline(self, rater: int) -> Timeline:
        return Timeline.of(self.ledger, np.array(self.own_reads[rater], np.int64))

    def current(self, rater: int) -> Timeline:
        """Return a rater's reads outside any fault that is over; an expert's only if they made no others."""
        timeline = self.timeline(rater)
        as_rater = ~self.ledger.is_criterion[timeline.reads]
        over = timeline.within(self.raters[rater].mended)
        if self.history.mended:  # the pool had drifted against the expert
            over |= timeline.within(self.history.mended) & (self.residuals["criterion_share"][timeline.reads] > 0.5)
        return timeline[~over & (as_rater | ~as_rater.any())]

    def is_expert(self, rater: int) -> bool:
        reads = self.own_reads[rater]
        return bool(self.ledger.is_criterion[reads[0]] and self.ledger.is_criterion[np.array(reads)].all())

    def reads_of(self, rater: int, timeline: Timeline | None = None, without: int | None = None) -> RaterReads:
        """Return a rater's current reads, or those of `timeline`, if need be as they would look `without` someone."""
        timeline, roster = self.current(rater) if timeline is None else timeline, self.roster
        if without is None:
            table = self.residuals.take(timeline.reads)
        else:
            table = find_residuals(self.compare(timeline.reads, without), roster.model.curves, roster.values)
        partner_counts = roster.fitted_reads[self.ledger.rater[table["partner_read"]]]
        reads = RaterReads(
            timeline, self.ledger, table["group"], table, roster.model.curves, self.calibration, partner_counts,
            roster.baseline(rater),
        )  # fmt: skip
        if self.expert_shift is None:
            return reads
        onset, points, share = self.expert_shift  # the expert's own fit has taken up the average
        return reads.shifted("severity", points * table["criterion_share"] * (timeline.since(onset) - share))

    def checked_reads(self) -> CheckedReads:
        ledger, key, everything = self.ledger, self.references.key, slice(len(self.ledger))
        checked = (key[ledger.response[everything]] >= 0) & ~ledger.is_criterion[everything]
        timeline = Timeline.of(ledger, np.flatnonzero(checked & ~self._distrusted[everything]))
        return CheckedReads.of(ledger, timeline[~timeline.within(self.history.mended)], key, self.roster.model.scales)

    def review_trust(self, rater: int) -> None:
        """Bring into line with a rater's cases which of their reads others are judged by."""
        self.refresh(self.references.beside(self.ledger, self._mark_distrusted(rater, even_if_clear=True)))

    def suspect(self, response_ids: list[str]) -> None:
        """Judge no one by the expert's scores on these responses, and trust the rest again."""
        keys = self.references.key[self.ledger.responses.add(response_ids)]
        changed = np.setxor1d(keys, self._suspect_keys)
        self._distrusted[self._suspect_keys], self._suspect_keys = False, keys
        self._distrusted[keys] = True
        if len(changed):
            self.refresh(
                np.flatnonzero(np.isin(self.ledger.response[: len(self.ledger)], self.ledger.response[changed]))
            )

    def _mark_distrusted(self, rater: int, even_if_clear: bool = False) -> Ints:
        """Return the reads whose standing changes."""
        state = self.raters[rater]
        spans = state.mended + [(case.pattern.onset, END) for case in state.acting if case.distrusts and case.pattern]
        if not (spans or even_if_clear):
            return np.zeros(0, np.int64)
        timeline = self.timeline(rater)
        timeline = timeline[~self.ledger.is_criterion[timeline.reads]]
        changed: Ints = timeline.reads[timeline.within(spans) != self._distrusted[timeline.reads]]
        self._distrusted[changed] ^= True
        return changed

    def _note_off_scale(self, reads: Ints, model: PoolModel) -> None:
        """A score that is off the scale may be a stray or a new category; ask again each time its count doubles."""
        scores = self.ledger.scores[reads, : len(model.scales)]
        found = Counter(scores[~np.isnan(scores) & (self.ledger.categories(reads, model.scales) < 0)].tolist())
        for score, count in found.items():
            before = self._off_scale[score]
            self._scale_in_doubt |= (before + count).bit_length() > before.bit_length()
        self._off_scale += found

    def _fit_is_due(self, size: tuple[int, int, int, int]) -> bool:
        if self._last_attempt is None:
            least = min(FIRST_FIT_READS, self.settings.schedule.refit_every)
            return any(len(reads) >= least and not self.is_expert(r) for r, reads in enumerate(self.own_reads))
        reads, compared, *labels = self._last_attempt
        growth = GROWTH if self.model and not self.problem else 1.2
        if size[0] >= growth * reads or size[1] >= growth * compared + 10 or list(size[2:]) != labels:
            return True
        if self._corrected > CORRECTED_SHARE * reads:
            return True
        if not (self._scale_in_doubt and self.model):
            return False
        self._scale_in_doubt = False
        ledger, long_scale = self.ledger, max(map(len, self.model.scales)) > LONG_SCALE
        if long_scale and 0 < self._off_scale.total() < RARE_SHARE * len(ledger):
            return False
        scales = choose_scales(
            ledger.scores[: len(ledger)], self.name, tuple(ledger.domains.labels), self.settings.scale
        )
        return scales != self.model.scales
