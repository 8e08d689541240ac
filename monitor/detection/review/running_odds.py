"""Keeps rough odds of a fault for every person and team, in one array, at a fixed cost for each new read.

They decide only when the detectors should look again, and accuse nobody. For a series, a set of reads and a size δ,
new reads with the score S and the information I turn the odds R into

    (R + π) exp(δS − δ²I / 2),

where π is the prior chance that a fault began among them. Each full look replaces R with what the detectors found.
"""

from collections.abc import Sequence

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.detection.programme import Subject
from monitor.detection.residuals.reads import SEVERAL_PEOPLE, RaterReads
from monitor.detection.review.detectors import Look
from monitor.detection.sequential.patterns import Group
from monitor.detection.sequential.series import OUTLIER, Signal
from monitor.ratings.ledger import Numbering, grown

SERIES = ("severity", "centrality", "disagreement", "speed")
SIZES, FOR_A_TEAM = np.array([-3.5, -1.5, 1.5, 3.5]), 0.6
"""The values of δ, in units of the least effect that matters, and what they are multiplied by for a team."""
MOST_GROUPS = 64
"""So many of the commonest groups are followed. A gap for a rarer one is slow to show, and waits for a look."""
USUAL_SHARE, UNSEEN = 0.25, -8.0
"""The odds are on the scale of `Look.surplus`, for a detector with this share of the budget. They start at the last."""


class RunningOdds:
    def __init__(self) -> None:
        self._subjects, self._groups = Numbering[Subject](), Numbering[Group]()
        self._log_odds = np.zeros((0, len(SERIES), 1 + MOST_GROUPS, len(SIZES)))
        """Subjects × series × sets × sizes. The first set is all reads, and the rest are groups. NaN is left out."""
        self._totals = np.zeros((0, 2, len(SERIES)))
        """Each subject's sum of weights and of weighted values, which give their own level."""
        self._scatter = np.ones((2, len(SERIES)))
        """The count and the sum of everyone's squared deviates."""

    def add(self, reads: RaterReads) -> dict[Subject, float]:
        """Take in new reads by anyone. Return the highest log odds of each person and team that made them."""
        people = self._numbers([Subject("person", each) for each in reads.rater_ids])
        values, weights, overall = _measured(reads)
        weight, total = self._totals[people].swapaxes(0, 1)
        deviates = (values - total / (weight + 1)) * np.sqrt(weights)
        np.add.at(self._totals, people, np.stack([overall, overall * values], axis=1))
        self._scatter += np.stack([overall > 0, (overall > 0) * deviates.clip(-2 * OUTLIER, 2 * OUTLIER) ** 2]).sum(1)
        dispersion = self._scatter[1] / self._scatter[0]
        deviates = (deviates / np.sqrt(dispersion)).clip(-OUTLIER, OUTLIER)

        sets = np.sqrt(weights / dispersion)[:, :, None] * self._contrasts(reads)[:, None]
        sets[:, :, 0] *= overall > 0
        terms = np.stack([sets * deviates[:, :, None], sets**2], axis=1)
        chance = USUAL_SHARE * reads.detection.false_alarm_budget / reads.detection.expected_responses
        found, in_team = self._advance(people, terms, chance), reads.teams != ""
        teams = self._numbers([Subject("team", each) for each in reads.teams[in_team]])
        scale = np.array([FOR_A_TEAM, FOR_A_TEAM**2])[:, None, None]
        return found | self._advance(teams, terms[in_team, :, :1, :1] * scale, chance / SEVERAL_PEOPLE)

    def restart(self, subject: Subject, reads: RaterReads, looks: Sequence[Look], highest: float) -> None:
        """Start again from every detector's look, at no more than `highest`. A series with an alert is not followed."""
        number = self._numbers([subject])[0]
        if subject.about == "person":
            values, _, overall = _measured(reads)
            self._totals[number] = overall.sum(axis=0), (overall * values).sum(axis=0)
        log_odds = self._log_odds[number]
        log_odds[:] = np.nan if any(each.level == "act" for each in looks) else UNSEEN
        for look in looks:
            if look.evidence and look.tested and look.tested.name in SERIES and look.evidence.scan.pattern:
                series = log_odds[SERIES.index(look.tested.name)]
                sets = series[1:] if look.evidence.scan.pattern.attribute else series[:1]
                np.maximum(sets, min(look.surplus, highest) - np.log(len(SIZES) / 2), out=sets)
                sets += np.nan if look.alert else 0

    def _numbers(self, subjects: list[Subject]) -> Ints:
        numbers, count = self._subjects.add(subjects), len(self._subjects)
        self._log_odds, self._totals = grown(self._log_odds, count, UNSEEN), grown(self._totals, count, 0)
        return numbers

    def _contrasts(self, reads: RaterReads) -> Floats:
        """Return reads × sets: 1 for the first set, and for each group its members less its share of the reads."""
        counts = {group: int(members.sum()) for group, members in reads.sets.groups.items()}
        common = [group for group, count in counts.items() if count >= max(3, len(reads) / MOST_GROUPS)]
        self._groups.add(sorted(common, key=lambda group: -counts[group]))
        followed = self._groups.labels[:MOST_GROUPS]
        contrasts = np.zeros((len(reads), 1 + len(followed)))
        contrasts[:, 0] = 1
        for column, group in enumerate(followed, 1):
            if counts.get(group):
                contrasts[:, column] = reads.sets.groups[group] - counts[group] / len(reads)
        return contrasts

    def _advance(self, owners: Ints, terms: Floats, chance: float) -> dict[Subject, float]:
        if not len(owners):
            return {}
        order = owners.argsort(kind="stable")
        numbers, starts, counts = np.unique(owners[order], return_index=True, return_counts=True)
        score, information = np.add.reduceat(terms[order], starts).swapaxes(0, 1)[..., None]
        cells = numbers, slice(terms.shape[2]), slice(terms.shape[3])
        log_odds = np.log(np.exp(self._log_odds[cells].clip(max=0)) + chance * counts[:, None, None, None])
        self._log_odds[cells] = log_odds = log_odds + SIZES * score - SIZES**2 * information / 2
        highest = np.fmax.reduce(log_odds.reshape(len(numbers), -1), axis=1)
        return dict(zip([self._subjects.labels[each] for each in numbers.tolist()], highest.tolist(), strict=True))


def _measured(reads: RaterReads) -> tuple[Floats, Floats, Floats]:
    """Return values, in units of the least effect that matters, and their weights for a gap and for a change.

    Each is reads × series. Single reads show no change in scores unless the dealing is even. A first read that now has
    a second gives only what the second adds to it.
    """
    is_reread, columns = reads.table.is_first & reads.compared, []
    signals: list[Signal] = [reads.severity, reads.centrality, reads.disagreement.as_signal(), reads.speed]
    for signal in signals:
        least = signal.least or reads.detection.min_points
        values, weights = np.where(is_reread, signal.on_compared().observations(None), signal.observations(None))
        columns.append((values / least, weights * least**2))
    values, weights = np.transpose(columns, (1, 2, 0))
    is_even = np.array([bool(each.model.is_dealt_evenly) for each in reads.pool_scores])[reads.table.pool]
    return values, weights, weights * ((is_even | reads.compared)[:, None] | (np.array(SERIES) == "speed"))
