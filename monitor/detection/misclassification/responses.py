"""Every live response in the window, with its final score and what is known of its quality."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints, Texts, distinct
from monitor.detection.misclassification.boundary import boundaries
from monitor.detection.misclassification.final_scores import ReadKey, final_scores
from monitor.detection.misclassification.quality import quality
from monitor.detection.residuals.pool import PoolScores
from monitor.detection.residuals.predictive import mean_over_domains
from monitor.ratings.ledger import Ledger
from monitor.ratings.rows import Rows
from monitor.settings import Settings


@dataclass(frozen=True)
class ScoredResponses:
    """One entry for each response. Scores are means over the domains."""

    pool: Texts
    response_id: Texts
    candidate_id: Texts
    readers: Texts
    counted_readers: Texts
    """Each is a tuple: of those who have scored it, and of those whose reads make its score."""
    groups: dict[str, Texts]
    score: Floats
    """From the reads, whether or not there has been a resolution since."""
    final_score: Floats
    is_resolved: Bools
    cut: Floats
    """The pool's; NaN if it has none within its scale."""
    boundary: Floats
    boundary_variance: Floats
    """The quality at which a flawless rater's score reaches that cut."""
    lowest: Floats
    spacing: Floats
    """One rater can give only scores that are a whole number of spacings above the lowest."""
    rounding: Floats
    """The variance that rounding in each domain adds to a flawless rater's score."""
    prior: Floats
    prior_variance: Floats
    suggested: Floats
    precision: Floats
    """These four are as in `Quality`, but on the scale."""

    def __len__(self) -> int:
        return len(self.score)

    @classmethod
    def of(
        cls,
        scores: PoolScores,
        resolutions: Rows,
        candidates: Mapping[str, str],
        requested: Iterable[ReadKey],
        settings: Settings,
    ) -> Self:
        """Return one pool's. Check papers are left out, and so is whatever has no score."""
        ledger, model = scores.pool.ledger, scores.model
        final, known = final_scores(scores, resolutions, requested, settings.rescoring), quality(scores)
        live = distinct(ledger.response[final.counted_reads])
        is_resolved = np.asarray(~np.isnan(final.resolution).all(axis=1))
        live = live[is_resolved[live] | ~scores.is_settled(live)]
        from_reads, resolution = final.from_reads[live], final.resolution[live]

        def over_own_domains(values: Sequence[float] | Floats) -> Floats:
            return mean_over_domains(np.where(np.isnan(from_reads), np.nan, values))

        domains, steps = (~np.isnan(from_reads)).sum(axis=1), np.array([scale.step for scale in model.scales])
        lowest, highest = (over_own_domains([s.points[end] if s else np.nan for s in model.scales]) for end in (0, -1))
        centre, cut = over_own_domains(model.domain_means), settings.scale.cut_for(ledger.pool)
        boundary, boundary_variance = boundaries(scores, ~np.isnan(from_reads), cut or 0.0)
        response_id = np.array(ledger.responses.labels, object)[live]
        return cls(
            pool=np.array([ledger.pool], object).repeat(len(live)),
            response_id=response_id,
            candidate_id=np.array([candidates.get(each, "") for each in response_id], object),
            readers=_readers(ledger, np.arange(len(ledger)))[live],
            counted_readers=_readers(ledger, final.counted_reads)[live],
            groups={
                name: np.array([*attribute.groups.labels, ""], object)[scores.groups(name, live)]
                for name, attribute in ledger.attributes.items()
            },
            score=mean_over_domains(from_reads),
            final_score=mean_over_domains(np.where(np.isnan(resolution), from_reads, resolution)),
            is_resolved=is_resolved[live],
            cut=np.full(len(live), np.nan) if cut is None else np.where((lowest < cut) & (cut <= highest), cut, np.nan),
            boundary=boundary,
            boundary_variance=boundary_variance,
            lowest=lowest,
            spacing=np.where(np.isnan(from_reads), np.inf, steps).min(axis=1) / domains,
            # Raters who hardly ever disagree round alike, and the model counts that as part of the quality.
            rounding=np.minimum(over_own_domains(steps**2) / 12 / domains, model.error),
            prior=centre + known.prior[live],
            prior_variance=known.prior_variance[live],
            suggested=centre + known.suggested[live],
            precision=known.precision[live],
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = [each.name for each in fields(cls) if each.name != "groups"]
        groups = {
            name: np.concatenate([part.groups.get(name, np.full(len(part), "", object)) for part in parts])
            for name in dict.fromkeys(name for part in parts for name in part.groups)
        }
        return cls(groups=groups, **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


def _readers(ledger: Ledger, reads: Ints) -> Texts:
    """Return, for every response, the raters of those of its reads that are given. Equal tuples are one object."""
    reads = reads[np.sort(np.unique(ledger.response[reads] << 32 | ledger.rater[reads], return_index=True)[1])]
    reads = reads[np.argsort(ledger.response[reads], kind="stable")]
    response, rater = ledger.response[reads], ledger.rater[reads]
    turn = np.arange(len(reads)) - np.searchsorted(response, response)
    tuples: list[tuple[str, ...]] = [()]
    which = np.zeros(len(ledger.responses), np.int64)
    for now in np.split(turn.argsort(), np.bincount(turn).cumsum()[:-1]):  # first readers, then second, and so on
        pairs, pair = np.unique(which[response[now]] << 32 | rater[now], return_inverse=True)
        which[response[now]] = len(tuples) + pair
        tuples += [(*tuples[each >> 32], ledger.raters.labels[each % 2**32]) for each in pairs.tolist()]
    return np.fromiter(tuples, object)[which]
