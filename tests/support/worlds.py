"""Ratings simulated from the models themselves, written without the product's likelihoods."""

import numpy as np
import pandas as pd


def random_pairs(rng, responses, raters):
    """Return the response and the rater of each read, with two different raters to a response."""
    first = rng.integers(raters, size=responses)
    second = (first + rng.integers(1, raters, size=responses)) % raters
    return np.tile(np.arange(responses), 2), np.concatenate([first, second])


def facets_scores(rng, ability, severity, centrality, difficulty, steps):
    """Return reads × domains. The first three arguments have one entry for each read."""
    odds = (ability - severity)[:, None, None] - difficulty[:, None] - np.exp(centrality)[:, None, None] * steps
    weights = np.pad(odds.cumsum(axis=-1), ((0, 0), (0, 0), (1, 0)))
    return 1 + (weights + rng.gumbel(size=weights.shape)).argmax(axis=-1)


def signal_scores(rng, classes, discrimination, thresholds):
    """Return one score for each read."""
    perceived = discrimination * classes + rng.logistic(size=len(classes))
    return 1 + (perceived[:, None] > thresholds).sum(axis=1)


def as_frame(response, rater, scores, **by_read):
    """Return one row for each score. Rater n is called Rn, and domain n is Dn."""
    scores = np.reshape(scores, (len(response), -1))
    reads = pd.DataFrame({"response_id": [f"E{n}" for n in response], "rater_id": [f"R{n}" for n in rater], **by_read})
    return pd.concat([reads.assign(domain=f"D{n}", score=its) for n, its in enumerate(scores.T)], ignore_index=True)


def facets_world(rng, responses=300, raters=6, domains=3, drf_severity=0.0, drf_centrality=0.0):
    """Return double-scored ratings in groups A and B, and the true severities. Rater R0 has the DRF."""
    response, rater = random_pairs(rng, responses, raters)
    focal, severity = response % 2, np.linspace(-0.6, 0.6, raters)
    biased = focal * (rater == 0)
    scores = facets_scores(
        rng,
        rng.normal(0, 1.5, responses)[response],
        severity[rater] + drf_severity * biased,
        drf_centrality * biased,
        np.linspace(-0.4, 0.4, domains),
        np.array([-1.5, 0, 1.5]),
    )
    return as_frame(response, rater, scores, group=np.array(["A", "B"])[focal]), severity


def signal_world(rng, responses=2120, raters=10, expert_discrimination=6.0, right_block=False):
    """Return one domain of Patterson, Wind and Engelhard's design, and each rater's true d. The expert comes last.

    With `right_block`, the expert's score is always in the same half of the scale as the true class.
    """
    response, rater = random_pairs(rng, responses, raters)
    response, rater = np.append(response, np.arange(responses)), np.append(rater, np.full(responses, raters))
    classes = rng.choice(4, responses, p=[0.04, 0.46, 0.46, 0.04])[response]
    discrimination = np.append(np.linspace(2.9, 4.8, raters), expert_discrimination)
    thresholds = discrimination[:, None] * np.array([0.35, 1.5, 2.65])
    thresholds[:-1] += rng.normal(0, 0.3, (raters, 3))
    scores = signal_scores(rng, classes, discrimination[rater], thresholds[rater])
    if right_block:
        scores = np.where(rater == raters, scores.clip(1 + classes // 2 * 2, 2 + classes // 2 * 2), scores)
    return as_frame(response, rater, scores, is_criterion=rater == raters), discrimination
