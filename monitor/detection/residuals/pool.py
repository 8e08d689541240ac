"""One pool's scores, with what is expected of each response and what is known of each read's faults."""

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints, distinct
from monitor.detection.residuals.predictive import Residuals, mean_over_domains
from monitor.detection.residuals.queue import LONG_RUN, SHORT_RUN, Queue, others_before
from monitor.detection.residuals.score_model import ScoreModel
from monitor.ratings.ledger import grown
from monitor.ratings.needs import CHECK_PAPER_READERS
from monitor.ratings.pool import Pool

CHECK_PAPER_SPREAD = 2.0
"""Check papers are chosen to cover the scale, so their prior has this many times the pool's variance."""


class PoolScores:
    model: ScoreModel
    """This, and all that is worked out from it, exists once `install` has been called."""

    def __init__(self, pool: Pool, in_order: bool) -> None:
        self.pool, self.queue, self.in_order = pool, Queue(), in_order
        self.is_modelled = False
        self._groups: dict[str, Ints] = {}
        self.correction = np.zeros((0, 2))
        """For each read, what undoes a known fault: the rater's own, and their team's or, for a key, the pool's."""
        self.variance_ratio = np.zeros(0)
        """For each read, how many times as large a known fault makes the variance of its gap to another."""

    def absorb(self, touched: Ints) -> None:
        ledger = self.pool.ledger
        self.correction = grown(self.correction, len(ledger), 0)
        self.variance_ratio = grown(self.variance_ratio, len(ledger), 1)
        settled = self.queue.add(ledger, touched)
        if self.is_modelled:
            self.model.make_room(len(ledger.raters))
            self._centre(touched)
            self.expect(settled)

    def install(self, model: ScoreModel) -> None:
        """Adopt a model's scales and features."""
        ledger = self.pool.ledger
        self.model, self.is_modelled = model.make_room(len(ledger.raters)), True
        self.scores, self.mean = np.zeros((0, len(model.scales))), np.zeros(0)
        self.features = np.zeros((0, len(model.coefficients)))
        self.surprise, self.prior, self.own_run, self.usual_seconds = np.zeros((4, 0))
        self._centre(np.arange(len(ledger)))

    @property
    def domains(self) -> list[str]:
        return self.pool.ledger.domains.labels[: len(self.model.scales)]

    def groups(self, attribute: str, responses: Ints) -> Ints:
        return self._groups[attribute][responses] if attribute in self._groups else np.full(len(responses), -1)

    def expect(self, start: int = 0) -> None:
        """Work out what was expected of the responses in the queue, from the one at `start` on."""
        ledger, model, reads = self.pool.ledger, self.model, self.queue.reads[start:]
        responses = ledger.response[reads]
        explained = self.features[responses] @ model.coefficients
        self.surprise[responses] = np.nan_to_num(self.mean[reads] - explained)
        long, short, seconds = self.queue_levels(start)
        self.prior[responses] = explained + long + model.nearness * (short - long)
        self.usual_seconds[responses] = seconds
        total, count = self.queue.own_run(responses, self.surprise)
        self.own_run[responses] = np.where(count > 0, total / np.maximum(count, 1) - long, np.nan)

    def queue_levels(self, start: int = 0) -> tuple[Floats, Floats, Floats]:
        """Return the queue's level over a long run and a short one, and the usual seconds, from `start` on."""
        ledger, reads = self.pool.ledger, self.queue.reads[max(start - LONG_RUN, 0) :]
        rater, new = ledger.rater[reads], slice(min(start, LONG_RUN), None)
        values = (
            self.surprise[ledger.response[reads]] + self.correction[reads].sum(axis=1) - self.model.raters.level[rater]
        )
        # Neighbours in an unknown order say nothing of the queue, and in a sorted file they give the score away.
        is_placed = self.in_order | ~np.isnat(ledger.rated_at[reads])
        long, short = others_before(np.where(is_placed, values, np.nan), rater, (LONG_RUN, SHORT_RUN))
        seconds = np.full(len(reads), np.nan)
        if (timed := ledger.seconds[reads] > 0).any():
            log_seconds = np.log(ledger.seconds[reads], where=timed, out=seconds)
            usual = np.median(log_seconds[timed])
            seconds = np.exp(usual + others_before(log_seconds - usual, rater, (LONG_RUN,))[0])
        return (long * is_placed)[new], (short * is_placed)[new], seconds[new]

    def others(self, reads: Ints) -> tuple[Ints, Ints]:
        """Return the other reads that `reads` can be compared with, and whose each is."""
        other, owner = self.pool.references.others(self.pool.ledger, reads, self.pool.is_set_aside)
        usable = ~np.isnan(self.mean[other]) & ~self.model.is_useless(self.pool.ledger.rater[other])
        return other[usable], owner[usable]

    def compare(self, reads: Ints, others: tuple[Ints, Ints], as_given: bool = False) -> Residuals:
        """Each other read counts by its precision. Unless `as_given`, its rater's known faults are allowed for."""
        ledger, model, raters, (other, owner) = self.pool.ledger, self.model, self.model.raters, others
        response, level, partner = ledger.response[reads], raters.level[ledger.rater[reads]], ledger.rater[other]
        offset = raters.level[partner]
        if not as_given:
            by_group = np.einsum("rf,rf->r", self.features[response[owner]], raters.offsets[partner])
            offset = offset + by_group - self.correction[other].sum(axis=1)
        added = (self.variance_ratio[other] - 1).clip(min=0) * 2 * model.error
        slope = raters.slope[partner]
        weight = slope**2 / (raters.error[partner] + raters.level_variance[partner] + added)
        precision = np.bincount(owner, weight, len(reads)) + 0.0
        share = weight / precision[owner]

        scores = self.scores[other] - offset[:, None]
        quality = (self.mean[other] - offset) / slope
        scores += (quality - self.mean[other] + offset)[:, None]
        cells = (owner[:, None] * scores.shape[1] + np.arange(scores.shape[1])).ravel()
        by_domain = share[:, None] * ~np.isnan(scores)
        totals, shares = (
            np.bincount(cells, each.ravel(), len(reads) * scores.shape[1])
            for each in (by_domain * np.nan_to_num(scores), by_domain)
        )
        ascending = np.argsort(share, kind="stable")  # a later assignment replaces an earlier one
        partner_read, partner_share = np.full(len(reads), -1), np.zeros(len(reads))
        partner_read[owner[ascending]], partner_share[owner[ascending]] = other[ascending], share[ascending]

        first = self.queue.first[response]
        return Residuals(
            scores=self.scores[reads] - level[:, None],
            prior=self.prior[response],
            prior_variance=self.prior_variance(response),
            own_run=np.where(first == reads, np.nan_to_num(self.own_run[response] - level), 0),
            is_first=first == reads,
            others=np.bincount(owner, share * quality, len(reads)) + 0.0,
            precision=precision,
            other_scores=(totals / np.where(shares > 0, shares, np.nan)).reshape(len(reads), scores.shape[1]),
            partner_read=partner_read,
            partner_share=partner_share,
            error=np.full(len(reads), model.error),
        )

    def prior_variance(self, responses: Ints) -> Floats:
        model = self.model
        variance = np.maximum(model.unexplained - model.error, 0.1 * model.variance)[self.is_predicted(responses) * 1]
        return np.where(self.queue.first[responses] >= 0, variance, CHECK_PAPER_SPREAD * model.variance)

    def is_read_once(self, responses: Ints) -> Bools:
        """Whether just one person has scored each."""
        listed = self.pool.references.slots[responses, :4]
        return np.asarray(((listed >= 0) & ~self.pool.ledger.is_automated[listed]).sum(axis=1) == 1)

    def is_settled(self, responses: Ints) -> Bools:
        """Whether each needs no rescoring: it has had a resolution read, or it is a check paper."""
        references, resolved = self.pool.references, self.pool.ledger.resolved
        is_check_paper = (references.key[responses] >= 0) & (references.slots[responses, CHECK_PAPER_READERS] >= 0)
        return np.asarray(np.array([each in resolved for each in responses.tolist()], bool) | is_check_paper)

    def is_predicted(self, responses: Ints) -> Bools:
        return np.asarray(self.features[responses, self.model.features.of_groups :].any(axis=1))

    def _centre(self, reads: Ints) -> None:
        ledger, model = self.pool.ledger, self.model
        self.scores, self.mean = grown(self.scores, len(ledger), np.nan), grown(self.mean, len(ledger), np.nan)
        scores = ledger.scores[reads, : len(model.scales)]
        usable = model.is_usable(scores, ledger.is_automated[reads])
        self.scores[reads] = np.where(usable, scores - model.domain_means, np.nan)
        self.mean[reads] = mean_over_domains(self.scores[reads])

        count, responses = len(ledger.responses), distinct(ledger.response[reads])
        self.features, self.usual_seconds = grown(self.features, count, 0), grown(self.usual_seconds, count, np.nan)
        self.surprise, self.prior, self.own_run = (
            grown(each, count, 0) for each in (self.surprise, self.prior, self.own_run)
        )
        for attribute in ledger.attributes:
            self._groups[attribute] = grown(self._groups.get(attribute, np.zeros(0, np.int64)), count, -1)
            self._groups[attribute][responses] = self.pool.references.groups(ledger, responses, attribute)
        self.features[responses] = model.features.matrix(self._groups, ledger.predictors, responses)
